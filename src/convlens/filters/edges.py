"""Sobel's gradients, and the edges that they show. Each channel is filtered by itself."""

from typing import Any

import numpy as np

from convlens.errors import ShapeError
from convlens.filters import methods
from convlens.filters.arguments import as_image, make_slide
from convlens.filters.catalog import KERNELS
from convlens.filters.linear import bank
from convlens.filters.pipeline import FLOAT32, Task
from convlens.filters.plans import Plan, apply, kernel_dtype, plan_for
from convlens.kernels.plain.windows import Array, Shape

_DIAGONAL = np.array([[-2, -1, 0], [-1, 0, 1], [0, 1, 2]], np.float32)
_DIRECTIONS = np.stack([KERNELS["sobel_x"], KERNELS["sobel_y"], _DIAGONAL, np.fliplr(_DIAGONAL)])


def gradients(image: Any, *, border: str = "reflect") -> tuple[Array, Array]:
    """The float32 responses to these kernels: how the image brightens to the right, and downwards.

    -1 0 1      -1 -2 -1
    -2 0 2       0  0  0
    -1 0 1       1  2  1
    """
    both = _responses(image, _DIRECTIONS[:2], border)
    return both[..., 0], both[..., 1]


def sobel(image: Any, *, border: str = "reflect") -> Array:
    """The length of the gradient, √(x² + y²) of `gradients`, as float32."""
    return apply(_plan_sobel, image, border)


def edge_map(image: Any, *, border: str = "reflect") -> Array:
    """The largest magnitude of Sobel's responses across, down and along both diagonals."""
    responses = _responses(image, _DIRECTIONS, border)
    return np.abs(responses, out=responses).max(axis=-1)


def _responses(image: Any, kernels: Array, border: str) -> Array:
    pixels = as_image(image)
    _refuse_signal(pixels.shape)
    return bank(pixels, kernels, border=border)


def _plan_sobel(shape: Shape, dtype: Any, border: str) -> Plan:
    _refuse_signal(shape)
    slide = make_slide(shape, (3, 3), border=border)
    task = Task(shape, kernel_dtype(dtype), FLOAT32, (3, 3), slide)
    return plan_for(task, methods.for_sobel(task))


def _refuse_signal(shape: Shape) -> None:
    if len(shape) == 1:
        raise ShapeError(
            "Sobel's kernels need an image, not a 1-D signal.\n"
            "  For a signal's slope, use correlate(signal, [-1, 0, 1])."
        )
