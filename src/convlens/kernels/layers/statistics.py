"""Sums over pixels for each channel, and what batch norm makes of them."""

import math
from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Doubles,
    Fixed,
    Floats,
    Vec,
    given,
    helper,
    load,
    splat,
    stack_floats,
    store,
)

_SAMPLES = 16
_BLOCK = 256  # pixels summed in float32 before the sum moves to float64


class Moments(NamedTuple):
    """totals[0, c] = Σ a[pixel, c], and totals[1, c] = Σ a[pixel, c] · b[pixel, c].

    `b` may be None, and it may be `a` itself.
    """

    lanes: Fixed
    a: Floats
    b: Floats
    is_square: int
    pitch: int
    totals: Doubles
    adds: int  # whether the totals already hold a sum


@helper
def _rough_mean(m: Moments, values: Floats, count: int) -> Vec:
    total, samples = splat(0, m.lanes), min(count, _SAMPLES)
    step = count // samples * m.pitch
    for sample in range(samples):
        total += load(values + sample * step, m.lanes)
    return total * (1 / samples)


@Kernel
def moments(m: Moments, start: int, stop: int) -> None:
    """The items are pixels."""
    if not m.adds:
        for c in range(2 * m.pitch):
            m.totals[c] = 0
    zero, scratch = splat(0, m.lanes), stack_floats(m.lanes, 3)
    block = _BLOCK if m.pitch <= 4 * m.lanes else _BLOCK // 4
    while start < stop:
        count = min(block, stop - start)
        for c in range(0, m.pitch, m.lanes):
            a = m.a + start * m.pitch + c
            b = m.b + start * m.pitch + c if given(m.b) else a
            # Sums are taken around b's rough mean, or a large mean would swamp the variance.
            pivot = _rough_mean(m, b, count) if given(m.b) else zero
            own_pivot = pivot if m.is_square else zero
            sum_a = sum_ab = next_a = next_ab = zero
            for pixel in range(count):
                value = load(a + pixel * m.pitch, m.lanes) - own_pivot
                centred = load(b + pixel * m.pitch, m.lanes) - pivot
                # Two sets of sums take turns, so that no addition waits for the one before.
                sum_a, next_a = next_a, sum_a + value
                sum_ab, next_ab = next_ab, sum_ab + value * centred
            store(scratch, sum_a + next_a)
            store(scratch + m.lanes, sum_ab + next_ab)
            store(scratch + 2 * m.lanes, pivot)
            for i in range(m.lanes):
                rest, centre = 1.0 * scratch[i], 1.0 * scratch[2 * m.lanes + i]
                total = rest + m.is_square * count * centre
                m.totals[c + i] += total
                m.totals[m.pitch + c + i] += (
                    scratch[m.lanes + i] + (total + m.is_square * rest) * centre
                )
        start += count


class Totals(NamedTuple):
    """Batch norm's numbers for each channel. The items are the channels, up to the pitch."""

    totals: Doubles  # each part's `moments`; None where the running statistics are used
    copies: int
    copy_stride: int
    pixels: int  # in the batch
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
                mean = _total(t, c) / t.pixels
                variance = _total(t, t.pitch + c) / t.pixels - mean * mean
                variance = 0.0 if variance < 0 else variance
                if given(t.running_mean):
                    rate, unbiased = t.momentum[0], variance * t.pixels / (t.pixels - 1)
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
                x_scale = -t.scale[c] * inverse * d_weight / t.pixels
                t.x_scale[c], t.shift[c] = x_scale, -t.scale[c] * d_bias / t.pixels - mean * x_scale
        if c < t.channels and given(t.weight):
            t.weight[c] = d_weight
        if c < t.channels and given(t.bias):
            t.bias[c] = d_bias
