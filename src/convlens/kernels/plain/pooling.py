"""Max and average pooling. Without a `slide`, the stride is the kernel's size."""

import math

import numpy as np

from convlens.kernels.plain.windows import Array, Pair, Slide, pad, windows, windows_backward


def max_pool(x: Array, kernel: Pair, slide: Slide | None = None, ceil_mode: bool = False) -> Array:
    """The largest value in each window."""
    slide = _fitted(x.shape[2:], kernel, slide, ceil_mode)
    return windows(x, kernel, slide, fill=-np.inf).max(axis=(4, 5))


def max_pool_backward(
    grad: Array, x: Array, kernel: Pair, slide: Slide | None = None, ceil_mode: bool = False
) -> Array:
    """Only the maximum of each window affects the output, so it gets the whole gradient."""
    slide = _fitted(x.shape[2:], kernel, slide, ceil_mode)
    patches = windows(x, kernel, slide, fill=-np.inf)
    cells = math.prod(kernel)
    argmax = patches.reshape(*grad.shape, cells).argmax(axis=-1)  # the first, in a tie
    is_maximum = np.arange(cells) == argmax[..., None]
    shares = np.where(is_maximum, grad[..., None], 0)
    return windows_backward(shares.reshape(patches.shape), x.shape, slide)


def avg_pool(
    x: Array,
    kernel: Pair,
    slide: Slide | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Array:
    """The mean of each window."""
    sums = windows(x, kernel, _fitted(x.shape[2:], kernel, slide, ceil_mode)).sum(axis=(4, 5))
    return sums / (divisor or _counts(x.shape[2:], kernel, slide, ceil_mode, count_include_pad))


def avg_pool_backward(
    grad: Array,
    x: Array,
    kernel: Pair,
    slide: Slide | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Array:
    """Each cell of a window gets an equal share of the window's gradient."""
    share = grad / (divisor or _counts(x.shape[2:], kernel, slide, ceil_mode, count_include_pad))
    shares = share[..., None, None] * np.ones(kernel)
    return windows_backward(shares, x.shape, _fitted(x.shape[2:], kernel, slide, ceil_mode))


def _fitted(size: Pair, kernel: Pair, slide: Slide | None, ceil_mode: bool) -> Slide:
    """The slide, with room for the last window that `ceil_mode` lets hang over the edge."""
    slide = slide or Slide(stride=kernel)
    padding = []
    for axis, (before, after) in enumerate(slide.padding):
        stride = slide.stride[axis]
        room = before + size[axis] + after - (slide.dilation[axis] * (kernel[axis] - 1) + 1)
        overhang = -room % stride
        starts_on_image = room + overhang < before + size[axis]
        padding.append((before, after + overhang if ceil_mode and starts_on_image else after))
    return slide._replace(padding=tuple(padding))


def _counts(
    size: Pair, kernel: Pair, slide: Slide | None, ceil_mode: bool, count_include_pad: bool
) -> Array:
    """How many cells each window averages. What hangs over the padding never counts."""
    slide = slide or Slide(stride=kernel)
    counted = pad(np.ones((1, 1, *size)), slide, fill=count_include_pad)
    room = _fitted(size, kernel, slide, ceil_mode).padding
    overhang = tuple((0, room[axis][1] - slide.padding[axis][1]) for axis in (0, 1))
    return windows(counted, kernel, slide._replace(padding=overhang)).sum(axis=(4, 5))
