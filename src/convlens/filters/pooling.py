"""Pooling of each channel. The sizes and the values are those of the `nn` layers."""

from typing import Any

import numpy as np

from convlens.errors import ShapeError
from convlens.filters.arguments import Sizes, as_image, grid, pair, without_added_axes
from convlens.kernels.plain.windows import Array


def max_pool(
    image: Any, size: Sizes = 2, stride: Sizes | None = None, *, ceil_mode: bool = False
) -> Array:
    """The largest value in each window, in the image's own type.

    The stride is the size unless `stride` is given. With `ceil_mode` the last one may hang
    over the edge.
    """
    pixels = as_image(image)
    return _pool(np.maximum, pixels, pixels.dtype, size, stride, ceil_mode)


def avg_pool(
    image: Any, size: Sizes = 2, stride: Sizes | None = None, *, ceil_mode: bool = False
) -> Array:
    """The mean of each window, as float32. The arguments are those of `max_pool`."""
    pixels = as_image(image)
    sums = _pool(np.add, pixels, np.float32, size, stride, ceil_mode)
    if not ceil_mode:
        sums /= np.prod(pair(size, "size", pixels.shape), dtype=np.float32)
        return sums
    ones = np.broadcast_to(np.float32(1), pixels.shape)
    return sums / _pool(np.add, ones, np.float32, size, stride, ceil_mode)


def _pool(
    combine: np.ufunc, pixels: Array, dtype: Any, size: Sizes, stride: Sizes | None, ceil_mode: bool
) -> Array:
    """Pools down the columns, and then along the rows."""
    window = pair(size, "size", pixels.shape)
    steps = window if stride is None else pair(stride, "stride", pixels.shape)
    values = pixels.reshape(grid(pixels.shape))
    for taps, step in zip(window, steps, strict=True):
        count = _output_length(len(values), taps, step, ceil_mode)
        if count < 1:
            raise ShapeError(
                f"A window of {size} does not fit in an image of shape {pixels.shape}.\n"
                "  Use a smaller size."
            )
        pooled = values[::step][:count].astype(dtype)
        for tap in range(1, taps):
            cells = values[tap::step][:count]
            combine(pooled[: len(cells)], cells, out=pooled[: len(cells)])
        values = pooled.swapaxes(0, 1)
    return np.ascontiguousarray(values).reshape(without_added_axes(values.shape[:2], pixels.shape))


def _output_length(length: int, taps: int, step: int, ceil_mode: bool) -> int:
    if not ceil_mode:
        return (length - taps) // step + 1
    # A window must start inside the image.
    return min(-((taps - length) // step), (length - 1) // step) + 1
