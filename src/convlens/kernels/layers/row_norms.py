"""Norms across the channels of each pixel: layer norm and local response norm."""

import math
from typing import Any, NamedTuple

from convlens.kernels import language as kl
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import FLOAT32_TERMS, Fixed, Floats, Vec, helper
from convlens.kernels.layers.activations import exp, log


class LayerNorm(NamedTuple):
    """y = (x - mean) / deviation · weight + bias, over each pixel's channels."""

    lanes: Fixed
    is_long: Fixed  # a row has more than FLOAT32_TERMS vectors
    channels: int
    channel_stride: int
    x: Floats
    weight: Floats | None
    statistics: Floats  # (pixels, 2): the mean and 1 / deviation
    bias: Floats | None
    eps: float
    y: Floats


class LayerNormBackward(NamedTuple):
    lanes: Fixed
    channels: int
    channel_stride: int
    x: Floats
    weight: Floats | None
    statistics: Floats
    grad: Floats
    sums: Floats  # (2, channel_stride): the gradients of the weight and the bias
    accumulate: int  # whether it adds to `sums`, or overwrites them
    dx: Floats | None


@helper
def _centred(n: LayerNorm | LayerNormBackward, x: Floats, c: int, mean: float) -> Vec:
    centred = kl.load(x + c, n.lanes) - mean
    if c + n.lanes > n.channels:
        centred = kl.where(kl.lane_numbers(n.lanes) < n.channels - c, centred, 0)
    return centred


@helper
def _times_weight(n: LayerNorm | LayerNormBackward, value: Vec, c: int) -> Vec:
    return value * kl.load(n.weight + c, n.lanes) if kl.given(n.weight) else value


@helper
def _mean_of_power(n: LayerNorm, x: Floats, centre: float, is_square: bool) -> float:
    total, first = 0.0, 0
    while True:
        # Two accumulators alternate, so that no addition waits for the one before.
        even = odd = kl.splat(0, n.lanes)
        limit = first + FLOAT32_TERMS * n.lanes
        end = min(limit, n.channel_stride) if n.is_long else n.channel_stride
        for c in range(first, end, n.lanes):
            centred = _centred(n, x, c, centre)
            even, odd = odd, even + (centred * centred if is_square else centred)
        total, first = total + kl.lane_sum(even + odd), end
        if end == n.channel_stride:
            return total * (1 / n.channels)


@Kernel
def layer_norm(n: LayerNorm, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        x, y = n.x + pixel * n.channel_stride, n.y + pixel * n.channel_stride
        # Sums are taken around one of the values, or a large mean would swamp the differences.
        mean = x[0] + _mean_of_power(n, x, x[0], False)
        rstd = 1 / math.sqrt(_mean_of_power(n, x, mean, True) + n.eps)
        n.statistics[2 * pixel], n.statistics[2 * pixel + 1] = mean, rstd
        for c in range(0, n.channel_stride, n.lanes):
            value = _times_weight(n, _centred(n, x, c, mean) * rstd, c)
            kl.store(y + c, value + kl.load(n.bias + c, n.lanes) if kl.given(n.bias) else value)


@Kernel
def layer_norm_backward(n: LayerNormBackward, start: int, stop: int) -> None:
    for c in range(0, 0 if n.accumulate else 2 * n.channel_stride, n.lanes):
        kl.store(n.sums + c, kl.splat(0, n.lanes))
    for pixel in range(start, stop):
        x, grads = n.x + pixel * n.channel_stride, n.grad + pixel * n.channel_stride
        mean, rstd = n.statistics[2 * pixel], n.statistics[2 * pixel + 1]
        by_mean = by_variance = 0.0
        for first in range(0, n.channel_stride, FLOAT32_TERMS * n.lanes):
            total = dot = kl.splat(0, n.lanes)
            for c in range(first, min(first + FLOAT32_TERMS * n.lanes, n.channel_stride), n.lanes):
                grad, x_hat = _centred(n, grads, c, 0), _centred(n, x, c, mean) * rstd
                d_weight, d_bias = n.sums + c, n.sums + n.channel_stride + c
                kl.store(d_weight, kl.load(d_weight, n.lanes) + grad * x_hat)
                kl.store(d_bias, kl.load(d_bias, n.lanes) + grad)
                grad = _times_weight(n, grad, c)
                total, dot = total + grad, dot + grad * x_hat
            by_mean, by_variance = by_mean + kl.lane_sum(total), by_variance + kl.lane_sum(dot)
        by_mean, by_variance = by_mean / n.channels, by_variance * rstd / n.channels
        for c in range(0, n.channel_stride if kl.given(n.dx) else 0, n.lanes):
            grad = _times_weight(n, kl.load(grads + c, n.lanes), c)
            rest = grad - by_mean - _centred(n, x, c, mean) * by_variance
            kl.store(kl.unwrap(n.dx) + pixel * n.channel_stride + c, rest * rstd)


class LocalResponse(NamedTuple):
    """y = x · base ** -beta, where base = k + rate · Σ x² over neighbouring channels."""

    lanes: Fixed
    channels: int
    channel_stride: int
    size: int
    rate: float
    beta: float
    k: float
    y: Floats
    x: Floats
    factors: Floats | None = None  # base ** -beta, saved for the backward pass
    ratios: Floats | None = None  # y / base, given together with `factors`


class LocalResponseBackward(NamedTuple):
    lanes: Fixed
    channels: int
    channel_stride: int
    size: int
    rate: float
    beta: float
    dx: Floats
    grad: Floats
    x: Floats
    factors: Floats
    ratios: Floats


@helper
def _neighbour_sum(r: Any, a: Floats, b: Floats, c: int, before: int) -> Vec:
    total = kl.splat(0, r.lanes)
    for at in range(c - before, c - before + r.size):
        left = kl.load_between(a + at, -at, r.channels - at, r.lanes)
        total += left * kl.load_between(b + at, -at, r.channels - at, r.lanes)
    return total


@Kernel
def local_response(r: LocalResponse, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        x = r.x + pixel * r.channel_stride
        for c in range(0, r.channel_stride, r.lanes):
            is_real = kl.lane_numbers(r.lanes) < r.channels - c
            base = kl.where(is_real, r.k + r.rate * _neighbour_sum(r, x, x, c, r.size // 2), 1)
            factor, at = exp(-r.beta * log(base)), pixel * r.channel_stride + c
            y = kl.load(x + c, r.lanes) * factor
            kl.store(r.y + at, y)
            if kl.given(r.factors):
                kl.store(r.factors + at, factor)
                kl.store(kl.unwrap(r.ratios) + at, y / base)


@Kernel
def local_response_backward(r: LocalResponseBackward, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        first = pixel * r.channel_stride
        for c in range(0, r.channel_stride, r.lanes):
            sums = _neighbour_sum(r, r.grad + first, r.ratios + first, c, (r.size - 1) // 2)
            direct = kl.load(r.grad + first + c, r.lanes) * kl.load(r.factors + first + c, r.lanes)
            through_base = 2 * r.rate * r.beta * kl.load(r.x + first + c, r.lanes) * sums
            kl.store(r.dx + first + c, direct - through_base)
