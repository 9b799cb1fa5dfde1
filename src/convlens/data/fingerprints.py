"""A number for each image's pixels, by which copies are recognised."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.data.store import Images, in_blocks


def fingerprints(images: Images) -> NDArray[np.uint64]:
    """Hashes each image's pixels, so that copies can be recognised.

    The hash is the sum of the image's 32-bit words, each times its own 64-bit key. Runs store it,
    so it is the same on every machine.

    Shape:
        Input: uint8 (N, H, W, C)
        Output: uint64 (N,)

    Example:
        >>> images = np.array([1, 2, 1], np.uint8).reshape(3, 1, 1, 1)
        >>> first, second, third = convlens.data.fingerprints(images).tolist()
        >>> first == second, first == third
        (False, True)
    """
    size = math.prod(images.shape[1:])
    padding = -size % 4
    keys = _keys((size + padding) // 4)
    sums = [np.empty(0, np.uint64)]
    for block in in_blocks(images):
        rows = block.reshape(len(block), size)
        if padding:
            rows = np.pad(rows, ((0, 0), (0, padding)))
        words = np.ascontiguousarray(rows).view("<u4")
        sums.append(np.einsum("nw,w->n", words, keys))
    return np.concatenate(sums)


def _keys(count: int) -> NDArray[np.uint64]:
    return scrambled(np.arange(1, count + 1)) | np.uint64(1)


def scrambled(numbers: NDArray[Any]) -> NDArray[np.uint64]:
    """Random bits for each number, by SplitMix64: NumPy's generators may change over time."""
    keys = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
