"""One image under many filters, each beside its kernel."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.figures.scales import signed_colormap
from convlens.figures.style import framed_image, image_sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = 4
# A few extreme pixels would otherwise leave all the others pale.
BRIGHTEST_PERCENTILE = 99

# All in inches.
SIDE = 3.0
TALLEST = 4.5
GAP = 0.2
HEADING = 0.62
TITLE_HEIGHT = 0.5
FOOTER = 0.3
CELL = (0.33, 0.16)


class Panel(NamedTuple):
    name: str
    values: NDArray[Any]  # a uint8 picture, or a grey response as floats
    kernel: NDArray[Any] | None = None
    is_signed: bool = False


def draw_gallery(panels: Sequence[Panel], title: str) -> "Figure":
    rows, columns = panels[0].values.shape[:2]
    pixel = min(SIDE / columns, TALLEST / rows)
    picture = pixel * columns, pixel * rows
    step = HEADING + picture[1] + GAP
    width = COLUMNS * (SIDE + GAP) + GAP
    height = TITLE_HEIGHT + math.ceil(len(panels) / COLUMNS) * step + FOOTER
    with image_sheet(width, height, title, 14) as axes:
        for place, panel in enumerate(panels):
            left = GAP + place % COLUMNS * (SIDE + GAP)
            top = TITLE_HEIGHT + place // COLUMNS * step + HEADING
            _draw_panel(axes, panel, (left, top), picture)
        legend = (
            "Signed responses are to the grey image: blue is negative, white zero, orange positive."
        )
        axes.text(width / 2, height - FOOTER, legend, ha="center", va="center", color="0.35")
    return axes.figure


def _draw_panel(axes: Any, panel: Panel, corner: Sequence[float], size: Sequence[float]) -> None:
    (left, top), values = corner, panel.values
    colours: Any
    if values.dtype == np.uint8:
        colours, low, high, caption = "gray", 0.0, 255.0, ""
    else:
        magnitudes = np.abs(values)
        high = float(np.percentile(magnitudes, BRIGHTEST_PERCENTILE) or magnitudes.max() or 1)
        colours, low = (signed_colormap(), -high) if panel.is_signed else ("gray", 0)
        caption = f"scale {low:,.0f} to {high:,.0f}".replace("-", "−")
    start = left + (SIDE - size[0]) / 2
    extent = start, start + size[0], top + size[1], top
    framed_image(axes, values, extent, cmap=colours, vmin=low, vmax=high)
    axes.text(left, top - 0.26, panel.name, size=12, weight="bold")
    axes.text(left, top - 0.08, caption, size=9, color="0.35")
    if panel.kernel is not None:
        rows, columns = panel.kernel.shape
        for (i, j), weight in np.ndenumerate(panel.kernel):
            x, y = left + SIDE - (columns - 1 - j) * CELL[0], top - 0.08 - (rows - 1 - i) * CELL[1]
            number = str(Fraction(float(weight)).limit_denominator(100)).replace("-", "−")
            axes.text(x, y, number, ha="right", size=8)
