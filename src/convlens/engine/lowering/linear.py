"""Lowers the linear layer. Its input may be feature maps whose flattening was fused away."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convlens.engine.lowering import layouts, products
from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered
from convlens.engine.lowering.conv.convolutions import lower_conv
from convlens.engine.lowering.elementwise import activation_backward
from convlens.engine.lowering.layouts import Region, maps_of
from convlens.engine.lowering.norms import affine_gradients
from convlens.engine.lowering.products import Epilogue, Operands
from convlens.engine.schedule.program import Buffer, Call, Place
from convlens.kernels.layers.linear import OUTPUTS_AT_ONCE, Linear, linear


def lower_linear(b: Builder, node: FusedNode) -> Lowered:
    source, weight, bias = node.operands
    if len(node.shape) > 2:
        return lower_conv(b, node)
    x, y = maps_of(b, source), b.maps_for(node.shape)
    # The weights as (outputs, x.image_stride): in the order of x's memory.
    size = y.channels * x.image_stride
    weights = weight.array if x.is_nchw else Buffer(size)
    if not x.is_nchw:
        call = _reordered(b, x, y.channels, weight.array, weights, True)
        b.pack(weight, ("rows", x.channels, x.pixels), weights, [[call]])
    _forward(b, x, weights, bias and bias.array, y, node.activation is not None)

    def operands(grad: FeatureMaps, rows: FeatureMaps, place: Buffer | Place) -> Operands:
        """Both gradients are products in which `grad` is the input and `rows` the output."""
        flat = rows._replace(height=1, width=1, channel_stride=rows.image_stride)
        return Operands(grad, np.zeros(1, int), np.arange(y.channels), flat, place, x.image_stride)

    def backward(grad: FeatureMaps) -> None:
        grad = activation_backward(b, node.activation, grad, None, y)
        affine_gradients(b, grad, bias)
        strips = products.unpacked_strips(b, x.image_stride, y.channels)
        if weight.needs_grad:
            gradient, by_part = b.new_gradient(weight), products.sums_by_part(b, size, b.batch)
            sums = gradient if x.is_nchw and not by_part else Buffer(size)
            place = sums.private if by_part else sums
            products.weight_gradient(b, operands(grad, x, place), strips)
            if sums is not gradient:
                b.add_late([[_reordered(b, x, y.channels, gradient, sums, False)]], size)
        if source.needs_grad:
            dx = b.like(x)
            products.convolve(b, operands(grad, dx, weights), strips, Epilogue())
            source.gradients.append(dx)

    return y, backward


def _forward(
    b: Builder, x: FeatureMaps, weights: Buffer, bias: Buffer | None, y: FeatureMaps, relu: bool
) -> None:
    depth = x.image_stride
    by_output = products.splits_weights(b, y.channels * depth, b.batch) and y.channels > b.batch
    lanes = min(b.unit.lanes, depth & -depth)
    arguments = Linear(
        height=1 if b.batch == 1 else 2 if b.unit.registers < 32 else 4,
        lanes=lanes,
        x=x.buffer,
        depth=depth,
        weights=weights,
        outputs=y.channels,
        bias=bias,
        output_min=0 if relu else -math.inf,
        y=y.buffer,
        y_stride=y.channel_stride,
        total_rows=b.batch if by_output else 0,
    )
    cycles = (b.batch + 4) * y.channels * (depth / lanes + 4) / 2
    if by_output:
        b.add_alone(Call(linear, arguments, -(-y.channel_stride // OUTPUTS_AT_ONCE), cycles))
    else:
        b.add_by_image(Call(linear, arguments, b.batch, cycles, min_chunk=64))


def _reordered(
    b: Builder, x: FeatureMaps, outputs: int, array: Buffer, packed: Buffer, is_packing: bool
) -> Call[Any]:
    """Copies weights from PyTorch's order to that of x's memory, or back."""
    direction, features = 1 if is_packing else -1, x.channels * x.pixels
    if 1 in (x.pixels, x.channel_stride):
        regions = Region(array, outputs, features), Region(packed, outputs, x.image_stride)
        source, target = regions[::direction]
        return layouts.copy_call(b, source, target)
    both = layouts.nchw_matrices(array, x, features), layouts.nhwc_matrices(packed, x, x.pixels)
    first, second = both[::direction]
    return layouts.transpose_call(b, first, second, outputs, x.channel_stride if is_packing else 0)
