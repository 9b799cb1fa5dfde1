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
class Example:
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
