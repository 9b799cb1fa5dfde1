"""Many small images as one array."""

from collections.abc import Sequence

import numpy as np

from convlens.figures import layout
from convlens.figures.drawing import Drawing, Label
from convlens.figures.overlays import Photo, Pixels

GAP = 4


def mosaic(
    tiles: Sequence[Pixels], side: int, columns: int, gap: int = GAP, background: int = 208
) -> Drawing:
    """Tiles of one shape in rows, each with a longer side of about `side`."""
    shown = [Photo(tile).fitted(side * layout.SCALE).pixels for tile in tiles]
    height, width = shown[0].shape[0] + gap, shown[0].shape[1] + gap
    columns = min(columns, len(shown))
    rows = -(-len(shown) // columns)
    sheet = np.full((rows * height + gap, columns * width + gap, 3), background, np.uint8)
    for place, tile in enumerate(shown):
        top, left = place // columns * height, place % columns * width
        sheet[top + gap : top + height, left + gap : left + width] = tile
    return layout.picture(sheet)


def numbered(tiles: Sequence[Pixels], numbers: Sequence[int], side: int) -> Drawing:
    """One row of tiles, with a number under each."""
    drawing = mosaic(tiles, side, len(tiles))
    step = (drawing.width - GAP / layout.SCALE) / len(tiles)
    for place, number in enumerate(numbers):
        middle = (place + 0.5) * step + 1
        label = Label(middle, drawing.height + 7, str(number), 9, layout.FAINT, anchor="middle")
        drawing.shapes.append(label)
    drawing.height += 13
    return drawing
