"""Conversions before and after a filter."""

from typing import Any

import numpy as np

from convlens.errors import ArgumentError
from convlens.filters.arguments import as_image, as_numbers
from convlens.kernels.plain.windows import Array

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
SCALES = ("stretch", "signed", "absolute", "clip")


def cast_pixels(values: Array, dtype: np.dtype[Any]) -> Array:
    """Converts averaged pixels back to the image's type, rounded if it is an integer type."""
    if values.dtype == dtype or dtype.kind == "f":
        return values.astype(dtype, copy=False)
    if dtype.itemsize >= 4:
        # The largest such numbers round up in float32, and would then wrap.
        values = np.minimum(values, np.nextafter(values.dtype.type(np.iinfo(dtype).max), 0))
    return np.rint(values).astype(dtype)


def to_grey(image: Any) -> Array:
    """(H, W) in the image's own type: 0.299 R + 0.587 G + 0.114 B. Alpha is dropped."""
    pixels = as_image(image)
    if pixels.ndim < 3:
        return pixels.copy()
    if pixels.shape[2] < 3:
        return pixels[..., 0].copy()
    red, green, blue = (pixels[..., channel] * weight for channel, weight in enumerate(LUMA))
    return cast_pixels(red + green + blue, pixels.dtype)


def to_uint8(response: Any, scale: str = "stretch") -> Array:
    """A response as a picture. NaN is black, and infinities go to the ends.

    stretch     the smallest value is black and the largest white; a constant is mid-grey
    signed      zero is mid-grey, and the largest magnitude black or white
    absolute    zero is black, and the largest magnitude white
    clip        values are only rounded, and cut off at 0 and 255
    """
    if scale not in SCALES:
        raise ArgumentError(f"scale must be one of {', '.join(SCALES)}, not {scale!r}.")
    values = as_numbers(response, "response").astype(np.float64, order="C")
    if scale == "absolute":
        np.abs(values, out=values)
    black, white = _ends(values, scale)
    values -= (black + white) / 2
    if white > black:
        values *= 255 / (white - black)
    values += 127.5
    # Unlike clip, fmax turns NaN into the other operand.
    np.fmax(values, 0, out=values)
    np.minimum(values, 255, out=values)
    return np.rint(values, out=values).astype(np.uint8)


def _ends(values: Array, scale: str) -> tuple[float, float]:
    """The values that become black and white."""
    if scale == "clip":
        return 0, 255
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if scale == "stretch":
        return low, high
    largest = max(-low, high) or 1
    return -largest if scale == "signed" else 0, largest
