"""The learning curves of a run."""

from collections.abc import Sequence

import numpy as np

from convlens.figures import layout
from convlens.figures.drawing import Drawing
from convlens.figures.plots import Plot, count_axis, linear_axis
from convlens.figures.style import PALETTE

MAX_POINTS = 120
HALF_WIDTH = 480  # the report shows each half by itself, so that they can stack on a phone


def learning_curves(
    losses: Sequence[float], accuracies: Sequence[float], epochs: int, test_accuracy: float | None
) -> bytes:
    """A PNG of each step's training loss and accuracy, with the test accuracy as a final dot."""
    times, values = _averaged(losses, epochs)
    left = Plot("Training loss", count_axis(epochs), linear_axis(0, max(values)), "Epoch")
    left.line(times, values, PALETTE[0])

    times, values = _averaged([100 * accuracy for accuracy in accuracies], epochs)
    lowest = min(*values, 95, 100 if test_accuracy is None else 100 * test_accuracy)
    right = Plot("Training accuracy", count_axis(epochs), linear_axis(lowest, 100, "%"), "Epoch")
    right.line(times, values, PALETTE[0])
    if test_accuracy is not None:
        right.dots([epochs], [100 * test_accuracy], PALETTE[1])
        right.text(
            right.width - 124, 11, f"Test accuracy at the end: {test_accuracy:.2%}", PALETTE[1]
        )
    page = Drawing(2 * HALF_WIDTH - 2 * layout.MARGIN)
    page.place(left, 0, 0)
    page.place(right, HALF_WIDTH, 0)
    return layout.encoded(page, ".png", scale=1)


def _averaged(values: Sequence[float], epochs: int) -> tuple[list[float], list[float]]:
    """Means of neighbouring steps, each with the epoch at which its last step ended."""
    groups = np.array_split(np.array(values), min(len(values), MAX_POINTS))
    ends = np.cumsum([len(group) for group in groups]) * epochs / len(values)
    return ends.tolist(), [float(group.mean()) for group in groups]
