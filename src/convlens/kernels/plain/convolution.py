"""Convolution, by its definition and as one matrix product, and transposed convolution.

x is (N, C, H, W), weight is (O, C / groups, KH, KW), bias is (O,), and the output is
(N, O, OH, OW). Each group of filters sees only its own group of channels.
"""

import math

import numpy as np

from convlens.kernels.plain.windows import (
    ONE_CELL_AT_A_TIME,
    Array,
    Pair,
    Shape,
    Slide,
    output_size,
    pad,
    taps,
    windows,
    windows_backward,
)


def conv_by_loops(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    slide: Slide = ONE_CELL_AT_A_TIME,
    groups: int = 1,
) -> Array:
    """Each output cell is one window of the image times one filter, summed."""
    filters, channels = weight.shape[:2]
    kernel = weight.shape[2:]
    padded = pad(x, slide)
    output = np.zeros((len(x), filters, *output_size(x.shape[2:], kernel, slide)))
    for n, o, i, j in np.ndindex(output.shape):
        group = o // (filters // groups)
        image = padded[n, group * channels : (group + 1) * channels]
        window = image[:, taps(0, i, kernel, slide), taps(1, j, kernel, slide)]
        output[n, o, i, j] = np.sum(window * weight[o])
    return _plus_bias(output, bias)


def im2col(x: Array, kernel: Pair, slide: Slide = ONE_CELL_AT_A_TIME) -> Array:
    """Each window as one column of a matrix: (N, C × KH × KW, OH × OW)."""
    patches = windows(x, kernel, slide)
    images, channels, height, width = patches.shape[:4]
    taps_first = patches.transpose(0, 1, 4, 5, 2, 3)
    return taps_first.reshape(images, channels * math.prod(kernel), height * width)


def im2col_backward(grad: Array, shape: Shape, kernel: Pair, slide: Slide) -> Array:
    """Adds each column back onto the window that it came from. Also known as col2im."""
    taps_first = grad.reshape(*shape[:2], *kernel, *output_size(shape[2:], kernel, slide))
    return windows_backward(taps_first.transpose(0, 1, 4, 5, 2, 3), shape, slide)


def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    slide: Slide = ONE_CELL_AT_A_TIME,
    groups: int = 1,
) -> Array:
    """The same as `conv_by_loops`: a row for each filter times a column for each window."""
    kernel = weight.shape[2:]
    columns = _grouped(im2col(x, kernel, slide), groups)
    output = _filter_rows(weight, groups) @ columns
    size = output_size(x.shape[2:], kernel, slide)
    return _plus_bias(output.reshape(len(x), len(weight), *size), bias)


def conv_backward(
    grad: Array, x: Array, weight: Array, slide: Slide = ONE_CELL_AT_A_TIME, groups: int = 1
) -> tuple[Array, Array, Array]:
    """The gradients of x, weight and bias."""
    return (
        _input_gradient(grad, x.shape, weight, slide, groups),
        _weight_gradient(grad, x, weight.shape, slide, groups),
        grad.sum(axis=(0, 2, 3)),
    )


def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    slide: Slide = ONE_CELL_AT_A_TIME,
    groups: int = 1,
    output_padding: Pair = (0, 0),
) -> Array:
    """A convolution's input gradient: each input cell adds a scaled filter to the output.

    Here weight is (C, O / groups, KH, KW), and the padding is cut from the output.
    """
    size = []
    for axis in (0, 1):
        reach = slide.dilation[axis] * (weight.shape[2 + axis] - 1) + 1
        covered = (x.shape[2 + axis] - 1) * slide.stride[axis] + reach
        size.append(covered - sum(slide.padding[axis]) + output_padding[axis])
    shape = (len(x), weight.shape[1] * groups, *size)
    # Output padding can make room for windows that no cell of x belongs to. They add nothing.
    height, width = output_size(shape[2:], weight.shape[2:], slide)
    x = pad(x, Slide(padding=((0, height - x.shape[2]), (0, width - x.shape[3]))))
    return _plus_bias(_input_gradient(x, shape, weight, slide, groups), bias)


def conv_transpose_backward(
    grad: Array, x: Array, weight: Array, slide: Slide = ONE_CELL_AT_A_TIME, groups: int = 1
) -> tuple[Array, Array, Array]:
    """The gradients of x, weight and bias. That of x is an ordinary convolution."""
    full = conv(grad, weight, None, slide, groups)
    height, width = x.shape[2:]
    extra = ((0, full.shape[2] - height), (0, full.shape[3] - width))
    return (
        full[:, :, :height, :width],
        _weight_gradient(pad(x, Slide(padding=extra)), grad, weight.shape, slide, groups),
        grad.sum(axis=(0, 2, 3)),
    )


def _input_gradient(grad: Array, shape: Shape, weight: Array, slide: Slide, groups: int) -> Array:
    """For output = filters @ columns, the columns get filters.T @ grad."""
    columns = _filter_rows(weight, groups).mT @ _grouped(grad, groups)
    return im2col_backward(columns, shape, weight.shape[2:], slide)


def _weight_gradient(grad: Array, x: Array, shape: Shape, slide: Slide, groups: int) -> Array:
    """For output = filters @ columns, the filters get grad @ columns.T, summed over the images."""
    columns = _grouped(im2col(x, shape[2:], slide), groups)
    return (_grouped(grad, groups) @ columns.mT).sum(axis=0).reshape(shape)


def _filter_rows(weight: Array, groups: int) -> Array:
    """A matrix for each group, with a row for each filter."""
    return weight.reshape(groups, len(weight) // groups, -1)


def _grouped(x: Array, groups: int) -> Array:
    """(N, rows, …) to a matrix for each image and group."""
    return x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))


def _plus_bias(images: Array, bias: Array | None) -> Array:
    return images if bias is None else images + bias[:, None, None]
