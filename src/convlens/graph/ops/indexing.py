"""Operations that read or assign cells by index.

An index expression is kept as a `Key`, which JSON can hold. Each of its parts is an int, None, a
slice as (start, stop, step), ELLIPSIS, or OPERAND, which stands for the next index tensor.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.graph.dependence import (
    AxisMap,
    mixing,
    same,
    sliding,
)
from convlens.graph.operation import Array, Dependence, Operation, Outcome, Shape
from convlens.graph.windows import Window

ELLIPSIS = "..."
OPERAND = "operand"
Key = tuple[int | str | tuple[int | None, int | None, int | None] | None, ...]


def locate(x: Array, key: Key, indices: Sequence[Array] = ()) -> tuple[Array, tuple[Any, ...]]:
    """The view that the key's plain parts cut from x, and the NumPy index into that view.

    Two steps, because beside an index array NumPy treats an int as one more, and PyTorch does not.
    """
    plain: list[Any] = []
    rest: list[Any] = []
    remaining = iter(indices)
    for part in key:
        if isinstance(part, int):
            plain.append(part)
        elif part == OPERAND:
            index = next(remaining)
            plain += [slice(None)] * (index.ndim if index.dtype.kind == "b" else 1)
            rest.append(index)
        elif part == ELLIPSIS:
            plain.append(...)
        else:
            plain.append(None if part is None else slice(*part))
            rest.append(slice(None))
    if ELLIPSIS not in key:
        plain.append(...)  # so that one cell is a view too, and not a NumPy scalar
    return x[tuple(plain)], tuple(rest) if indices else (...,)


class Slice(Operation):
    """Indexing without index tensors."""

    is_view = True

    key: Key

    def forward(self, x: Array) -> Array:
        return locate(x, self.key)[0]

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        scattered = np.zeros(x.shape, grad.dtype)
        self.forward(scattered)[...] = grad
        return scattered

    def full_key(self, rank: int) -> list[Any]:
        """The key with a part for every axis, and no ELLIPSIS."""
        parts = list(self.key) if ELLIPSIS in self.key else [*self.key, ELLIPSIS]
        at, named = parts.index(ELLIPSIS), sum(part not in (None, ELLIPSIS) for part in parts)
        parts[at : at + 1] = [(None, None, None)] * (rank - named)
        return parts

    def dependence(self, position: int, operands: list[Shape], output: Shape) -> Dependence:
        (x,) = operands
        maps: Dependence = []
        to = 0
        for part in self.full_key(len(x)):
            if part is not None:
                maps.append(_sliced(x[len(maps)], to, part))
            to += not isinstance(part, int)
        return maps


class Indexed(Operation):
    """An operation whose gradient reads its index tensors and no other operand."""

    def run(self, operands: Sequence[Any], wanted: Sequence[bool]) -> Outcome:
        if any(wanted):
            # A copy is cheap, and lets the user refill the indices before backward().
            operands = [x.copy() if _is_index(x) else x for x in operands]
        return super().run(operands, wanted)


class Pick(Indexed):
    """Operands: x, then the index tensors. The key has no ELLIPSIS."""

    key: Key

    def forward(self, x: Array, *indices: Array) -> Array:
        view, index = locate(x, self.key, indices)
        return np.asarray(view[index], order="C")

    def gradient(self, position: int, grad: Array, output: Array, x: Array, *indices: Array) -> Any:
        scattered = np.zeros(x.shape, grad.dtype)
        np.add.at(*locate(scattered, self.key, indices), grad)
        return scattered


class Put(Indexed):
    """x after `x[key] = values`. Operands: x, the values, then the index tensors."""

    only_moves_cells = True

    key: Key

    def write(self, x: Array, values: Any, *indices: Array) -> Array:
        view, index = locate(x, self.key, indices)
        view[index] = values
        return x

    def forward(self, x: Array, values: Any, *indices: Array) -> Array:
        return self.write(x.copy(), values, *indices)

    def gradient(self, position: int, grad: Array, output: Array, *operands: Any) -> Any:
        if position == 0:
            return self.forward(grad, 0, *operands[2:])
        view, index = locate(grad, self.key, operands[2:])
        return view[index]


class Gather(Indexed):
    """For each cell of the index, the cell of x that it names along one axis."""

    axis: int

    def forward(self, x: Array, index: Array) -> Array:
        return np.asarray(x[_along(index, self.axis)], order="C")

    def gradient(self, position: int, grad: Array, output: Array, x: Array, index: Array) -> Array:
        scattered = np.zeros(x.shape, grad.dtype)
        np.add.at(scattered, _along(index, self.axis), grad)
        return scattered


class Scatter(Indexed):
    """The reverse of Gather. Operands: x, the index, and a number or a value for each index."""

    only_moves_cells = True

    axis: int
    adds: bool = False

    def forward(self, x: Array, index: Array, values: Any) -> Array:
        result = x.copy()
        if self.adds:
            np.add.at(result, _along(index, self.axis), values)
        else:
            result[_along(index, self.axis)] = values
        return result

    def gradient(self, position: int, grad: Array, output: Array, *operands: Any) -> Any:
        index = operands[1]
        if position == 2:
            return grad[_along(index, self.axis)]
        return grad if self.adds else self.forward(grad, index, 0)


class ArgSort(Operation):
    """The order that sorts an axis. Equal cells keep their order, and NaN is the largest."""

    axis: int
    descending: bool = False

    def forward(self, x: Array) -> Array:
        if not self.descending:
            return np.asarray(x.argsort(self.axis, kind="stable"), order="C")
        from_end = np.flip(x, self.axis).argsort(self.axis, kind="stable")
        return np.asarray(x.shape[self.axis] - 1 - np.flip(from_end, self.axis), order="C")

    def dependence(self, position: int, operands: list[Shape], output: Shape) -> Dependence:
        return mixing(output, [self.axis])


class Nonzero(Operation):
    """One row for each cell that is not zero, holding its position."""

    def forward(self, x: Array) -> Array:
        return np.asarray(np.argwhere(x), np.int64, order="C")


def _sliced(size: int, to: int, part: Any) -> AxisMap:
    if isinstance(part, int):
        return AxisMap(size, None, lambda i: (part % size, part % size))
    kept = range(size)[slice(*part)]
    if kept == range(size):
        return same(size, to)
    return sliding(size, to, Window(1, kept.step, -kept.start))


def _is_index(operand: Any) -> bool:
    return isinstance(operand, np.ndarray) and operand.dtype.kind != "f"


def _along(index: Array, axis: int) -> tuple[Array, ...]:
    """The NumPy index that follows `index` on one axis and each cell's own place on the others."""
    places = _places(index.shape)
    return (*places[:axis], index, *places[axis + 1 :])


@functools.lru_cache(maxsize=16)
def _places(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)
