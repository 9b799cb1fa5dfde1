"""Sums over pixels for each channel, and what batch norm makes of them."""

import math
from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Doubles,
    Fixed,
    Floats,
    given,
    helper,
    lane,
    load,
    splat,
)

_BLOCK = 512  # pixels summed in float32 before the sum moves to float64


class Moments(NamedTuple):
    """totals[0, c] = Σ a[pixel, c], and totals[1, c] = Σ a[pixel, c] · b[pixel, c]."""

    lanes: Fixed
    a: Floats
    b: Floats  # may be None
    pitch: int
    totals: Doubles
    adds: int  # whether the totals already hold a sum


@Kernel
def moments(m: Moments, start: int, stop: int) -> None:
    """The items are pixels."""
    if not m.adds:
        for c in range(2 * m.pitch):
            m.totals[c] = 0
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for c in range(0, m.pitch, m.lanes):
            a = m.a + first * m.pitch + c
            b = m.b + first * m.pitch + c if given(m.b) else a
            # Sums are taken around the first pixel, or a large mean would swamp the variance.
            a0, b0 = load(a, m.lanes), load(b, m.lanes)
            sum_a = sum_b = sum_ab = next_a = next_b = next_ab = splat(0, m.lanes)
            for pixel in range(1, count):
                da, db = (
                    load(a + pixel * m.pitch, m.lanes) - a0,
                    load(b + pixel * m.pitch, m.lanes) - b0,
                )
                # Two sets of sums take turns, so that no addition waits for the one before.
                sum_a, next_a = next_a, sum_a + da
                sum_b, next_b = next_b, sum_b + db
                sum_ab, next_ab = next_ab, sum_ab + da * db
            sum_a, sum_b, sum_ab = sum_a + next_a, sum_b + next_b, sum_ab + next_ab
            for i in range(m.lanes):
                total = lane(sum_a, i) + count * lane(a0, i)
                m.totals[c + i] += total
                around_first = lane(sum_ab, i) + 1.0 * lane(a0, i) * lane(sum_b, i)
                m.totals[m.pitch + c + i] += around_first + total * lane(b0, i)


class Totals(NamedTuple):
    """Batch norm's numbers for each channel. The items are the channels, up to the pitch."""

    totals: Doubles  # each part's `moments`; None where the running statistics are used
    copies: int
    copy_stride: int
    count: int  # pixels in the batch
    channels: int
    pitch: int
    training: int
    eps: float
    weight: Floats  # these may be None
    bias: Floats
    running_mean: Floats
    running_variance: Floats
    momentum: Doubles
    norm: Doubles  # (2, pitch): the mean and 1 / deviation that the forward pass used
    scale: Floats
    shift: Floats
    x_scale: Floats


@helper
def _total(t: Totals, at: int) -> float:
    total = 0.0
    for copy in range(t.copies):
        total += t.totals[copy * t.copy_stride + at]
    return total


@Kernel
def batch_norm_affine(t: Totals, start: int, stop: int) -> None:
    """Finds `scale` and `shift`, so that y = x · scale + shift, and updates the statistics."""
    for c in range(start, stop):
        mean = inverse = scale = shift = 0.0
        if c < t.channels:
            if t.training:
                mean = _total(t, c) / t.count
                variance = _total(t, t.pitch + c) / t.count - mean * mean
                variance = 0.0 if variance < 0 else variance
                if given(t.running_mean):
                    rate, unbiased = t.momentum[0], variance * t.count / (t.count - 1)
                    t.running_mean[c] = (1 - rate) * t.running_mean[c] + rate * mean
                    t.running_variance[c] = (1 - rate) * t.running_variance[c] + rate * unbiased
            else:
                mean, variance = t.running_mean[c], t.running_variance[c]
            inverse = 1 / math.sqrt(variance + t.eps)
            scale = inverse * t.weight[c] if given(t.weight) else inverse
            shift = (t.bias[c] if given(t.bias) else 0.0) - mean * scale
        t.norm[c], t.norm[t.pitch + c], t.scale[c], t.shift[c] = mean, inverse, scale, shift


@Kernel
def channel_gradients(t: Totals, start: int, stop: int) -> None:
    """From the moments of (gradient, x): the gradients of `weight` and `bias`, and, in training,
    `x_scale` and `shift`, so that dx = gradient · scale + x · x_scale + shift."""
    for c in range(start, stop):
        d_bias, d_weight = _total(t, c), _total(t, t.pitch + c)
        if given(t.norm):
            mean, inverse = t.norm[c], t.norm[t.pitch + c]
            d_weight = (d_weight - mean * d_bias) * inverse
            if t.training:
                x_scale = -t.scale[c] * inverse * d_weight / t.count
                t.x_scale[c], t.shift[c] = x_scale, -t.scale[c] * d_bias / t.count - mean * x_scale
        if c < t.channels and given(t.weight):
            t.weight[c] = d_weight
        if c < t.channels and given(t.bias):
            t.bias[c] = d_bias
