"""Padding as an operation of its own. A convolution's padding is part of its kernel instead."""

import numpy as np

from convlens.graph.operation import Array, Operation


class Pad(Operation):
    """Adds cells before and after each axis. A negative width removes them."""

    widths: tuple[tuple[int, int], ...]  # for every axis
    mode: str = "constant"
    value: float = 0.0

    def forward(self, x: Array) -> Array:
        if self.mode != "constant":
            for axis, size in enumerate(x.shape):
                if any(self.widths[axis]):
                    x = x.take(self._sources(axis, size), axis)
            return x if any(map(any, self.widths)) else x.copy()
        added = [(max(before, 0), max(after, 0)) for before, after in self.widths]
        padded = np.pad(x, added, constant_values=self.value)
        return padded[_cropped(self.widths, padded)]

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        if self.mode == "constant":
            return Pad(tuple((-before, -after) for before, after in self.widths)).forward(grad)
        for axis, size in enumerate(x.shape):
            if any(self.widths[axis]):
                slices = np.moveaxis(grad, axis, 0)
                total = np.zeros((size, *slices.shape[1:]), grad.dtype)
                for source, cells in zip(self._sources(axis, size), slices, strict=True):
                    total[source] += cells
                grad = np.moveaxis(total, 0, axis)
        return grad

    def _sources(self, axis: int, size: int) -> Array:
        """The input position that each output position copies."""
        before, after = self.widths[axis]
        positions = np.arange(-before, size + after)
        if self.mode == "circular":
            return positions % size
        if self.mode == "replicate":
            return positions.clip(0, size - 1)
        return size - 1 - abs(size - 1 - abs(positions))


def _cropped(widths: tuple[tuple[int, int], ...], x: Array) -> tuple[slice, ...]:
    axes = zip(widths, x.shape, strict=True)
    return tuple(slice(max(-before, 0), size + min(after, 0)) for (before, after), size in axes)
