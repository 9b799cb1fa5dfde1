"""Recognising images that are light strokes centred on a dark background, as MNIST's are."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.data.store import Pixels

MEASURED_IMAGES = 300
DARK = 32
INK = 64


@dataclass(frozen=True)
class Strokes:
    """The measures of a drawing. Lengths are shares of the image's side."""

    extent: float  # the longer side of the box around the strokes
    centre_y: float  # the centre of mass
    centre_x: float
    pen: float  # the width of a stroke

    def resembles(self, other: "Strokes") -> bool:
        return self.shares_centre(other) and abs(self.extent - other.extent) < 0.2

    def shares_centre(self, other: "Strokes") -> bool:
        return max(abs(self.centre_y - other.centre_y), abs(self.centre_x - other.centre_x)) < 0.1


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


def pen_width(grey: NDArray[Any]) -> float:
    """In pixels. A long stroke's area is its width times half its outline."""
    padded = np.pad(grey.astype(np.float32), 1)
    outline = np.hypot(np.diff(padded, axis=0)[:, 1:], np.diff(padded, axis=1)[1:]).sum()
    return float(2 * padded.sum() / outline)


def measure(grey: Pixels) -> Strokes | None:
    """One (H, W) image's measures, or None if it is blank."""
    inked = grey > INK
    if not inked.any():
        return None
    extent = float(np.max(np.divide(inked[box_around(inked)].shape, grey.shape)))
    return Strokes(extent, *centre_of_mass(grey), pen_width(grey) / max(grey.shape))


def has_dark_background(grey: Pixels) -> NDArray[np.bool_]:
    """For each of (..., H, W) images."""
    return (border(grey) < DARK).mean(axis=-1) > 0.7


def recognise_strokes(images: Pixels) -> Strokes | None:
    """The typical drawing among (N, H, W, C) images, or None if they are not such drawings."""
    if images.shape[3] != 1 or min(images.shape[1:3]) < 8:
        return None
    grey = images[:: max(1, len(images) // MEASURED_IMAGES), :, :, 0]
    if has_dark_background(grey).mean() < 0.98 or (grey < DARK).mean() < 0.6:
        return None
    drawings = [drawing for drawing in map(measure, grey) if drawing]
    if not drawings:
        return None
    typical = Strokes(*np.median(list(map(astuple, drawings)), axis=0).round(4).tolist())
    # Where size or position varies it may carry the label, so it must not be evened out.
    are_alike = sum(map(typical.resembles, drawings)) >= 0.95 * len(grey)
    is_centred = max(abs(typical.centre_y - 0.5), abs(typical.centre_x - 0.5)) < 0.1
    return typical if are_alike and is_centred else None
