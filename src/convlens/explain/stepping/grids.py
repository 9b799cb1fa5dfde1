"""Draws one grid of numbers."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from convlens.explain.stepping.lesson import Grid, Mask, channel_name, written
from convlens.figures.drawing import Box, Drawing, Label, text_width
from convlens.figures.scales import hex_colour, ink_on, signed_colours, signed_limit

INK = "#16191d"
FAINT = "#555c66"
RULE = "#b4b9c0"
LEAST_CELL = 46
MOST_CELL_HEIGHT = 60
NUMBER_SIZES = (21, 16)  # long numbers shrink to the second, and then the cells widen
NAME_HEIGHT = 32
# Only the paler part of the scale is used, so that black numbers and marks stand out on it.
HEADROOM = 1.9


class GridPainter:
    """Gives all steps the same cells and colours, so that nothing jumps from one to the next."""

    def __init__(self, rows: list[list[Grid]]) -> None:
        found = defaultdict(list)
        for grid in (grid for row in rows for grid in row):
            found[grid.name].append(np.unique(grid.values))
        values = {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}
        self.limits = {name: HEADROOM * signed_limit(numbers) for name, numbers in values.items()}
        widths = {
            name: max(text_width(typeset(written(number)), 1) for number in [0, *numbers])
            for name, numbers in values.items()
        }
        largest, smallest = NUMBER_SIZES
        margin = 14
        self.width = max(LEAST_CELL, math.ceil(max(widths.values()) * smallest) + margin)
        self.height = min(self.width, MOST_CELL_HEIGHT)
        self.sizes = {
            name: min(largest, math.floor((self.width - margin) / width))
            for name, width in widths.items()
        }

    def paint(self, grid: Grid) -> Drawing:
        body = Drawing()
        for channel, marks in enumerate(grid.marks()):
            if len(grid.values) > 1:
                name = label(channel_name(channel, len(grid.values)), 15, FAINT)
                body.place(name, 0, body.height + (8 if channel else 0))
                body.height += 3
            body.place(self._plane(grid, channel, marks), 0, body.height)
        name = label(grid.name, 19, INK)
        width = math.ceil(max(body.width, name.width))
        whole = Drawing()
        whole.place(name, (width - name.width) / 2, 0)
        whole.place(body, (width - body.width) // 2, NAME_HEIGHT)
        return whole

    def sign(self, sign: str) -> Drawing:
        """As tall as a grid's name more than it needs, so that it centres on the cells."""
        if not sign:
            return Drawing()
        word, symbol = (sign, "→") if sign.isalpha() else ("", sign)
        width = max(50, math.ceil(text_width(word, 16)) + 28)
        shapes: list[Box | Label] = [
            Label(width / 2, NAME_HEIGHT + 22, symbol, 30, FAINT, anchor="middle")
        ]
        if word:
            shapes.append(Label(width / 2, NAME_HEIGHT, word, 16, FAINT, anchor="middle"))
        return Drawing(width, NAME_HEIGHT + 44, shapes)

    def _plane(self, grid: Grid, channel: int, marks: Mask) -> Drawing:
        values, width, height = grid.values[channel], self.width, self.height
        colours = signed_colours(values, self.limits[grid.name])
        if grid.is_pixels:
            colours = _pixel_colours(grid, channel)
        boxes: list[Box | Label] = []
        numbers = []
        for (row, column), value in np.ndenumerate(values):
            x, y, ink = column * width, row * height, INK
            if grid.is_border(row, column):
                boxes.append(padding_cell(x + 3, y + 3, width - 6, height - 6))
                ink = FAINT
            elif math.isnan(value):
                boxes.append(Box(x, y, width, height, "#ffffff", RULE))
            else:
                boxes.append(Box(x, y, width, height, hex_colour(colours[row, column]), RULE))
                ink = ink_on(colours[row, column])
            if text := typeset(written(value)):
                middle = x + width / 2, y + height / 2
                numbers.append(Label(*middle, text, self.sizes[grid.name], ink, anchor="middle"))
        # A white line under the black one keeps the mark visible on dark pixels.
        halo = self._outline(marks, 8, "#ffffff") if grid.is_pixels else ()
        shapes = [*boxes, *halo, *self._outline(marks, 4, INK), *numbers]
        return Drawing(values.shape[1] * width, values.shape[0] * height, shapes)

    def _outline(self, marks: Mask, thickness: int, colour: str) -> Iterator[Box]:
        """A bar wherever a marked cell meets one that is not."""
        half = thickness / 2
        for axis, size in enumerate([(self.width, 0), (0, self.height)]):
            changes = np.diff(marks, axis=axis, prepend=False, append=False)
            for row, column in np.argwhere(changes).tolist():
                x, y = column * self.width - half, row * self.height - half
                yield Box(x, y, size[0] + thickness, size[1] + thickness, colour)


def padding_cell(x: float, y: float, width: float, height: float) -> Box:
    return Box(x, y, width, height, "#eceef1", "#7b828c", is_dashed=True)


def label(text: str, size: int, colour: str, is_bold: bool = False) -> Drawing:
    height = math.ceil(1.45 * size)
    shape = Label(0, height / 2, text, size, colour, is_bold)
    return Drawing(math.ceil(shape.width), height, [shape])


def typeset(numbers: str) -> str:
    """A true minus sign can be seen from the back of a room."""
    return numbers.replace("-", "−")


def _pixel_colours(grid: Grid, channel: int) -> NDArray[np.uint8]:
    """Grey, or the red, green or blue that the channel holds."""
    levels = np.nan_to_num(grid.values[channel]).clip(0, 255)
    tint = np.eye(3)[channel] * 0.75 + 0.25 if len(grid.values) == 3 else np.ones(3)
    return (levels[..., None] * tint).astype(np.uint8)
