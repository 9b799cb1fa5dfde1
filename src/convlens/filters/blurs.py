"""Blurs, which keep the image's type."""

from typing import Any

import numpy as np

from convlens.filters.arguments import Sizes, as_image, pair
from convlens.filters.display import in_type
from convlens.filters.linear import correlate
from convlens.kernels.plain.windows import Array


def box_blur(image: Any, size: Sizes = 3, *, border: str = "reflect") -> Array:
    """The mean of each window."""
    pixels = as_image(image)
    ones = np.ones(pair(size, "size", pixels.shape)[-pixels.ndim :])
    return in_type(correlate(pixels, ones / ones.size, border=border), pixels.dtype)


def gaussian_blur(
    image: Any, sigma: float = 1.0, *, size: int | None = None, border: str = "reflect"
) -> Array:
    """A mean weighted by a bell curve."""
    pixels = as_image(image)
    size = size or round(sigma * (6 if pixels.dtype == np.uint8 else 8) + 1) | 1
    bell = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    kernel = bell if pixels.ndim == 1 else np.outer(bell, bell)
    return in_type(correlate(pixels, kernel / kernel.sum(), border=border), pixels.dtype)
