"""Random layers of every kind, each with operands and its plain twin.

A case's twin takes float64 operands and returns the output and a function from the output's
gradient to each operand's. Signals and rows are given to the twins as images one row high.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from convlens.errors import ShapeError
from convlens.graph.operation import Operation
from convlens.graph.ops import activation, convolution, normalization, pooling
from convlens.graph.ops.arithmetic import Add
from convlens.graph.ops.layout import Reshape
from convlens.kernels import plain

# Few distinct widths, because each compiles its own kernels. Most fill no vector.
CHANNELS = st.sampled_from([1, 3, 8, 17, 32, 70])
FEW_CHANNELS = st.integers(1, 3)
BATCHES = st.sampled_from([2, 1, 3, 5, 0])
SEEDS = st.integers(0, 2**32 - 1)


class Case(NamedTuple):
    operation: Operation
    operands: list

    def __repr__(self):
        shapes = [getattr(operand, "shape", operand) for operand in self.operands]
        return f"{self.operation} on {shapes}"


class Twin(NamedTuple):
    output: np.ndarray
    backward: Callable


def noise(seed, *shapes):
    """Arrays of float64 that float32 holds exactly, so both sides start from the same numbers."""
    random = np.random.default_rng(seed)
    return [
        None if shape is None else random.standard_normal(shape, np.float32).astype(float)
        for shape in shapes
    ]


def _case(draw, operation, *shapes):
    try:
        operation.shape(*shapes)
    except ShapeError:
        assume(False)
    return Case(operation, noise(draw(SEEDS), *shapes))


def _per_axis(draw, axes, low, high):
    return tuple(draw(st.integers(low, high)) for _ in range(axes))


def _optional(draw, shape):
    return shape if draw(st.booleans()) else None


def _images(draw, channels, axes=None, side=12):
    axes = axes or draw(st.sampled_from([2, 2, 1]))
    return (draw(BATCHES), draw(channels), *_per_axis(draw, axes, 1, side))


def _grouping(draw, channels):
    """Groups, and the input and output channels of each."""
    kind = draw(st.sampled_from(["dense", "dense", "grouped", "depthwise"]))
    if kind == "dense":
        return 1, draw(channels), draw(channels)
    if kind == "grouped":
        return draw(st.integers(2, 3)), draw(FEW_CHANNELS), draw(FEW_CHANNELS)
    return draw(channels), 1, draw(st.sampled_from([1, 1, 2]))


@st.composite
def convs(draw, channels=CHANNELS):
    groups, inputs, outputs = _grouping(draw, channels)
    x = _images(draw, st.just(groups * inputs))
    axes = len(x) - 2
    layer = convolution.Conv(
        stride=_per_axis(draw, axes, 1, 3),
        padding=tuple(_per_axis(draw, 2, 0, 3) for _ in range(axes)),
        dilation=_per_axis(draw, axes, 1, 2),
        groups=groups,
        padding_mode=draw(st.sampled_from(["zeros", "zeros", "reflect", "replicate", "circular"])),
    )
    weight = (groups * outputs, inputs, *_per_axis(draw, axes, 1, 5))
    return _case(draw, layer, x, weight, _optional(draw, weight[:1]))


@st.composite
def three_by_three_convs(draw, channels=CHANNELS):
    """The commonest kind, which has algorithms of its own."""
    x = _images(draw, channels, axes=2, side=18)
    padding = draw(st.sampled_from([1, 0, 2]))
    layer = convolution.Conv((1, 1), ((padding, padding),) * 2, (1, 1))
    weight = (draw(channels), x[1], 3, 3)
    return _case(draw, layer, x, weight, _optional(draw, weight[:1]))


@st.composite
def transposed_convs(draw, channels=CHANNELS):
    groups, inputs, outputs = _grouping(draw, channels)
    x = _images(draw, st.just(groups * inputs), side=6)
    axes = len(x) - 2
    stride, dilation = _per_axis(draw, axes, 1, 3), _per_axis(draw, axes, 1, 2)
    extra = tuple(
        draw(st.integers(0, max(pair) - 1)) for pair in zip(stride, dilation, strict=True)
    )
    layer = convolution.ConvTranspose(stride, _per_axis(draw, axes, 0, 2), extra, dilation, groups)
    weight = (x[1], outputs, *_per_axis(draw, axes, 1, 4))
    return _case(draw, layer, x, weight, _optional(draw, (groups * outputs,)))


@st.composite
def linears(draw, channels=CHANNELS):
    weight = (draw(channels), draw(channels))
    rows = draw(st.one_of(BATCHES, st.integers(6, 40)))
    return _case(draw, convolution.Linear(), (rows, weight[1]), weight, _optional(draw, weight[:1]))


def _pool_settings(draw, axes):
    kernel = _per_axis(draw, axes, 1, 4)
    padding = tuple(draw(st.integers(0, size // 2)) for size in kernel)
    return kernel, _per_axis(draw, axes, 1, 3), padding


@st.composite
def max_pools(draw, channels=CHANNELS):
    x = _images(draw, channels)
    axes = len(x) - 2
    dilation = _per_axis(draw, axes, 1, 2)
    layer = pooling.MaxPool(*_pool_settings(draw, axes), dilation, draw(st.booleans()))
    case = _case(draw, layer, x)
    assume(np.isfinite(twin(*case).output).all())  # a dilated window can miss a tiny image
    return case


@st.composite
def avg_pools(draw, channels=CHANNELS):
    x = _images(draw, channels)
    axes = len(x) - 2
    layer = pooling.AvgPool(
        *_pool_settings(draw, axes),
        dilation=(1,) * axes,
        ceil_mode=draw(st.booleans()),
        count_include_pad=draw(st.booleans()),
        divisor=draw(st.sampled_from([None, None, 3])),
    )
    return _case(draw, layer, x)


@st.composite
def adaptive_pools(draw, channels=CHANNELS):
    x = _images(draw, channels)
    kind = draw(st.sampled_from([pooling.AdaptiveAvgPool, pooling.AdaptiveMaxPool]))
    return _case(draw, kind(_per_axis(draw, len(x) - 2, 1, 7)), x)


@st.composite
def upsamples(draw, channels=CHANNELS):
    x = _images(draw, channels, side=7)
    mode = draw(st.sampled_from(["nearest", "linear"]))
    align_corners = mode == "linear" and draw(st.booleans())
    size, scale = _per_axis(draw, len(x) - 2, 1, 15), None
    if draw(st.booleans()):
        scale = tuple(draw(st.sampled_from([2.0, 3.0, 1.5, 2.6, 0.5])) for _ in x[2:])
        size = tuple(math.floor(side * factor) for side, factor in zip(x[2:], scale, strict=True))
    return _case(draw, pooling.Upsample(size, mode, align_corners, scale), x)


@st.composite
def batch_norms(draw, channels=CHANNELS):
    x = _images(draw, channels)[: draw(st.sampled_from([4, 4, 2]))]
    training = draw(st.booleans())
    # Two values always standardise to ±1, which leaves a gradient of nothing but rounding.
    assume(not training or math.prod(x) > 2 * x[1])
    affine = _optional(draw, x[1:2])
    running = _optional(draw, x[1:2]) if training else x[1:2]
    layer = normalization.BatchNorm(training, draw(st.sampled_from([1e-5, 1e-2])))
    images, weight, bias, mean, root = _case(draw, layer, x, affine, affine, *[running] * 2)[1]
    variance = None if root is None else np.float32(root**2 + 0.1).astype(float)
    return Case(layer, [images, weight, bias, mean, variance, draw(st.sampled_from([0.1, 0.5]))])


@st.composite
def layer_norms(draw, channels=CHANNELS):
    x = (draw(BATCHES), draw(channels.filter(lambda width: width != 2)))
    layer = normalization.LayerNorm(draw(st.sampled_from([1e-5, 1e-2])))
    return _case(draw, layer, x, _optional(draw, x[1:]), _optional(draw, x[1:]))


@st.composite
def response_norms(draw, channels=CHANNELS):
    layer = normalization.LocalResponseNorm(
        size=draw(st.integers(1, 6)),
        alpha=draw(st.sampled_from([1e-4, 0.5])),
        beta=draw(st.sampled_from([0.75, 0.4])),
        k=draw(st.sampled_from([1.0, 2.0])),
    )
    return _case(draw, layer, _images(draw, channels, side=5))


@st.composite
def activations(draw, channels=CHANNELS):
    function = draw(st.sampled_from(sorted(activation.RULES)))
    leak = (
        draw(st.sampled_from([0.01, 0.2, -0.5]))
        if activation.RULES[function].torch.parameter
        else 0.0
    )
    shape = (*_images(draw, channels, axes=2, side=5), 2)[
        : draw(st.sampled_from([4, 2, 3, 1, 0, 5]))
    ]
    return _case(draw, activation.Activation(function, leak), shape)


STRATEGIES = [
    convs,
    three_by_three_convs,
    transposed_convs,
    linears,
    max_pools,
    avg_pools,
    adaptive_pools,
    upsamples,
    batch_norms,
    layer_norms,
    response_norms,
    activations,
]


def as_images(x):
    return x.reshape(*x.shape[:2], *(1,) * (4 - x.ndim), *x.shape[2:])


def _pair(values, neutral):
    return (neutral,) * (2 - len(values)) + tuple(values)


def slide_of(layer):
    padding = [side if isinstance(side, tuple) else (side, side) for side in layer.padding]
    mode = getattr(layer, "padding_mode", "zeros")
    return plain.Slide(
        _pair(layer.stride, 1), _pair(padding, (0, 0)), _pair(layer.dilation, 1), mode
    )


def twin(operation, operands):
    """What the operation should give, and its gradients, in the operands' own shapes."""
    output, backward = _TWINS[type(operation)](operation, *operands)
    shapes = [None if operand is None else np.shape(operand) for operand in operands]
    x = shapes[0]
    if len(x) < output.ndim:
        own_shape = output.shape[:2] + output.shape[4 - (len(x) - 2) :]
    else:
        own_shape = output.shape

    def gradients(grad):
        found = backward(grad.reshape(output.shape))
        found = found if isinstance(found, tuple) else (found,)
        pairs = zip(found, shapes, strict=False)
        return [None if shape is None else np.reshape(grad, shape) for grad, shape in pairs]

    return Twin(output.reshape(own_shape), gradients)


def _conv(layer, x, weight, bias):
    x, weight, settings = as_images(x), as_images(weight), (slide_of(layer), layer.groups)
    output = plain.conv(x, weight, bias, *settings)
    return output, lambda grad: plain.conv_backward(grad, x, weight, *settings)


def _conv_transpose(layer, x, weight, bias):
    x, weight, settings = as_images(x), as_images(weight), (slide_of(layer), layer.groups)
    output = plain.conv_transpose(x, weight, bias, *settings, _pair(layer.output_padding, 0))
    return output, lambda grad: plain.conv_transpose_backward(grad, x, weight, *settings)


def _linear(layer, x, weight, bias):
    return plain.linear(x, weight, bias), lambda grad: plain.linear_backward(grad, x, weight)


def _on_images(name, settings):
    """The twin of a layer whose only operand is its images."""
    forward, backward = getattr(plain, name), getattr(plain, f"{name}_backward")

    def run(layer, x):
        arguments = (as_images(x), *settings(layer))
        return forward(*arguments), lambda grad: backward(grad, *arguments)

    return run


def _window(layer):
    return _pair(layer.kernel, 1), slide_of(layer), layer.ceil_mode


def _affine(channels, weight, bias):
    return (
        np.ones(channels) if weight is None else weight,
        np.zeros(channels) if bias is None else bias,
    )


def _batch_norm(layer, x, weight, bias, mean, variance, momentum):
    x, (weight, bias) = as_images(x), _affine(x.shape[1], weight, bias)
    settings = (None if layer.training else (mean, variance), layer.eps)
    output = plain.batch_norm(x, weight, bias, *settings)
    return output, lambda grad: plain.batch_norm_backward(grad, x, weight, *settings)


def _layer_norm(layer, x, weight, bias):
    weight, bias = _affine(x.shape[1], weight, bias)
    output = plain.layer_norm(x, weight, bias, layer.eps)
    return output, lambda grad: plain.layer_norm_backward(grad, x, weight, layer.eps)


def _activation(layer, x):
    return layer.forward(x), lambda grad: layer.gradient(0, grad, None, x)


_TWINS = {
    convolution.Conv: _conv,
    convolution.ConvTranspose: _conv_transpose,
    convolution.Linear: _linear,
    pooling.MaxPool: _on_images("max_pool", _window),
    pooling.AvgPool: _on_images(
        "avg_pool", lambda pool: (*_window(pool), pool.count_include_pad, pool.divisor)
    ),
    pooling.AdaptiveAvgPool: _on_images("adaptive_avg_pool", lambda pool: [_pair(pool.size, 1)]),
    pooling.AdaptiveMaxPool: _on_images("adaptive_max_pool", lambda pool: [_pair(pool.size, 1)]),
    pooling.Upsample: _on_images(
        "upsample",
        lambda up: (_pair(up.size, 1), up.mode, up.align_corners, up.scale and _pair(up.scale, 1)),
    ),
    normalization.BatchNorm: _batch_norm,
    normalization.LayerNorm: _layer_norm,
    normalization.LocalResponseNorm: _on_images(
        "local_response_norm", lambda norm: (norm.size, norm.alpha, norm.beta, norm.k)
    ),
    activation.Activation: _activation,
    Add: lambda _, a, b: (a + b, lambda grad: (grad, grad)),
    Reshape: lambda reshape, x: (x.reshape(reshape.sizes), lambda grad: grad),
}
