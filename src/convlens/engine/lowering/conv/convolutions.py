"""Lowers convolutions. A transposed one is the same three passes with their roles exchanged."""

from __future__ import annotations

import math
from itertools import product

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered
from convlens.engine.lowering.conv.depthwise import Depthwise
from convlens.engine.lowering.conv.direct import Direct
from convlens.engine.lowering.conv.narrow import SideBySide
from convlens.engine.lowering.conv.stacking import cuts
from convlens.engine.lowering.conv.winograd import Winograd
from convlens.engine.lowering.elementwise import activate, through_activation
from convlens.engine.lowering.layouts import channel_vector, maps_of, residual_of
from convlens.engine.lowering.norms import affine_gradients, batch_norm_affine
from convlens.engine.lowering.products import Epilogue
from convlens.graph.ops.convolution import Conv, Linear
from convlens.graph.windows import Window


def _algorithm(b: Builder, step: FusedNode, image: FeatureMaps, dense: FeatureMaps) -> Direct:
    """Chooses how to compute a convolution from `image` to `dense`."""
    layer, weight = step.operation, step.operands[1]
    if isinstance(layer, Linear):
        return Direct(b, image, dense, Window(1), Window(1), weight)
    rows, columns = (Window(1), *layer.windows(weight.shape))[-2:]
    mode = layer.padding_mode if isinstance(layer, Conv) else "zeros"
    geometry = (b, image, dense, rows, columns, weight, layer.groups, mode)
    ways = [Direct(*geometry), Depthwise(*geometry), SideBySide(*geometry)]
    ways += [Winograd(*geometry, axes=axes) for axes in product(cuts(rows), cuts(columns))]
    return min((way for way in ways if way.applies()), key=lambda way: way.cycles())


def lower_conv(b: Builder, step: FusedNode) -> Lowered:
    """Also a linear layer on the last axis of images, which is a 1 × 1 convolution."""
    source, weight, bias = step.operands
    x, like = maps_of(b, source), b.maps_for(step.shape, source.channels_last)
    algorithm = _algorithm(b, step, x, like)
    epilogue = Epilogue(channel_vector(b, bias, like.pitch))
    scale, shift, _ = batch_norm_affine(b, step.norm, like) if step.norm else (None, None, None)
    residual = residual_of(b, step)
    is_relu = step.activation is not None and step.activation.function == "relu"
    if algorithm.has_epilogue and (is_relu or not step.activation):
        y = algorithm.forward(
            x, Epilogue(epilogue.bias, scale, shift, residual, 0 if is_relu else -math.inf)
        )
    else:
        y = algorithm.forward(x, epilogue)
        if step.activation or step.norm:
            y = activate(b, step.activation, y, scale=scale, shift=shift, other=residual)

    def backward(grad: FeatureMaps) -> None:
        grad = through_activation(b, step.activation, grad, None, y)
        affine_gradients(b, grad, bias)
        if weight.needs_grad:
            algorithm.weight_gradient(b.rematerialized(x, math.prod(weight.shape[2:]) == 1), grad)
        if source.needs_grad:
            source.gradients.append(algorithm.input_gradient(grad))

    return y, backward


def lower_conv_transpose(b: Builder, step: FusedNode) -> Lowered:
    source, weight, bias = step.operands
    x = maps_of(b, source)
    algorithm = _algorithm(b, step, b.maps_for(step.shape), x)
    y = algorithm.input_gradient(x)
    if bias or step.activation:
        y = activate(b, step.activation, y, shift=channel_vector(b, bias, y.pitch))

    def backward(grad: FeatureMaps) -> None:
        grad = through_activation(b, step.activation, grad, None, y)
        affine_gradients(b, grad, bias)
        if weight.needs_grad:
            algorithm.weight_gradient(grad, x)
        if source.needs_grad:
            source.gradients.append(algorithm.forward(grad, Epilogue()))

    return y, backward
