"""Sobel's gradients, and the edges that they show."""

from typing import Any

import numpy as np

from convlens.filters.catalog import KERNELS
from convlens.filters.linear import bank, correlate
from convlens.kernels.plain.windows import Array

_DIAGONAL = np.array([[-2, -1, 0], [-1, 0, 1], [0, 1, 2]], np.float32)
_DIRECTIONS = np.stack([KERNELS["sobel_x"], KERNELS["sobel_y"], _DIAGONAL, np.fliplr(_DIAGONAL)])


def gradients(image: Any, *, border: str = "reflect") -> tuple[Array, Array]:
    """The responses to `sobel_x` and `sobel_y`."""
    return correlate(image, _DIRECTIONS[0], border=border), correlate(
        image, _DIRECTIONS[1], border=border
    )


def sobel(image: Any, *, border: str = "reflect") -> Array:
    """The length of the gradient."""
    return np.hypot(*gradients(image, border=border))


def edge_map(image: Any, *, border: str = "reflect") -> Array:
    """The strongest of Sobel's responses in four directions."""
    return np.abs(bank(image, _DIRECTIONS, border=border)).max(axis=-1)
