"""Labelled rows of small images."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.figures.style import new_figure, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# All in inches.
TILE = 0.66
GAP = 0.06
NAME_WIDTH = 1.5
TITLE_HEIGHT = 0.45


class Strip(NamedTuple):
    name: str
    caption: str
    images: NDArray[np.uint8]  # (n, H, W, 1 or 3)


def draw_strips(strips: Sequence[Strip], title: str) -> "Figure":
    """One row for each strip, in several columns if there are many."""
    columns = math.ceil(math.sqrt(len(strips) / 12))
    rows = math.ceil(len(strips) / columns)
    _, image_height, image_width, _ = strips[0].images.shape
    tile_width = TILE * min(3, image_width / image_height)
    tile_height = tile_width * image_height / image_width
    column_width = NAME_WIDTH + max(len(strip.images) for strip in strips) * (tile_width + GAP)
    width, height = max(5, columns * column_width + GAP), TITLE_HEIGHT + rows * (TILE + GAP) + GAP

    with styled():
        figure = new_figure(width, height)
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        axes.text(width / 2, TITLE_HEIGHT / 2, title, ha="center", va="center", size=12)
        for place, strip in enumerate(strips):
            left = place // rows * column_width + NAME_WIDTH
            middle = TITLE_HEIGHT + place % rows * (TILE + GAP) + TILE / 2
            axes.text(left - 0.1, middle + 0.05, _wrapped(strip.name), ha="right", va="bottom")
            axes.text(
                left - 0.1, middle + 0.1, strip.caption, ha="right", va="top", size=8, color="0.35"
            )
            top, bottom = middle - tile_height / 2, middle + tile_height / 2
            for image in strip.images:
                colours = np.broadcast_to(image, (image_height, image_width, 3))
                right = left + tile_width
                axes.imshow(colours, extent=(left, right, bottom, top), interpolation="antialiased")
                # A frame shows where a white image ends.
                corners = [left, right, right, left], [top, top, bottom, bottom]
                axes.fill(*corners, fill=False, edgecolor="0.75", linewidth=0.5)
                left = right + GAP
        axes.set(xlim=(0, width), ylim=(height, 0))
    return figure


def _wrapped(name: str) -> str:
    """Two lines at most. Chinese characters are about twice as wide as Latin ones."""
    is_wide = any(ord(letter) >= 0x2E80 for letter in name)
    lines = textwrap.wrap(name, 9 if is_wide else 16)
    return "\n".join(lines[:2]) + ("…" if len(lines) > 2 else "")
