"""Learning curves. Pillow draws them: importing Matplotlib can take as long as the training."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from convlens.figures.style import PALETTE

WIDTH, HEIGHT = 960, 380
PLOT_WIDTH, PLOT_HEIGHT = 390, 270
MAX_POINTS = 120
# Pillow's lines have hard edges, so they are drawn this many times larger and then reduced.
ZOOM = 3
INK, GRID = "#222222", "#E4E4E4"


class Axis(NamedTuple):
    """The values that an axis spans, and where it is labelled."""

    low: float
    high: float
    ticks: list[float]

    def fraction(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def learning_curves(
    losses: Sequence[float], accuracies: Sequence[float], epochs: int, test_accuracy: float | None
) -> bytes:
    """A PNG of each step's training loss and accuracy, with the test accuracy as a final dot."""
    picture = Image.new("RGB", (WIDTH, HEIGHT), "white")
    across = Axis(0, epochs, [t for t in round_axis(0, epochs, 1).ticks if t <= epochs])

    times, values = _averaged(losses, epochs)
    plot = _Plot(picture, 66, across, round_axis(0, max(values)))
    plot.frame("Training loss", "")
    plot.line(times, values)

    times, values = _averaged([100 * accuracy for accuracy in accuracies], epochs)
    shown = values if test_accuracy is None else [*values, 100 * test_accuracy]
    plot = _Plot(picture, 546, across, round_axis(min(*shown, 95), 100))
    plot.frame("Training accuracy", "%")
    plot.line(times, values)
    if test_accuracy is not None:
        plot.final_dot(100 * test_accuracy, f"Test accuracy at the end: {test_accuracy:.2%}")

    png = io.BytesIO()
    picture.save(png, format="PNG", compress_level=1)
    return png.getvalue()


def round_axis(low: float, high: float, least_step: float = 1e-6) -> Axis:
    """An axis that covers `low` to `high` in at most about six steps of 1, 2 or 5 × 10ⁿ."""
    wanted = max((high - low) / 6, least_step)
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= wanted)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return Axis(first * step, last * step, [count * step for count in range(first, last + 1)])


def _averaged(values: Sequence[float], epochs: int) -> tuple[list[float], list[float]]:
    """Means of neighbouring steps, each with the epoch at which its last step ended."""
    groups = np.array_split(np.array(values), min(len(values), MAX_POINTS))
    ends = np.cumsum([len(group) for group in groups]) * epochs / len(values)
    return ends.tolist(), [float(group.mean()) for group in groups]


class _Plot:
    """One pair of axes within the picture."""

    top = 48

    def __init__(self, picture: Image.Image, left: int, across: Axis, up: Axis) -> None:
        self.picture, self.left, self.across, self.up = picture, left, across, up
        self.right, self.bottom = left + PLOT_WIDTH, self.top + PLOT_HEIGHT
        self.draw = ImageDraw.Draw(picture)
        self.font = ImageFont.load_default(14)

    def x(self, value: float) -> float:
        return self.left + self.across.fraction(value) * PLOT_WIDTH

    def y(self, value: float) -> float:
        return self.bottom - self.up.fraction(value) * PLOT_HEIGHT

    def frame(self, title: str, unit: str) -> None:
        for tick in self.up.ticks:
            y = round(self.y(tick))
            self.draw.line([(self.left, y), (self.right, y)], GRID)
            self.draw.text((self.left - 8, y), f"{tick:g}{unit}", INK, self.font, anchor="rm")
        for tick in self.across.ticks:
            x = round(self.x(tick))
            self.draw.line([(x, self.bottom), (x, self.bottom + 4)], INK)
            self.draw.text((x, self.bottom + 10), f"{tick:g}", INK, self.font, anchor="mt")
        corner = (self.left, self.bottom)
        self.draw.line([(self.left, self.top), corner, (self.right, self.bottom)], INK)
        middle = (self.left + self.right) / 2
        self.draw.text((middle, self.bottom + 32), "Epoch", INK, self.font, anchor="mt")
        heading = ImageFont.load_default(17)
        self.draw.text((self.left, self.top - 18), title, INK, heading, anchor="ls")

    def line(self, times: Sequence[float], values: Sequence[float]) -> None:
        points = [(self.x(time), self.y(value)) for time, value in zip(times, values, strict=True)]
        self._stroke(points, 2, PALETTE[0])

    def final_dot(self, value: float, label: str) -> None:
        self._stroke([(self.right, self.y(value))], 9, PALETTE[1])
        corner = (self.right, self.top - 18)
        self.draw.text(corner, label, PALETTE[1], self.font, anchor="rs")

    def _stroke(self, points: list[tuple[float, float]], width: int, colour: str) -> None:
        """A smooth line with round ends. Through one point, it is a dot."""
        left, top = (int(min(axis)) - width for axis in zip(*points, strict=True))
        right, bottom = (int(max(axis)) + width for axis in zip(*points, strict=True))
        mask = Image.new("L", ((right - left) * ZOOM, (bottom - top) * ZOOM))
        zoomed = [((x - left + 0.5) * ZOOM, (y - top + 0.5) * ZOOM) for x, y in points]
        draw = ImageDraw.Draw(mask)
        draw.line(zoomed, 255, width * ZOOM)
        for point in zoomed:
            draw.circle(point, (width * ZOOM - 1) / 2, 255)
        self.picture.paste(colour, (left, top), mask.reduce(ZOOM))
