"""Lowers convolutions. A transposed one is the same three passes with their roles exchanged."""

from __future__ import annotations

import math

from convlens.engine.builder import Builder, Lowered, Maps, Step, Value
from convlens.engine.direct import Direct
from convlens.engine.elementwise import activate, through_activation
from convlens.engine.layouts import channel_vector, maps_of
from convlens.engine.norms import affine_gradients
from convlens.graph.convolution import Conv, ConvTranspose
from convlens.graph.windows import Window


def _algorithm(
    b: Builder, layer: Conv | ConvTranspose, image: Maps, dense: Maps, weight: Value
) -> Direct:
    """Chooses how to compute a convolution from `image` to `dense`."""
    assert weight.plain is not None
    rows, columns = (Window(1), *layer.windows(weight.shape))[-2:]
    mode = layer.padding_mode if isinstance(layer, Conv) else "zeros"
    return Direct(b, image, dense, rows, columns, weight.plain, layer.groups, mode)


def lower_conv(b: Builder, step: Step) -> Lowered:
    source, weight, bias = step.operands
    x, like = maps_of(b, source), b.maps_for(step.shape)
    algorithm = _algorithm(b, step.operation, x, like, weight)
    floor = 0 if step.activation else -math.inf
    y = algorithm.forward(x, channel_vector(b, bias, like.pitch), floor)

    def backward(grad: Maps) -> None:
        grad = through_activation(b, step.activation, grad, None, y)
        affine_gradients(b, grad, bias)
        if weight.needs_grad:
            algorithm.weight_gradient(x, grad, b.new_gradient(weight))
        if source.needs_grad:
            source.gradients.append(algorithm.input_gradient(grad))

    return y, backward


def lower_conv_transpose(b: Builder, step: Step) -> Lowered:
    source, weight, bias = step.operands
    x = maps_of(b, source)
    algorithm = _algorithm(b, step.operation, b.maps_for(step.shape), x, weight)
    y = algorithm.input_gradient(x)
    if bias or step.activation:
        y = activate(b, step.activation, y, shift=channel_vector(b, bias, y.pitch))

    def backward(grad: Maps) -> None:
        grad = through_activation(b, step.activation, grad, None, y)
        affine_gradients(b, grad, bias)
        if weight.needs_grad:
            algorithm.weight_gradient(grad, x, b.new_gradient(weight))
        if source.needs_grad:
            source.gradients.append(algorithm.forward(grad, None, -math.inf))

    return y, backward
