"""Where each window lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convlens.errors import ArgumentError, ShapeError
from convlens.explain.stepping.example import Grid, Mask, Numbers

MAX_SIDE = 32  # with the padding
MAX_KERNEL_SIDE = 7
MAX_CHANNELS = 4  # and the most kernels
MAX_STEPS = 1024
MAX_MATRIX_SIDE = 36  # of im2col


class Axis(NamedTuple):
    """The rows or the columns of the grid that the windows slide over."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int
    overhang: int = 0  # cells past the padding, which only ceil_mode adds

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after + self.overhang

    @property
    def positions(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    @property
    def data(self) -> slice:
        return slice(self.before, self.before + self.size)

    def window(self, index: int) -> slice:
        return slice(index * self.stride, index * self.stride + self.span, self.dilation)

    def rounded_up(self) -> "Axis":
        """With a last window that hangs over the edge, if that would start inside the data."""
        start = self.positions * self.stride
        is_exact = (self.padded - self.span) % self.stride == 0
        if is_exact or start < 0 or start >= self.before + self.size:
            return self
        return self._replace(overhang=start + self.span - self.padded)


class Window(NamedTuple):
    row: int
    column: int
    cells: tuple[slice, slice, slice]  # in every channel of the padded grid
    place: str


@dataclass(frozen=True)
class Windows:
    rows: Axis
    columns: Axis
    is_1d: bool

    def __iter__(self) -> Iterator[Window]:
        for row, column in np.ndindex(self.shape):
            cells = slice(None), self.rows.window(row), self.columns.window(column)
            place = f"position {column}" if self.is_1d else f"row {row}, column {column}"
            yield Window(row, column, cells, place)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.positions, self.columns.positions

    @property
    def data(self) -> tuple[slice, slice, slice]:
        return slice(None), self.rows.data, self.columns.data

    def border(self) -> Mask:
        border = np.ones((self.rows.padded, self.columns.padded), dtype=bool)
        border[self.rows.data, self.columns.data] = False
        return border

    def pad(self, source: Grid, fill: float = 0.0) -> Grid:
        axes = self.rows, self.columns
        padding = [(0, 0), *((axis.before, axis.after) for axis in axes)]
        overhang = [(0, 0), *((0, axis.overhang) for axis in axes)]
        values: Numbers = np.pad(source.values, padding, constant_values=fill)
        values = np.pad(values, overhang, constant_values=np.nan)
        return source._replace(values=values, border=self.border())

    def checked(self, passes: int) -> "Windows":
        """Refuses windows that do not fit, and more than can be shown."""
        rows, columns = self.rows, self.columns
        padded = self._sizes(rows.padded, columns.padded)
        if max(rows.kernel, columns.kernel) > MAX_KERNEL_SIDE:
            raise ArgumentError(
                f"A window of {self._sizes(rows.kernel, columns.kernel)} is too large to write "
                f"out.\n  Its sides can be {MAX_KERNEL_SIDE} at most."
            )
        if max(rows.padded, columns.padded) > MAX_SIDE:
            raise ArgumentError(
                f"A grid of {padded}, padding included, is too large to write out.\n"
                f"  Its sides can be {MAX_SIDE} at most. Use a smaller input, or less padding."
            )
        if min(self.shape) < 1:
            raise ShapeError(
                f"A window that spans {self._sizes(rows.span, columns.span)} does not fit in an "
                f"input of {padded}, padding included.\n"
                "  Use a larger input, more padding, or a smaller kernel or dilation."
            )
        if (count := passes * rows.positions * columns.positions) > MAX_STEPS:
            raise ArgumentError(
                f"{count:,} steps are too many: the most is {MAX_STEPS:,}.\n"
                "  Use a smaller input, a larger stride or fewer kernels."
            )
        return self

    def describe(self, kernel_name: str, is_transposed: bool = False) -> str:
        rows, columns = self.rows, self.columns
        sizes = [self._sizes(rows.size, columns.size), self._sizes(*self.shape)]
        source, result = reversed(sizes) if is_transposed else sizes
        parts = [
            f"input {source}",
            f"{kernel_name} {self._sizes(rows.kernel, columns.kernel)}",
            f"stride {self._setting(rows.stride, columns.stride)}",
            f"padding {self._setting(rows.before, columns.before)}",
        ]
        if not is_transposed and (rows.before, columns.before) != (rows.after, columns.after):
            parts[-1] += f" before and {self._setting(rows.after, columns.after)} after"
        if max(rows.dilation, columns.dilation) > 1:
            parts.append(f"dilation {self._setting(rows.dilation, columns.dilation)}")
        return ", ".join([*parts, f"output {result}"])

    def _sizes(self, height: int, width: int) -> str:
        return str(width) if self.is_1d else f"{height}×{width}"

    def _setting(self, down: int, across: int) -> str:
        return str(across) if down == across else self._sizes(down, across)
