"""Which input cells each output cell draws on, and how much: for pools, upsampling and padding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.graph.operation import Array, Operation
from convlens.graph.ops.pooling import AvgPool, Pool, Upsample
from convlens.graph.windows import Window


class Taps(NamedTuple):
    """Two (outputs, taps) arrays. A tap that is not there has no share, and repeats a cell."""

    cells: Array
    shares: Array

    def across(self, columns: Taps, width: int) -> Taps:
        """The taps of an image, from those of its rows and its columns."""
        cells = self.cells[:, None, :, None] * width + columns.cells[None, :, None, :]
        shares = self.shares[:, None, :, None] * columns.shares[None, :, None, :]
        outputs = cells.shape[0] * cells.shape[1]
        return Taps(cells.reshape(outputs, -1), shares.reshape(outputs, -1))


SINGLE = Taps(np.zeros((1, 1), int), np.ones((1, 1)))


def image_taps(operation: Operation, sizes: tuple[int, ...], outputs: tuple[int, ...]) -> Taps:
    axes = []
    for axis, (size, count) in enumerate(zip(sizes, outputs, strict=True)):
        if isinstance(operation, Pool):
            axes.append(_sliding(operation, operation.windows()[axis], size, count))
        elif isinstance(operation, Upsample):
            axes.append(_upsampling(operation, axis, size, count))
        else:
            axes.append(_adaptive(size, count))
    rows, columns = [SINGLE, *axes][-2:]
    taps = rows.across(columns, sizes[-1])
    if isinstance(operation, AvgPool) and operation.divisor:
        return Taps(taps.cells, (taps.shares > 0) / operation.divisor)
    return taps


def padding_taps(mode: str, window: Window, size: int) -> Taps:
    names = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    cells = np.pad(np.arange(size), (window.before, window.after), names[mode])  # type: ignore[call-overload]
    return Taps(cells[:, None], np.ones((cells.size, 1)))


def _sliding(pool: Pool, window: Window, size: int, count: int) -> Taps:
    starts = np.arange(count)[:, None] * window.stride - window.before
    cells = starts + np.arange(window.kernel) * window.dilation
    inside = (cells >= 0) & (cells < size)
    counted = cells < size + window.after if getattr(pool, "count_include_pad", False) else inside
    return _among(cells, inside, counted.sum(1, keepdims=True), size)


def _adaptive(size: int, count: int) -> Taps:
    steps = np.arange(count)[:, None]
    starts, ends = steps * size // count, -(-(steps + 1) * size // count)
    cells = starts + np.arange((ends - starts).max())
    return _among(cells, cells < ends, ends - starts, size)


def _among(cells: Array, inside: Array, divisors: Array, size: int) -> Taps:
    # Repeating the window's first real cell changes neither its maximum nor who wins a tie.
    first = np.take_along_axis(cells, inside.argmax(1)[:, None], 1).clip(0, size - 1)
    return Taps(np.where(inside, cells, first), inside / np.maximum(divisors, 1))


def _upsampling(upsample: Upsample, axis: int, size: int, count: int) -> Taps:
    # In float32, so that a position on the border of two cells falls as it does in PyTorch.
    step = np.float32(1 / upsample.scale[axis] if upsample.scale else size / count)
    outputs = np.arange(count, dtype=np.float32)[:, None]
    if count == size:
        return Taps(outputs.astype(int), np.ones((count, 1)))
    if upsample.mode == "nearest":
        return Taps((outputs * step).astype(int).clip(0, size - 1), np.ones((count, 1)))
    if upsample.align_corners:
        positions = outputs * np.float32((size - 1) / max(count - 1, 1))
    else:
        positions = np.maximum((outputs + 0.5) * step - 0.5, 0)
    cells = positions.astype(int) + np.arange(2)
    return Taps(cells.clip(0, size - 1), 1 - np.abs(positions - cells))
