"""Padding, and the windows that a kernel sees as it slides over an image."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Pair = tuple[int, ...]  # for the height, then the width

NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Slide(NamedTuple):
    """How a kernel moves over an image: its stride, padding and dilation."""

    stride: Pair = (1, 1)
    padding: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))  # (top, bottom), (left, right)
    dilation: Pair = (1, 1)  # the distance between two taps of the kernel
    padding_mode: str = "zeros"  # or "reflect", "replicate", "circular"


ONE_CELL_AT_A_TIME = Slide()


def pad(x: Array, slide: Slide, fill: float = 0) -> Array:
    """The images with a border around each."""
    widths = ((0, 0), (0, 0), *slide.padding)
    if slide.padding_mode == "zeros":
        return np.pad(x, widths, constant_values=fill)
    return np.pad(x, widths, NUMPY_MODES[slide.padding_mode])


def output_size(size: Pair, kernel: Pair, slide: Slide) -> Pair:
    """How many places the kernel takes down and across an image of this size."""
    counts = []
    for axis in (0, 1):
        padded = size[axis] + sum(slide.padding[axis])
        reach = slide.dilation[axis] * (kernel[axis] - 1) + 1
        counts.append((padded - reach) // slide.stride[axis] + 1)
    return tuple(counts)


def taps(axis: int, place: int, kernel: Pair, slide: Slide) -> slice:
    """The rows (axis 0) or columns (axis 1) of the padded image under the kernel at one place."""
    first = place * slide.stride[axis]
    step = slide.dilation[axis]
    return slice(first, first + step * (kernel[axis] - 1) + 1, step)


def windows(x: Array, kernel: Pair, slide: Slide, fill: float = 0) -> Array:
    """(N, C, H, W) to (N, C, out height, out width, kernel height, kernel width)."""
    padded = pad(x, slide, fill)
    height, width = output_size(x.shape[2:], kernel, slide)
    result = np.empty((*x.shape[:2], height, width, *kernel), x.dtype)
    for i, j in np.ndindex(height, width):
        rows, columns = taps(0, i, kernel, slide), taps(1, j, kernel, slide)
        result[:, :, i, j] = padded[:, :, rows, columns]
    return result


def windows_backward(grad: Array, shape: Shape, slide: Slide) -> Array:
    """Sends the gradient of each copy back to the cell that it was copied from.

    A cell that lies in several windows gets the sum. `shape` is that of the images.
    """
    images, channels, height, width = shape
    # Cutting windows from an image of cell numbers shows where each copy came from.
    cells = np.arange(height * width).reshape(1, 1, height, width)
    nowhere = height * width  # a spare cell, which collects what fell on zero padding
    origins = windows(cells, grad.shape[4:], slide, fill=nowhere)[0, 0]
    result = np.zeros((images, channels, height * width + 1))
    for n, c in np.ndindex(images, channels):
        np.add.at(result[n, c], origins, grad[n, c])
    return result[:, :, :nowhere].reshape(shape)
