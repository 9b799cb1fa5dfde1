"""Lowers products: of equal shapes, or with one factor for each channel of each or all images."""

from __future__ import annotations

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered
from convlens.engine.lowering.elementwise import activate
from convlens.engine.lowering.layouts import channel_vector, maps_of
from convlens.engine.lowering.norms import affine_gradients
from convlens.engine.lowering.pools import sum_pixels
from convlens.kernels.layers.pointwise import Multiply, multiply


def lower_multiply(b: Builder, node: FusedNode) -> Lowered:
    source, factor = node.operands[:: 1 if node.operands[0].shape == node.shape else -1]
    x = maps_of(b, source)
    is_weight = len(factor.shape) != len(node.shape) or factor.shape[0] != b.batch
    scale = channel_vector(b, factor, x.channel_stride) if is_weight else None

    def scaled(maps: FeatureMaps) -> FeatureMaps:
        return activate(b, None, maps, scale) if scale else _times(b, maps, maps_of(b, factor))

    def backward(grad: FeatureMaps) -> None:
        if is_weight:
            affine_gradients(b, grad, None, factor, x)
        elif factor.needs_grad:
            total = _times(b, grad, x) if factor.shape == node.shape else sum_pixels(b, grad, x, 1)
            factor.gradients.append(total)
        if source.needs_grad:
            source.gradients.append(scaled(grad))

    return scaled(x), backward


def _times(b: Builder, x: FeatureMaps, factors: FeatureMaps) -> FeatureMaps:
    y, repeats = b.like(x), x.pixels // factors.pixels
    arguments = Multiply(y.lanes, x.buffer, factors.buffer, y.buffer, y.channel_stride, repeats)
    call = b.add_by_pixel(multiply, arguments, y, 3)
    call.halo_buffer = factors.buffer if repeats > 1 else None
    return y
