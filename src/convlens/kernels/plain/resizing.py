"""Layers that are told their output's size: adaptive pools and upsampling."""

import math

import numpy as np

from convlens.kernels.plain.windows import Array, Pair

Scale = tuple[float, ...] | None


def adaptive_avg_pool(x: Array, size: Pair) -> Array:
    output = np.empty((*x.shape[:2], *size))
    for i, j in np.ndindex(size):
        rows, columns = _region(x, size, i, j)
        output[:, :, i, j] = x[:, :, rows, columns].mean(axis=(2, 3))
    return output


def adaptive_avg_pool_backward(grad: Array, x: Array, size: Pair) -> Array:
    result = np.zeros(x.shape)
    for i, j in np.ndindex(size):
        rows, columns = _region(x, size, i, j)
        region = result[:, :, rows, columns]
        region += grad[:, :, i, j, None, None] / math.prod(region.shape[2:])
    return result


def adaptive_max_pool(x: Array, size: Pair) -> Array:
    output = np.empty((*x.shape[:2], *size))
    for i, j in np.ndindex(size):
        rows, columns = _region(x, size, i, j)
        output[:, :, i, j] = x[:, :, rows, columns].max(axis=(2, 3))
    return output


def adaptive_max_pool_backward(grad: Array, x: Array, size: Pair) -> Array:
    result = np.zeros(x.shape)
    for n, c, i, j in np.ndindex(grad.shape):
        rows, columns = _region(x, size, i, j)
        region = x[n, c, rows, columns]
        argmax = np.unravel_index(region.argmax(), region.shape)
        result[n, c, rows, columns][argmax] += grad[n, c, i, j]
    return result


def upsample(
    x: Array, size: Pair, mode: str = "nearest", align_corners: bool = False, scale: Scale = None
) -> Array:
    """Each output cell is its nearest input cell, or in mode "linear" an interpolation.

    `scale` is the factor that `size` was rounded down from, if there was one.
    """
    output = np.zeros((*x.shape[:2], *size))
    for i, j, row, column, weight in _interpolation(x.shape[2:], size, mode, align_corners, scale):
        output[:, :, i, j] += weight * x[:, :, row, column]
    return output


def upsample_backward(
    grad: Array,
    x: Array,
    size: Pair,
    mode: str = "nearest",
    align_corners: bool = False,
    scale: Scale = None,
) -> Array:
    result = np.zeros(x.shape)
    for i, j, row, column, weight in _interpolation(x.shape[2:], size, mode, align_corners, scale):
        result[:, :, row, column] += weight * grad[:, :, i, j]
    return result


def _region(x: Array, size: Pair, i: int, j: int) -> tuple[slice, slice]:
    """The rows and columns that output cell (i, j) covers, rounded outwards."""
    height, width = x.shape[2:]
    rows = slice(i * height // size[0], math.ceil((i + 1) * height / size[0]))
    columns = slice(j * width // size[1], math.ceil((j + 1) * width / size[1]))
    return rows, columns


def _interpolation(
    old: Pair, new: Pair, mode: str, align_corners: bool, scale: Scale
) -> list[tuple[int, int, int, int, float]]:
    """Output cell (i, j) has this weight on input cell (row, column)."""
    down, across = (
        _sources(old[axis], new[axis], mode, align_corners, scale[axis] if scale else None)
        for axis in (0, 1)
    )
    return [(i, j, row, column, a * b) for i, row, a in down for j, column, b in across]


def _sources(
    old: int, new: int, mode: str, align_corners: bool, scale: float | None
) -> list[tuple[int, int, float]]:
    """Along one axis: an output cell, an input cell, and the weight that links them."""
    step = 1 / scale if scale else old / new
    sources = []
    for cell in range(new):
        if mode == "nearest":
            # In float32, as in PyTorch: the rounding decides on which side of a border it falls.
            nearest = int(np.float32(cell) * np.float32(step))
            sources.append((cell, min(nearest, old - 1), 1.0))
            continue
        if align_corners:
            position = cell * (old - 1) / max(new - 1, 1)
        else:
            position = max((cell + 0.5) * step - 0.5, 0)
        left = min(int(position), old - 1)
        right = min(left + 1, old - 1)
        sources += [(cell, left, 1 - (position - left)), (cell, right, position - left)]
    return sources
