"""Recognising images that are light strokes centred on a dark ground, as MNIST's are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.data.store import Pixels

MEASURED_IMAGES = 300
DARK = 32
INK = 64


@dataclass(frozen=True)
class Strokes:
    """The typical drawing. Lengths are shares of the image's side."""

    extent: float  # the longer side of the box around the strokes
    centre_y: float  # the centre of mass
    centre_x: float
    ink: float  # mean brightness, 0 to 1, which stands for the width of the pen


def border(grey: NDArray[Any]) -> NDArray[Any]:
    """The outermost pixels of (..., H, W) images."""
    sides = [grey[..., 0, :], grey[..., -1, :], grey[..., :, 0], grey[..., :, -1]]
    return np.concatenate(sides, axis=-1)


def centre_of_mass(grey: NDArray[Any]) -> tuple[float, float]:
    """(y, x) as shares of the height and the width."""
    height, width = grey.shape
    y = np.average(np.arange(height) + 0.5, weights=grey.sum(axis=1))
    x = np.average(np.arange(width) + 0.5, weights=grey.sum(axis=0))
    return float(y / height), float(x / width)


def box_around(mask: NDArray[np.bool_]) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def measure(grey: Pixels) -> tuple[float, float, float, float] | None:
    """One image's values for the fields of `Strokes`, or None if it is blank."""
    inked = grey > INK
    if not inked.any():
        return None
    extent = float(np.max(np.divide(inked[box_around(inked)].shape, grey.shape)))
    return extent, *centre_of_mass(grey), float(grey.mean() / 255)


def recognise_strokes(images: Pixels) -> Strokes | None:
    """The typical drawing among (N, H, W, C) images, or None if they are not such drawings."""
    if images.shape[3] != 1 or min(images.shape[1:3]) < 8:
        return None
    grey = images[:: max(1, len(images) // MEASURED_IMAGES), :, :, 0]
    if (border(grey) < DARK).mean() < 0.95 or (grey < DARK).mean() < 0.6:
        return None
    measures = np.array([found for found in map(measure, grey) if found])
    if len(measures) < 0.95 * len(grey):
        return None
    # Where size or position varies it may carry the label, so it must not be evened out.
    extent_spread, y_spread, x_spread, _ = measures.std(axis=0)
    if extent_spread > 0.1 or max(y_spread, x_spread) > 0.08:
        return None
    typical = Strokes(*np.median(measures, axis=0).round(4).tolist())
    is_centred = max(abs(typical.centre_y - 0.5), abs(typical.centre_x - 0.5)) < 0.1
    return typical if is_centred else None
