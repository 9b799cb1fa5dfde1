"""Lowers batch norm, layer norm and local response norm, and the sums that biases need."""

from __future__ import annotations

from typing import Any

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered, Value, wants
from convlens.engine.lowering.elementwise import activate, through_activation
from convlens.engine.lowering.layouts import (
    Frame,
    channel_vector,
    cleared,
    maps_of,
    reframed,
    residual_of,
)
from convlens.engine.schedule.program import CHUNK_INDEX, Buffer, Call, Copies, Spacing
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import FLOAT32_TERMS
from convlens.kernels.layers import row_norms, statistics
from convlens.kernels.runtime.cpu import LINE, round_up

_DOUBLE = 2  # floats


def _moments(b: Builder, first: FeatureMaps, second: FeatureMaps | None) -> dict[str, Any]:
    """Sums over each part's pixels. Gives the fields through which a `Totals` kernel reads them."""
    totals = Buffer(round_up(2 * first.pitch * _DOUBLE, LINE))
    b.by_pixel(
        statistics.moments,
        first,
        3,
        a=first.buffer,
        b=second and second.buffer,
        is_square=first is second,
        totals=totals.own,
        adds=CHUNK_INDEX,
    )
    return {"totals": totals, "copies": Copies(totals), "copy_stride": Spacing(totals, _DOUBLE)}


def _per_channel(b: Builder, kernel: Kernel, maps: FeatureMaps, **fields: Any) -> Call:
    sizes = {"pixels": b.batch * maps.pixels, "channels": maps.channels, "pitch": maps.pitch}
    return Call(kernel, maps.pitch, 10 * maps.pitch, fields | sizes)


def _new_gradients(b: Builder, **values: Value | None) -> dict[str, Buffer]:
    return {name: b.new_gradient(v) for name, v in values.items() if v is not None and wants(v)}


def affine_gradients(
    b: Builder,
    grad: FeatureMaps,
    bias: Value | None,
    weight: Value | None = None,
    x: FeatureMaps | None = None,
) -> None:
    """The gradients of a bias and a weight with one value a channel, in y = x · weight + bias."""
    targets = _new_gradients(b, bias=bias, weight=weight)
    if grad.is_centred and list(targets) == ["bias"]:
        b.after([[cleared(b, targets["bias"])]])
    elif targets:
        sums = _moments(b, grad, x)
        b.after([[_per_channel(b, statistics.channel_gradients, grad, **sums, **targets)]])


def batch_norm_affine(b: Builder, step: FusedNode, x: FeatureMaps) -> tuple[Buffer, Buffer, Buffer]:
    """The scale and shift that a batch norm amounts to, and the statistics that they come from."""
    training = step.operation.training
    scale, shift, norm = Buffer(x.pitch), Buffer(x.pitch), Buffer(2 * x.pitch * _DOUBLE)
    names = ("weight", "bias", "running_mean", "running_variance", "momentum")
    fields = {name: v and v.plain for name, v in zip(names, step.operands[1:], strict=True)}
    fields |= {"scale": scale, "shift": shift, "norm": norm, "eps": step.operation.eps}
    fields |= {"training": True, **_moments(b, x, x)} if training else {}
    call = _per_channel(b, statistics.batch_norm_affine, x, **fields)
    if training:
        b.alone(call)
    else:
        b.before([[call]])
    return scale, shift, norm


def lower_batch_norm(b: Builder, step: FusedNode) -> Lowered:
    source, weight, bias, *_ = step.operands
    training = step.operation.training
    x = maps_of(b, source)
    scale, shift, norm = batch_norm_affine(b, step, x)
    shared = {"training": training, "norm": norm, "scale": scale}
    residual = residual_of(b, step)
    y = activate(b, step.activation, x, scale=scale, shift=shift, other=residual)
    if not residual:
        b.recomputations[y.buffer] = lambda: activate(
            b, step.activation, x, scale=scale, shift=shift
        )

    def backward(grad: FeatureMaps) -> None:
        before = None if residual else x
        grad = through_activation(b, step.activation, grad, before, y, scale=scale, shift=shift)
        if step.residual is not None and step.residual.needs_grad:
            step.residual.gradients.append(grad)
        fields = _new_gradients(b, weight=weight, bias=bias)
        through_statistics = training and source.needs_grad
        if fields or through_statistics:
            fields |= {"shift": Buffer(x.pitch), "x_scale": Buffer(x.pitch)}
            sums = _moments(b, grad, x)
            call = _per_channel(b, statistics.channel_gradients, x, **sums, **shared, **fields)
            if not through_statistics:
                b.after([[call]])
        if through_statistics:
            b.alone(call)
            terms = {"shift": fields["shift"], "other": x.buffer, "other_scale": fields["x_scale"]}
            dx = activate(b, None, grad, scale=scale, **terms)
            source.gradients.append(dx._replace(is_centred=True))
        elif source.needs_grad:
            source.gradients.append(activate(b, None, grad, scale=scale))

    return y, backward


def lower_layer_norm(b: Builder, step: FusedNode) -> Lowered:
    source, weight, bias = step.operands
    x = maps_of(b, source)
    y = b.like(x)
    shared = {"x": x.buffer, "weight": channel_vector(b, weight, x.pitch), "channels": x.channels}
    shared |= {"is_long": x.pitch > FLOAT32_TERMS * x.lanes}
    shared |= {"norms": Buffer(2 * b.batch * x.pixels, by_image=True)}
    epilogue = {"bias": channel_vector(b, bias, x.pitch), "eps": step.operation.eps, "y": y.buffer}
    b.by_pixel(row_norms.layer_norm, x, 8, **epilogue, **shared)

    def backward(grad: FeatureMaps) -> None:
        sums, dx = Buffer(2 * x.pitch), b.like(x)
        fields = {"grad": grad.buffer, "sums": sums.own, "adds": CHUNK_INDEX}
        if source.needs_grad:
            fields |= {"y": dx.buffer}
            source.gradients.append(dx)
        b.by_pixel(row_norms.layer_norm_back, x, 10, **fields, **shared)
        for name, target in _new_gradients(b, weight=weight, bias=bias).items():
            total = Frame(sums + x.pitch * (name == "bias"), 1, x.channels)
            b.after([[reframed(b, total, Frame(target, 1, x.channels))]])

    return y, backward


def lower_local_response_norm(b: Builder, step: FusedNode) -> Lowered:
    (source,), norm = step.operands, step.operation
    x = maps_of(b, source)
    y = b.like(x)
    shared = {"x": x.buffer, "channels": x.channels, "size": norm.size, "k": norm.k}
    shared |= {"rate": norm.alpha / norm.size, "beta": norm.beta}
    if step.needs_grad:
        shared |= {"factors": b.like(x).buffer, "ratios": b.like(x).buffer}
    b.by_pixel(row_norms.local_response, x, 50, y=y.buffer, **shared)

    def backward(grad: FeatureMaps) -> None:
        dx = b.like(x)
        b.by_pixel(row_norms.local_response_back, x, 20, y=dx.buffer, grad=grad.buffer, **shared)
        source.gradients.append(dx)

    return y, backward
