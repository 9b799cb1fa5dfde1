"""The shape and type of an operation's result, without computing it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.graph.joins import Add
from convlens.graph.operation import Array, Layer, Operation, Shape
from convlens.graph.padding import Pad
from convlens.graph.traced import Assign, Fill

CELL_BY_CELL = (Add, Assign)


def hollow(shape: Shape, dtype: Any = np.float32) -> Array:
    """A read-only array of zeros, whose cells all share one place in memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def infer(operation: Operation, operands: Sequence[Any]) -> Array:
    """A hollow array like the result. Operands are arrays, Python numbers or None."""
    shapes = [None if operand is None else np.shape(operand) for operand in operands]
    if isinstance(operation, Layer):
        return hollow(operation.shape(*shapes), _dtype(operation, operands))
    shape = _shape(operation, shapes)
    if shape is not None:
        return hollow(shape, _dtype(operation, operands))
    # Views cost nothing on hollow arrays, and what else is left is rare or small.
    result = _run(operation, [_hollow_like(operand) for operand in operands])
    return hollow(result.shape, result.dtype)


def _shape(operation: Operation, shapes: list[Any]) -> Shape | None:
    if isinstance(operation, CELL_BY_CELL):
        return np.broadcast_shapes(*[shape for shape in shapes if shape is not None])
    if isinstance(operation, Fill):
        return operation.sizes
    if isinstance(operation, Pad):
        sides = zip(shapes[0], operation.widths, strict=True)
        return tuple(size + sum(widths) for size, widths in sides)
    return None


def _dtype(operation: Operation, operands: Sequence[Any]) -> Any:
    if isinstance(operation, Fill):
        return operation.dtype
    if isinstance(operation, Pad):
        return operands[0].dtype
    if type(operation).forward is Operation.forward:  # it runs only on kernels
        return np.float32
    return _run(operation, [_hollow_like(operand, most=1) for operand in operands]).dtype


def _hollow_like(operand: Any, most: int | None = None) -> Any:
    if not isinstance(operand, np.ndarray):
        return operand
    return hollow(tuple(min(size, most or size) for size in operand.shape), operand.dtype)


def _run(operation: Operation, operands: Sequence[Any]) -> Array:
    return operation.run(operands, ()).value
