"""What every operation in a graph has in common."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Pullback = Callable[[Array, bool], Sequence[Array | None]]
"""Takes the output's gradient, and whether it will be called again; gives each operand's."""

OUTPUT = -1
"""Stands for the result among the positions of the operands that a pullback reads."""

OPERATIONS: dict[str, type[Operation]] = {}
"""Every operation by its class name, which is also its name in a saved graph."""


class Outcome(NamedTuple):
    """The result of running an operation, or a whole plan of them."""

    value: Array
    pullback: Pullback | None = None
    reads: Sequence[int] = ()  # the operands, or OUTPUT, that must not change before the pullback


@dataclass_transform(frozen_default=True)
class Operation:
    """One step of a computation. A subclass's annotated fields are its fixed, hashable settings.

    Operands are arrays, Python numbers or None. An operation is written in NumPy, as `forward`
    and `gradient`, or is a `Layer`, which the engine turns into kernels.
    """

    keeps_operands: ClassVar[bool] = False  # `gradient` reads the operands' values
    keeps_output: ClassVar[bool] = False  # `gradient` reads the output's values
    is_view: ClassVar[bool] = False  # the output may share memory with its only operand

    def __init_subclass__(cls) -> None:
        OPERATIONS[cls.__name__] = cls
        # Making a dataclass takes most of a millisecond of start-up, so skip it where it is idle.
        if inspect.get_annotations(cls):
            dataclasses.dataclass(frozen=True)(cls)
        elif "__init__" in vars(cls):  # it may set more than the fields that it inherits
            cls.__eq__, cls.__hash__ = Operation.__eq__, Operation.__hash__  # type: ignore[method-assign]

    def __eq__(self, other: object) -> bool:
        """Equal operations share a plan. With attributes that are not fields, no two are equal."""
        return self is other or (type(self) is type(other) and not (vars(self) or vars(other)))

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def shape(self, *operands: Any, **_: Any) -> Shape | None:
        """The output's shape, from the shapes of float32 operands.

        With a shape, the operation can wait in a recording; with None it runs at once.
        """
        return None

    def display_name(self, output: Shape) -> str:
        """What the operation would be called as a module."""
        return type(self).__name__

    def forward(self, *operands: Any, **_: Any) -> Any:
        raise NotImplementedError

    def gradient(self, position: int, grad: Array, output: Array, *operands: Any, **_: Any) -> Any:
        """The gradient of one operand. Autograd sums it over the axes that were broadcast."""
        raise NotImplementedError

    def run(self, operands: Sequence[Any], wanted: Sequence[bool]) -> Outcome:
        """The output, and a pullback if any operand's gradient is wanted."""
        # PyTorch gives inf and NaN without a warning.
        with np.errstate(all="ignore"):
            output = np.asarray(self.forward(*operands))
        if output.dtype.kind != "f" or not any(wanted):
            return Outcome(output)

        def pullback(grad: Array, retain_graph: bool) -> list[Array | None]:
            with np.errstate(all="ignore"):
                return [
                    _fitted(self.gradient(position, grad, output, *operands), operands[position])
                    if is_wanted
                    else None
                    for position, is_wanted in enumerate(wanted)
                ]

        reads = [*range(len(operands))] if self.keeps_operands else []
        return Outcome(output, pullback, [*reads, OUTPUT] if self.keeps_output else reads)


class Layer(Operation):
    """An operation on float32 tensors that the engine runs on kernels."""

    def shape(self, *operands: Any, **_: Any) -> Shape:
        raise NotImplementedError

    def written(self) -> tuple[int, ...]:
        """The positions of the operands that running this changes, such as running statistics."""
        return ()

    def is_random(self) -> bool:
        """Whether each call is given a fresh seed, as an extra last operand."""
        return False


class Composite(Operation):
    """An operation that is made of others. It runs, saves and exports as they do."""

    def decompose(self, apply: Callable[..., Any], *operands: Any) -> Any:
        """The result, from the operands' tensor methods and `apply(operation, *operands)`."""
        raise NotImplementedError


@functools.lru_cache(maxsize=8192)
def output_shape(operation: Operation, *operands: Shape | None) -> Shape | None:
    """`operation.shape`, remembered: a training loop asks the same questions at every step."""
    return operation.shape(*operands)


def _fitted(grad: Any, operand: Array) -> Array:
    """`grad` in the operand's shape and type: summed where the operand was broadcast."""
    grad = np.asarray(grad)
    if grad.shape != operand.shape:
        grad = np.broadcast_to(grad, np.broadcast_shapes(grad.shape, operand.shape))
        extra = grad.ndim - operand.ndim
        stretched = [extra + axis for axis, size in enumerate(operand.shape) if size == 1]
        grad = np.asarray(grad.sum(axis=(*range(extra), *stretched))).reshape(operand.shape)
    return grad.astype(operand.dtype, copy=False)
