"""Images that are stored as one row of numbers each."""

import math

import numpy as np

from convlens.data.reading import Reading
from convlens.data.store import Pixels
from convlens.errors import DataError

MEASURED_ROWS = 200


def shape_of(count: int, size: tuple[int, int] | None) -> tuple[int, int, int] | None:
    """The (H, W, C) that `count` numbers fill: `size` if that fits, or else a square."""
    sides = [math.isqrt(count // channels) for channels in (1, 3) if count >= 4 * channels]
    for height, width in [*([size] if size else []), *((side, side) for side in sides)]:
        if count in (height * width, 3 * height * width):
            return height, width, count // (height * width)
    return None


def no_shape_error(name: str, count: int) -> DataError:
    return DataError(
        f"{name} has {count:,} numbers for each image, which fill no square in grey or colour.\n"
        "  If the images are not square, give their height and width with --size."
    )


def unflatten(rows: Pixels, shape: tuple[int, int, int], order: str) -> Pixels:
    height, width, channels = shape
    if order == "planes":
        return rows.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
    return rows.reshape(-1, height, width, channels)


def detect_order(rows: Pixels, shape: tuple[int, int, int], name: str, reading: Reading) -> str:
    """Whether colours are interleaved or in planes. Read the wrong way, an image is jagged."""
    if shape[2] == 1 or reading.pixel_order:
        return reading.pixel_order or "interleaved"
    interleaved, planes = (
        _roughness(unflatten(rows[:MEASURED_ROWS], shape, order))
        for order in ("interleaved", "planes")
    )
    if max(interleaved, planes) < 1.25 * min(interleaved, planes):
        raise DataError(
            f"The order of the colours in {name} cannot be told from its pixels.\n"
            "  Pass --pixel-order interleaved for R, G, B, R, G, B, …, "
            "or --pixel-order planes for all red, then all green, then all blue."
        )
    reading.pixel_order = "planes" if planes < interleaved else "interleaved"
    reading.notice(f"The colours are read as with --pixel-order {reading.pixel_order}.")
    return reading.pixel_order


def _roughness(images: Pixels) -> float:
    values = images.astype(np.int16)
    return float(sum(np.abs(np.diff(values, axis=axis)).sum() for axis in (1, 2)))
