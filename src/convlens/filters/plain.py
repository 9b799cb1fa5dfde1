"""Filters in plain NumPy, one tap of the kernel at a time."""

from collections.abc import Iterator

import numpy as np

from convlens.kernels.plain.windows import Array, Pair, Slide, output_size, pad


def under_each_tap(image: Array, kernel: Pair, slide: Slide) -> Iterator[Array]:
    """For each tap in turn, the pixels of an (H, W, C) image that it meets as the kernel slides."""
    height, width = output_size(image.shape[:2], kernel, slide)
    if any(map(any, slide.padding)):
        image = pad(image.transpose(2, 0, 1)[None], slide)[0].transpose(1, 2, 0)
    (down, across), (row_gap, column_gap) = slide.stride, slide.dilation
    for i, j in np.ndindex(*kernel):
        yield image[i * row_gap :: down, j * column_gap :: across][:height, :width]


def correlate(image: Array, kernel: Array, slide: Slide) -> Array:
    """What the compiled filters compute, for an (H, W, C) image."""
    size = output_size(image.shape[:2], kernel.shape, slide)
    total = np.zeros((*size, image.shape[2]), np.result_type(image, kernel))
    taps = zip(kernel.flat, under_each_tap(image, kernel.shape, slide), strict=True)
    with np.errstate(invalid="ignore", over="ignore"):
        for weight, pixels in taps:
            total += weight * pixels
    return total
