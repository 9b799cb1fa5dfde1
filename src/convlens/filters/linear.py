"""Correlation and convolution."""

from typing import Any

import numpy as np

from convlens.errors import ShapeError
from convlens.filters import plain
from convlens.filters.arguments import (
    Padding,
    Sizes,
    as_image,
    as_numbers,
    grid,
    make_slide,
    without_added_axes,
)
from convlens.kernels.plain.windows import Array


def correlate(
    image: Any,
    kernel: Any,
    *,
    padding: Padding = "same",
    border: str = "reflect",
    stride: Sizes = 1,
    dilation: Sizes = 1,
) -> Array:
    """Slides the kernel over each channel, as a CNN's layer does. The result is float32."""
    pixels, weights = as_image(image), as_numbers(kernel, "kernel").astype(np.float32)
    if weights.ndim != min(pixels.ndim, 2):
        raise ShapeError("An image takes a 2-D kernel, and a signal a 1-D one.")
    weights = np.atleast_2d(weights)
    slide = make_slide(pixels.shape, weights.shape, padding, border, stride, dilation)
    result = plain.correlate(pixels.reshape(grid(pixels.shape)).astype(np.float32), weights, slide)
    return result.reshape(without_added_axes(result.shape[:2], pixels.shape))


def convolve(image: Any, kernel: Any, **options: Any) -> Array:
    """True convolution: `correlate` with the kernel flipped."""
    return correlate(image, np.flip(as_numbers(kernel, "kernel")), **options)


def bank(image: Any, kernels: Any, **options: Any) -> Array:
    """The responses to K kernels, on a new last axis."""
    return np.stack([correlate(image, kernel, **options) for kernel in kernels], -1)
