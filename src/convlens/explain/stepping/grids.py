"""Draws one grid of numbers."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from convlens.explain.stepping.example import Grid, Mask
from convlens.explain.stepping.sums import channel_name, format_number
from convlens.figures.drawing import Box, Drawing, Element, Label, text_width
from convlens.figures.scales import hex_colour, ink_on, signed_colours, signed_limit

INK = "#16191d"
FAINT = "#555c66"
RULE = "#9aa0a8"
CELL = 48  # long numbers make a cell wider
NUMBER_SIZE = 20
NAME_HEIGHT = 32
# Only the paler part of the scale is used, so that black numbers and marks stand out on it.
HEADROOM = 1.9


class GridPainter:
    """Gives all steps the same cells and colours, so that nothing jumps from one to the next."""

    def __init__(self, rows: list[list[Grid]]) -> None:
        found = defaultdict(list)
        column_of: dict[str, int] = {}
        for row in rows:
            for column, grid in enumerate(row):
                found[grid.name].append(np.unique(grid.values))
                column_of.setdefault(grid.name, column)
        values = {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}
        self.limits = {name: HEADROOM * signed_limit(numbers) for name, numbers in values.items()}
        # Grids that stand over one another get cells of one width, so their columns line up.
        widths: dict[int, float] = defaultdict(lambda: CELL)
        for name, numbers in values.items():
            texts = (typeset(format_number(number)) for number in numbers)
            needed = max(text_width(text, NUMBER_SIZE) for text in texts) + 14
            widths[column_of[name]] = max(widths[column_of[name]], needed)
        self.widths = {name: math.ceil(widths[column]) for name, column in column_of.items()}

    def paint(self, grid: Grid, beside: list[Grid]) -> Drawing:
        """Each channel is level with the same channel of the grids beside it."""
        channels, rows, _ = grid.values.shape
        most_rows = max(other.values.shape[1] for other in beside if len(other.values) == channels)
        body = Drawing()
        for channel, marks in enumerate(grid.marks()):
            if channels > 1:
                top = body.height + (8 + (most_rows - rows) * CELL if channel else 0)
                body.place(label(channel_name(channel, channels), 15, FAINT), 0, top)
                body.height += 3
            body.place(self._plane(grid, channel, marks), 0, body.height)
        width = math.ceil(max(body.width, text_width(grid.name, 19)))
        whole = Drawing(width, 0, [Label(width / 2, 13, grid.name, 19, INK, anchor="middle")])
        whole.place(body, (width - body.width) // 2, NAME_HEIGHT)
        return whole

    def sign(self, sign: str) -> Drawing:
        """As tall as a grid's name more than it needs, so that it centres on the cells."""
        if not sign:
            return Drawing()
        word, symbol = (sign, "→") if sign[:1].isalpha() else ("", sign)
        width = max(50, math.ceil(text_width(word, 16)) + 28)
        shapes: list[Element] = [
            Label(width / 2, NAME_HEIGHT + 22, symbol, 30, FAINT, anchor="middle")
        ]
        if word:
            shapes.append(Label(width / 2, NAME_HEIGHT, word, 16, FAINT, anchor="middle"))
        return Drawing(width, NAME_HEIGHT + 44, shapes)

    def _plane(self, grid: Grid, channel: int, marks: Mask) -> Drawing:
        values, width, height = grid.values[channel], self.widths[grid.name], CELL
        colours = signed_colours(values, self.limits[grid.coloured_as or grid.name])
        if grid.is_pixels:
            colours = _pixel_colours(grid, channel)
        boxes: list[Element] = []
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
            if text := typeset(format_number(value)):
                middle = x + width / 2, y + height / 2
                numbers.append(Label(*middle, text, NUMBER_SIZE, ink, anchor="middle"))
        # A white line under the black one keeps the mark visible on dark pixels.
        halo = _outline(marks, width, 8, "#ffffff") if grid.is_pixels else ()
        shapes = [*boxes, *halo, *_outline(marks, width, 4, INK), *numbers]
        return Drawing(values.shape[1] * width, values.shape[0] * height, shapes)


def _outline(marks: Mask, cell_width: int, thickness: int, colour: str) -> Iterator[Box]:
    """A bar wherever a marked cell meets one that is not."""
    for axis, (width, height) in enumerate([(cell_width, 0), (0, CELL)]):
        changes = np.diff(marks, axis=axis, prepend=False, append=False)
        for row, column in np.argwhere(changes).tolist():
            x, y = column * cell_width - thickness / 2, row * CELL - thickness / 2
            yield Box(x, y, width + thickness, height + thickness, colour)


def padding_cell(x: float, y: float, width: float, height: float) -> Box:
    return Box(x, y, width, height, "#eceef1", "#7b828c", is_dashed=True)


def label(text: str, size: int, colour: str, is_bold: bool = False, tail: str = "") -> Drawing:
    height = math.ceil(1.45 * size)
    shape = Label(0, height / 2, text, size, colour, is_bold, tail=tail)
    return Drawing(math.ceil(shape.width), height, [shape])


def typeset(numbers: str) -> str:
    """A true minus sign can be seen from the back of a room."""
    return numbers.replace("-", "−")


def _pixel_colours(grid: Grid, channel: int) -> NDArray[np.uint8]:
    """Grey, or the red, green or blue that the channel holds."""
    levels = np.nan_to_num(grid.values[channel]).clip(0, 255)
    tint = np.eye(3)[channel] * 0.3 + 0.7 if len(grid.values) == 3 else np.ones(3)
    return (levels[..., None] * tint).astype(np.uint8)
