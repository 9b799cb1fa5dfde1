"""A worked example as plain data, which every renderer reads."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Region = tuple[int | slice, ...]


class Grid(NamedTuple):
    """A table of numbers for each channel. NaN is a cell with nothing in it."""

    name: str
    values: Numbers  # (channels, height, width)
    sign: str = ""  # how it follows from the grid before: ×, =, or a word to put on an arrow
    marked: Region | None = None  # the cells that this step reads or writes
    border: Mask | None = None  # (height, width): the cells that are padding
    is_pixels: bool = False
    coloured_as: str = ""  # the name of the grid that its numbers come from

    def marks(self) -> Mask:
        marks = np.zeros(self.values.shape, dtype=bool)
        if self.marked is not None:
            marks[self.marked] = True
        return marks

    def is_border(self, row: int, column: int) -> bool:
        return self.border is not None and bool(self.border[row, column])


class Line(NamedTuple):
    """Arithmetic written out. A long line is broken only between its terms."""

    label: str
    terms: list[str]
    result: str = ""
    columns: int = 0  # if set, the terms are separate sums, to be laid out as their cells are


class Step(NamedTuple):
    title: str
    rows: list[list[Grid]]
    lines: list[Line]


@dataclass
class Lesson:
    title: str
    settings: str
    steps: list[Step]  # all with the same grids, in the same places
    steps_per_row: int
    output: Numbers  # (channels, height, width)
    preface: list[Grid] = field(default_factory=list)  # shown once, before the steps
    origin: str = ""  # where in an image the input lies
    border_means: str = "padding"
    extras: dict[str, Numbers] = field(default_factory=dict)  # such as the gradients

    def has_border(self) -> bool:
        grids = [grid for row in self.steps[0].rows for grid in row]
        return any(grid.border is not None and grid.border.any() for grid in grids)


def total(terms: Numbers, axis: int | None = None) -> Numbers:
    """A sum in which 0.1 + 0.2 - 0.3 is 0, as on paper, and not 5.6e-17."""
    sums = terms.sum(axis)
    # Fractions are known to float32's precision, and whole numbers exactly.
    noise = 1e-7 * np.abs(terms * (terms != terms.round())).sum(axis)
    return np.where(np.abs(sums) <= noise, 0.0, sums)


def added(first: Numbers, second: Numbers) -> Numbers:
    return total(np.stack([first, second]), axis=0)


def written(value: float | Numbers) -> str:
    """A number in full if it is short, and otherwise to three or four significant digits."""
    number = float(value) + 0.0  # adding zero turns -0 into 0
    if np.isnan(number):
        return ""
    if np.isinf(number):
        return "-∞" if number < 0 else "∞"
    if len(f"{abs(number):.12g}") <= 6:
        return f"{number:.12g}"
    if 1000 <= abs(number) < 1e7:
        return f"{number:.0f}"
    return f"{number:.3g}" if abs(number) < 0.1 else f"{number:.4g}"


def operand(value: float | Numbers) -> str:
    return f"({written(value)})" if value < 0 else written(value)


def product(first: float | Numbers, second: float | Numbers) -> str:
    return f"{operand(first)}×{operand(second)}"


def with_plus_signs(terms: list[str]) -> list[str]:
    return [terms[0], *(f"+ {term}" for term in terms[1:])]


def running_sums(label: str, before: Numbers, gains: list[str], after: Numbers) -> Line:
    """`old + gain = new` for each cell."""
    cells = zip(before.flat, gains, after.flat, strict=True)
    sums = [f"{written(old)} + {gain} = {written(new)}" for old, gain, new in cells]
    return Line(label, sums, columns=before.shape[-1])


def channel_name(channel: int, channels: int) -> str:
    return f"channel {channel}" if channels > 1 else ""


def counted(name: str, index: int, count: int) -> str:
    """`Kernel`, or `Kernel 1` if there are several."""
    return f"{name} {index}" if count > 1 else name
