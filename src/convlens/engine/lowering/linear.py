"""Lowers the linear layer. Its input may be feature maps whose flattening was fused away."""

from __future__ import annotations

import math

import numpy as np

from convlens.engine.lowering import products
from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered
from convlens.engine.lowering.conv.convolutions import lower_conv
from convlens.engine.lowering.elementwise import through_activation
from convlens.engine.lowering.layouts import Frame, Matrices, maps_of, reframed, transposed
from convlens.engine.lowering.norms import affine_gradients
from convlens.engine.lowering.products import Epilogue, Operands
from convlens.engine.schedule.program import Buffer, Call
from convlens.kernels.layers import dots


def lower_linear(b: Builder, step: FusedNode) -> Lowered:
    source, weight, bias = step.operands
    if len(step.shape) > 2:
        return lower_conv(b, step)
    x, y = maps_of(b, source), b.maps_for(step.shape)
    # The weights as (outputs, x.stride): in the order of x's memory.
    size = y.channels * x.stride
    weights = weight.plain if x.is_plain else Buffer(size)
    if not x.is_plain:
        call = _reordered(b, x, y.channels, weight.plain, weights, True)
        b.pack(weight, ("rows", x.channels, x.pixels), weights, [[call]])
    _forward(b, x, weights, bias and bias.plain, y, 0 if step.activation else -math.inf)

    def multiplied(
        grad: FeatureMaps, rows: FeatureMaps, weights: Buffer, own: bool = False
    ) -> Operands:
        flat = rows._replace(height=1, width=1, pitch=rows.stride)
        place = weights.own if own else weights
        return Operands(grad, np.zeros(1, int), np.arange(y.channels), flat, place, x.stride)

    def backward(grad: FeatureMaps) -> None:
        grad = through_activation(b, step.activation, grad, None, y)
        affine_gradients(b, grad, bias)
        strips = products.plain_strips(b, x.stride, y.channels)
        if weight.needs_grad:
            gradient, by_part = b.new_gradient(weight), products.sums_by_part(b, size, b.batch)
            sums = gradient if x.is_plain and not by_part else Buffer(size)
            products.weight_gradient(b, multiplied(grad, x, sums, by_part), strips)
            if sums is not gradient:
                b.after([[_reordered(b, x, y.channels, gradient, sums, False)]], size)
        if source.needs_grad:
            dx = b.like(x)
            products.convolve(b, multiplied(grad, dx, weights), strips, Epilogue())
            source.gradients.append(dx)

    return y, backward


def _forward(
    b: Builder, x: FeatureMaps, weights: Buffer, bias: Buffer | None, y: FeatureMaps, floor: float
) -> None:
    by_output = products.splits_weights(b, y.channels * x.stride, b.batch) and y.channels > b.batch
    lanes = min(b.unit.lanes, x.stride & -x.stride)
    fields = {
        "height": 1 if b.batch == 1 else 2 if b.unit.registers < 32 else 4,
        "lanes": lanes,
        "x": x.buffer,
        "depth": x.stride,
        "weights": weights,
        "outputs": y.channels,
        "bias": bias,
        "floor": floor,
        "y": y.buffer,
        "y_stride": y.pitch,
        "all_rows": b.batch if by_output else 0,
    }
    cycles = (b.batch + 4) * y.channels * (x.stride / lanes + 4) / 2
    if by_output:
        b.alone(Call(dots.dots, -(-y.pitch // dots.OUTPUTS_AT_ONCE), cycles, fields))
    else:
        b.by_image(Call(dots.dots, b.batch, cycles, fields, grain=64))


def _reordered(
    b: Builder, x: FeatureMaps, outputs: int, plain: Buffer, ordered: Buffer, from_plain: bool
) -> Call:
    """Copies weights from PyTorch's order to that of x's memory, or back."""
    direction, features = 1 if from_plain else -1, x.channels * x.pixels
    if 1 in (x.pixels, x.pitch):
        source, target = (Frame(plain, outputs, features), Frame(ordered, outputs, x.stride))[
            ::direction
        ]
        return reframed(b, source, target)
    first, second = (
        Matrices(plain, np.arange(x.channels) * x.pixels, features),
        Matrices(ordered, np.arange(x.pixels) * x.pitch, x.stride),
    )[::direction]
    return transposed(b, first, second, outputs, x.pitch if from_plain else 0)
