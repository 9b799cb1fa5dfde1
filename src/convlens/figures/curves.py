"""The learning curves of a run."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convlens.figures import layout
from convlens.figures.drawing import Box, Drawing, text_width
from convlens.figures.plots import FONT_SIZE, RIGHT, Plot, count_axis, linear_axis
from convlens.figures.style import PALETTE

Points = tuple[ArrayLike, ArrayLike]

TRAINING, TEST, VALIDATION = PALETTE[:3]
MAX_POINTS = 120
HALF_WIDTH = 480  # the report shows each half by itself, so that they can stack on a phone


def learning_curves(
    losses: Sequence[float],
    accuracies: Sequence[float],
    epochs: int,
    test_accuracy: float | None,
    validation: Sequence[tuple[float, float] | None] = (),
) -> bytes:
    """A PNG of each step's training loss and accuracy, with the test accuracy as a final dot.

    `validation` has the loss and the accuracy after each epoch.
    """
    measured = [(epoch, *figures) for epoch, figures in enumerate(validation, 1) if figures]
    ends, val_losses, val_accuracies = np.reshape(measured, (-1, 3)).T
    series = [("Training", TRAINING), *([("Validation", VALIDATION)] if measured else [])]

    times, values = _averaged(losses, epochs)
    # One wild validation loss would flatten all the rest, so it may leave the plot.
    highest = max(max(values), min(val_losses.max(initial=0), 3 * max(values)))
    left = Plot("Loss", count_axis(epochs), linear_axis(0, highest), "Epoch")
    _draw(left, (times, values), (ends, val_losses))
    _legend(left, series)

    times, values = _averaged([100 * accuracy for accuracy in accuracies], epochs)
    tested = [] if test_accuracy is None else [100 * test_accuracy]
    lowest = min(*values, *(100 * val_accuracies), *tested, 95)
    right = Plot("Accuracy", count_axis(epochs), linear_axis(lowest, 100, "%"), "Epoch")
    _draw(right, (times, values), (ends, 100 * val_accuracies))
    right.dots([epochs] * len(tested), tested, TEST)
    _legend(right, [*series, *([("Test", TEST)] if tested else [])])
    page = Drawing(2 * HALF_WIDTH - 2 * layout.MARGIN)
    page.place(left, 0, 0)
    page.place(right, HALF_WIDTH, 0)
    return layout.encoded(page, ".png", scale=1)


def _draw(plot: Plot, training: Points, validation: Points) -> None:
    plot.line(*training, TRAINING)
    plot.line(*validation, VALIDATION)
    plot.dots(*validation, VALIDATION, size=6)


def _legend(plot: Plot, series: list[tuple[str, str]]) -> None:
    """Each name in its colour, at the right of the title."""
    right = plot.width - RIGHT
    for name, colour in reversed(series):
        width = text_width(name, FONT_SIZE)
        plot.text(right - width / 2, 11, name, colour)
        plot.shapes.append(Box(right - width - 14, 7, 9, 9, colour))
        right -= width + 30


def _averaged(values: Sequence[float], epochs: int) -> tuple[list[float], list[float]]:
    """Means of neighbouring steps, each with the epoch at which its last step ended."""
    size = math.ceil(len(values) / MAX_POINTS)
    groups = np.array_split(np.array(values), len(values) // size)
    ends = np.cumsum([len(group) for group in groups]) * epochs / len(values)
    return ends.tolist(), [float(group.mean()) for group in groups]
