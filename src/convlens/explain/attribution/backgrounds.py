"""Tells an object on a plain background, such as a digit on blank paper, from a photo."""

import numpy as np

from convlens.data.strokes import border
from convlens.graph.operation import Array

TOLERANCE = 0.15  # of the image's largest difference from the background: room for noise
MIN_PLAIN_BORDER = 0.7


def blank(x: Array) -> Array:
    """Each image of (N, C, H, W), filled with the median colour of its border."""
    return np.zeros_like(x) + _colours(x)


def _colours(x: Array) -> Array:
    return np.median(border(x), axis=-1)[..., None, None]


def foreground(x: Array) -> Array:
    """(N, H, W): the pixels that differ from the background."""
    differences = np.abs(x - _colours(x)).max(axis=1)
    return np.asarray(differences > TOLERANCE * differences.max(axis=(1, 2), keepdims=True))


def has_plain_background(x: Array) -> Array:
    """(N,): whether most of an image's border has one colour, and something else is in it."""
    mask = foreground(x)
    is_plain = 1 - border(mask).mean(axis=-1) >= MIN_PLAIN_BORDER
    return np.asarray(is_plain & mask.any(axis=(1, 2)))
