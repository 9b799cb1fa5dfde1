"""Lowers products: of equal shapes, or with one factor for each channel of each or all images."""

from __future__ import annotations

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered
from convlens.engine.lowering.elementwise import activate
from convlens.engine.lowering.layouts import channel_vector, maps_of
from convlens.engine.lowering.norms import affine_gradients
from convlens.engine.lowering.pools import sum_pixels
from convlens.kernels.layers import pointwise


def lower_multiply(b: Builder, step: FusedNode) -> Lowered:
    source, factor = step.operands[:: 1 if step.operands[0].shape == step.shape else -1]
    x = maps_of(b, source)
    is_weight = len(factor.shape) != len(step.shape) or factor.shape[0] != b.batch
    scale = channel_vector(b, factor, x.pitch) if is_weight else None

    def scaled(maps: FeatureMaps) -> FeatureMaps:
        return (
            activate(b, None, maps, scale=scale) if scale else _times(b, maps, maps_of(b, factor))
        )

    def backward(grad: FeatureMaps) -> None:
        if is_weight:
            affine_gradients(b, grad, None, factor, x)
        elif factor.needs_grad:
            is_shared = factor.shape != step.shape
            factor.gradients.append(sum_pixels(b, grad, x, 1) if is_shared else _times(b, grad, x))
        if source.needs_grad:
            source.gradients.append(scaled(grad))

    return scaled(x), backward


def _times(b: Builder, x: FeatureMaps, factors: FeatureMaps) -> FeatureMaps:
    y, sharing = b.like(x), x.pixels // factors.pixels
    fields = {"x": x.buffer, "factors": factors.buffer, "y": y.buffer, "sharing": sharing}
    b.by_pixel(pointwise.multiply, y, 3, around=factors.buffer if sharing > 1 else None, **fields)
    return y
