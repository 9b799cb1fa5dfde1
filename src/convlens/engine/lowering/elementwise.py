"""Lowers activations, sums and dropout."""

from __future__ import annotations

from typing import Any

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered, Value, wants
from convlens.engine.lowering.layouts import maps_of
from convlens.graph.ops.activation import Activation
from convlens.kernels.layers import activations, pointwise


def activate(
    b: Builder, activation: Activation | None, x: FeatureMaps, **terms: Any
) -> FeatureMaps:
    """activation(x · scale + shift + other · other_scale), with whichever terms are given."""
    y = b.like(x)
    function = (
        activations.ACTIVATIONS[activation.function][0] if activation else activations.identity
    )
    parameter = activation.parameter if activation else 0
    terms |= {"x": x.buffer, "y": y.buffer, "function": function, "parameter": parameter}
    b.by_pixel(pointwise.activate, y, _cycles(activation), **terms)
    return y


def through_activation(
    b: Builder,
    activation: Activation | None,
    grad: FeatureMaps,
    x: FeatureMaps | None,
    y: FeatureMaps,
    **affine: Any,
) -> FeatureMaps:
    """The gradient before an activation that made y from x, or from x · scale + shift."""
    if activation is None:
        return grad
    # ReLU's slope comes from either side, and a batch norm's backward pass reads x anyway.
    reads_x = activation.function == "relu" and bool(affine)
    if x is None or (activation.function in activations.SLOPE_FROM_OUTPUT and not reads_x):
        x, affine = y, {}
    before = b.like(grad)
    b.by_pixel(
        pointwise.activate_back,
        before,
        _cycles(activation),
        function=activations.ACTIVATIONS[activation.function][1],
        parameter=activation.parameter,
        x=x.buffer,
        other=grad.buffer,
        y=before.buffer,
        **affine,
    )
    return before


def total_gradient(b: Builder, value: Value) -> FeatureMaps:
    total, *others = value.gradients
    for other in others:
        total = activate(b, None, total, other=other.buffer)
    return total


def lower_activation(b: Builder, step: FusedNode) -> Lowered:
    (source,) = step.operands
    x = maps_of(b, source)
    y = activate(b, step.operation, x)
    return y, lambda grad: source.gradients.append(
        through_activation(b, step.operation, grad, x, y)
    )


def lower_add(b: Builder, step: FusedNode) -> Lowered:
    first, second = (maps_of(b, source) for source in step.operands)
    y = activate(b, step.activation, first, other=second.buffer)

    def backward(grad: FeatureMaps) -> None:
        grad = through_activation(b, step.activation, grad, None, y)
        for source in filter(wants, step.operands):
            source.gradients.append(grad)

    return y, backward


def lower_dropout(b: Builder, step: FusedNode) -> Lowered:
    (source, seed), dropout = step.operands, step.operation
    x = maps_of(b, source)
    if not dropout.training:
        return x, source.gradients.append

    def drop(x: FeatureMaps) -> FeatureMaps:
        y = b.like(x)
        b.by_pixel(
            pointwise.drop,
            y,
            8,
            x=x.buffer,
            y=y.buffer,
            seed=seed.plain,
            probability=dropout.p,
            scale=1 / (1 - dropout.p) if dropout.p < 1 else 0,
            sharing=x.pixels if dropout.whole_channels or dropout.whole_images else 1,
            all_channels=dropout.whole_images,
        )
        return y

    return drop(x), lambda grad: source.gradients.append(drop(grad))


def _cycles(activation: Activation | None) -> float:
    return 3 if activation is None or "relu" in activation.function else 20
