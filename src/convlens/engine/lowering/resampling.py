"""Tables of the cells that each output cell reads, for pools, upsampling and padding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.graph.dependence import AxisMap, padding_sources
from convlens.graph.operation import Array, Operation, Shape
from convlens.graph.windows import Window


class Taps(NamedTuple):
    """Two (outputs, taps) arrays. An unused tap repeats a cell, with a share of zero."""

    cells: Array
    shares: Array

    def across(self, columns: Taps, width: int) -> Taps:
        """The taps of an image, from those of its rows and its columns."""
        cells = self.cells[:, None, :, None] * width + columns.cells[None, :, None, :]
        shares = self.shares[:, None, :, None] * columns.shares[None, :, None, :]
        outputs = cells.shape[0] * cells.shape[1]
        return Taps(cells.reshape(outputs, -1), shares.reshape(outputs, -1))


SINGLE = Taps(np.zeros((1, 1), int), np.ones((1, 1)))


def image_taps(operation: Operation, sizes: Shape, outputs: Shape) -> Taps:
    """For an operation that treats each channel alike, from the sides of its input and output."""
    maps = operation.dependence(0, [(1, 1, *sizes)], (1, 1, *outputs))
    assert maps is not None
    rows, columns = [SINGLE, *map(_axis_taps, maps[2:], outputs)][-2:]
    return rows.across(columns, sizes[-1])


def padding_taps(mode: str, window: Window, size: int) -> Taps:
    cells = padding_sources(np.arange(-window.before, size + window.after), size, mode)
    return Taps(cells[:, None], np.ones((cells.size, 1)))


def _axis_taps(axis: AxisMap, count: int) -> Taps:
    cells, is_read, weights = axis.table(count)
    # Repeating the window's first real cell changes neither its maximum nor who wins a tie.
    first = np.take_along_axis(cells, is_read.argmax(1)[:, None], 1).clip(0, axis.size - 1)
    return Taps(np.where(is_read, cells, first), weights)
