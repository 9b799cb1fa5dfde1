"""Any convolution is one of stride 1 with a small kernel, on shifted copies of its input.

A kernel of 7 is two kernels of 4, the second on a copy shifted by 4. A stride of 2 is one
kernel on the even cells and one on the odd. The copies are stacked as channels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convlens.engine.lowering.resampling import Taps, padding_taps
from convlens.graph.operation import Array
from convlens.graph.windows import Window
from convlens.kernels.layers.winograd import SIDE


@dataclass(frozen=True)
class Axis:
    """One axis of a convolution, whose kernel is cut into pieces of `kernel` taps."""

    window: Window
    kernel: int

    @property
    def points(self) -> int:
        return SIDE if self.kernel > 1 else 1

    @property
    def tile(self) -> int:
        return self.points + 1 - self.kernel

    @property
    def dilation(self) -> int:
        shared = math.gcd(self.window.stride, self.window.dilation)
        return self.window.dilation // shared if self.kernel > 1 else 1

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @cached_property
    def pieces(self) -> list[range]:
        """The taps of the real kernel that each copy takes."""
        size, stride, dilation = self.window.kernel, self.window.stride, self.window.dilation
        step = stride // math.gcd(stride, dilation)
        phases = [range(phase, size, step) for phase in range(min(step, size))]
        return [
            cells[first : first + self.kernel]
            for cells in phases
            for first in range(0, len(cells), self.kernel)
        ]

    @property
    def is_whole(self) -> bool:
        """Whether the input can be used as it is, with no copies."""
        return self.window.stride == 1 and self.window.kernel == self.kernel

    def tiles(self, size: int) -> int:
        return -(-size // (self.tile * self.dilation)) * self.dilation

    def places(self) -> Array:
        """For each tap of the real kernel: its tap in the small one, and its copy."""
        places = np.empty((2, self.window.kernel), int)
        for copy, cells in enumerate(self.pieces):
            places[:, cells] = np.arange(len(cells)), np.full(len(cells), copy)
        return places

    def sources(self, mode: str, size: int, outputs: int) -> Array:
        """(cells, copies): the input cell that each cell of each copy holds, or -1 for a zero."""
        window = self.window
        shifts = np.array([piece[0] * window.dilation for piece in self.pieces], int)
        cells = np.arange(outputs + self.reach - 1)[:, None] * window.stride + shifts
        if mode == "zeros":
            padded = np.pad(np.arange(size), (window.before, window.after), constant_values=-1)
        else:
            padded = padding_taps(mode, window, size).cells[:, 0]
        return np.append(padded, -1)[np.minimum(cells, padded.size)]


def cuts(window: Window) -> Iterator[Axis]:
    """The ways to cut an axis that have no piece wider than it need be."""
    for kernel in range(1, SIDE):
        axis = Axis(window, kernel)
        if max(map(len, axis.pieces)) == kernel:
            yield axis


def stacking_taps(rows: Array, columns: Array, width: int, copies: int) -> Taps:
    """Fills (row, column, copy) from two axes' `sources`. Copies past the last are zeros."""
    down, across = rows[:, None, :, None], columns[None, :, None, :]
    cells = np.where((down < 0) | (across < 0), -1, down * width + across)
    cells = cells.reshape(len(rows) * len(columns), -1)
    cells = np.pad(cells, ((0, 0), (0, copies - cells.shape[1])), constant_values=-1)
    return Taps(cells.reshape(-1, 1), cells.reshape(-1, 1) >= 0)
