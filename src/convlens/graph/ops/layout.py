"""Operations that move cells about without changing them."""

from typing import Any, ClassVar

import numpy as np

from convlens.graph.operation import Array, Operation, Shape

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


class Permute(Operation):
    is_view: ClassVar[bool] = True

    order: tuple[int, ...]

    def shape(self, x: Shape) -> Shape | None:
        moves_channels = self.order in (TO_CHANNELS_LAST, TO_CHANNELS_FIRST)
        return tuple(x[axis] for axis in self.order) if moves_channels else None

    def forward(self, x: Array) -> Array:
        return x.transpose(self.order)

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        return grad.transpose([self.order.index(axis) for axis in range(x.ndim)])


class Expand(Operation):
    """Axes of size 1, and new leading axes, stretched without a copy."""

    is_view: ClassVar[bool] = True

    sizes: Shape

    def forward(self, x: Array) -> Array:
        stretched = np.broadcast_to(x, self.sizes)
        # NumPy's result is read-only, which is right only where cells are repeated.
        return x.reshape(self.sizes) if stretched.size == x.size else stretched

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        return grad


class Concatenate(Operation):
    axis: int

    def shape(self, *parts: Shape) -> Shape | None:
        if self.axis != 1 or not all(2 <= len(part) <= 4 and all(part) for part in parts):
            return None
        batch, _, *sizes = parts[0]
        fits = all((part[0], *part[2:]) == (batch, *sizes) for part in parts)
        return (batch, sum(part[1] for part in parts), *sizes) if fits else None

    def forward(self, *parts: Array) -> Array:
        return np.ascontiguousarray(np.concatenate(parts, self.axis))

    def gradient(self, position: int, grad: Array, output: Array, *parts: Array) -> Array:
        start = sum(part.shape[self.axis] for part in parts[:position])
        own = slice(start, start + parts[position].shape[self.axis])
        return grad[(slice(None),) * self.axis + (own,)]


class Stack(Operation):
    axis: int

    def forward(self, *parts: Array) -> Array:
        return np.ascontiguousarray(np.stack(parts, self.axis))

    def gradient(self, position: int, grad: Array, output: Array, *parts: Array) -> Any:
        return grad.take(position, self.axis)


class Tile(Operation):
    """Copies side by side: so many along each axis."""

    counts: tuple[int, ...]

    def forward(self, x: Array) -> Array:
        return np.asarray(np.tile(x, self.counts), order="C")

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Any:
        pairs = zip(self.counts, x.shape, strict=True)
        copies = grad.reshape([size for pair in pairs for size in pair])
        return copies.sum(tuple(range(0, copies.ndim, 2)))


class Flip(Operation):
    axes: tuple[int, ...]

    def forward(self, x: Array) -> Array:
        return np.flip(x, self.axes).copy()

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        return np.flip(grad, self.axes)


class Roll(Operation):
    shifts: tuple[int, ...]
    axes: tuple[int, ...]

    def forward(self, x: Array) -> Array:
        return np.roll(x, self.shifts, self.axes)

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        return np.roll(grad, [-shift for shift in self.shifts], self.axes)


class StridedView(Operation):
    """A view whose gradient is found by applying the same view to the cells' numbers."""

    is_view: ClassVar[bool] = True

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        cells = self.forward(np.arange(x.size).reshape(x.shape))
        return np.bincount(cells.ravel(), grad.ravel(), x.size).reshape(x.shape)


class Diagonal(StridedView):
    offset: int
    axes: tuple[int, int]

    def forward(self, x: Array) -> Array:
        diagonal = x.diagonal(self.offset, *self.axes)
        diagonal.flags.writeable = x.flags.writeable
        return diagonal


class Unfold(StridedView):
    """The windows along one axis. Their cells make a new last axis."""

    axis: int
    size: int
    step: int

    def forward(self, x: Array) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(
            x, self.size, self.axis, writeable=x.flags.writeable and self.step >= self.size
        )
        return windows[(slice(None),) * self.axis + (slice(None, None, self.step),)]
