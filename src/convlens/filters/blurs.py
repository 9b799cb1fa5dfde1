"""Blurs, which keep the image's type. Every channel is blurred alike, alpha included."""

import numbers
from typing import Any

import numpy as np

from convlens.errors import ArgumentError
from convlens.filters import methods
from convlens.filters.arguments import Sizes, check_shape, make_slide, pair
from convlens.filters.display import cast_pixels
from convlens.filters.pipeline import Compiled, Task
from convlens.filters.plans import Plan, apply, kernel_dtype, plan_for
from convlens.kernels.plain.windows import Array, Pair, Shape

LARGEST_SIGMA = 250


def box_blur(image: Any, size: Sizes = 3, *, border: str = "reflect") -> Array:
    """The mean of each window. `size` is its side, or its (height, width)."""
    return apply(_plan_box, image, size, border)


def gaussian_blur(
    image: Any, sigma: float = 1.0, *, size: Sizes | None = None, border: str = "reflect"
) -> Array:
    """A mean weighted by a bell curve whose standard deviation is `sigma` pixels.

    Unless an odd `size` is given, the window reaches 3 sigma to each side for uint8 and 4 sigma
    for other types, as OpenCV's does.
    """
    return apply(_plan_gaussian, image, sigma, size, border)


def _plan_box(shape: Shape, dtype: Any, size: Sizes, border: str) -> Plan:
    task = _task(shape, dtype, size, border)
    return _same_dtype_plan(dtype, task, methods.for_box(task))


def _plan_gaussian(shape: Shape, dtype: Any, sigma: Any, size: Sizes | None, border: str) -> Plan:
    if not isinstance(sigma, numbers.Real) or not 0 < float(sigma) <= LARGEST_SIGMA:
        raise ArgumentError(
            f"sigma must be a number above 0 and at most {LARGEST_SIGMA}, not {sigma!r}.\n"
            "  It is the blur's standard deviation in pixels: try 1 or 2."
        )
    sigma = float(sigma)
    if size is None:
        size = round(2 * sigma * (3 if dtype == np.uint8 else 4) + 1) | 1
    task = _task(shape, dtype, size, border)
    if not all(taps % 2 for taps in task.kernel):
        raise ArgumentError(f"A Gaussian's size must be odd, so that it has a middle, not {size}.")
    column, row = (_gaussian(taps, sigma) for taps in task.kernel)
    return _same_dtype_plan(dtype, task, methods.for_factors(task, (column, row)))


def _gaussian(taps: int, sigma: float) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
    return weights / weights.sum()


def _task(shape: Shape, dtype: Any, size: Sizes, border: str) -> Task:
    check_shape(shape)
    kernel: Pair = pair(size, "size", shape)
    slide = make_slide(shape, kernel, border=border)
    return Task(shape, kernel_dtype(dtype), kernel_dtype(dtype), kernel, slide)


def _same_dtype_plan(dtype: Any, task: Task, compiled: Compiled) -> Plan:
    plan = plan_for(task, compiled)
    return plan if dtype == task.target else lambda pixels: cast_pixels(plan(pixels), dtype)
