"""Norms across the channels of each pixel: layer norm and local response norm."""

import math
from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    FLOAT32_TERMS,
    Fixed,
    Floats,
    Vec,
    given,
    helper,
    lane_numbers,
    lane_sum,
    load,
    load_between,
    splat,
    store,
    where,
)
from convlens.kernels.layers.activations import exp, log


class LayerNorm(NamedTuple):
    """y = (x - mean) / deviation · weight + bias, over each pixel's channels."""

    lanes: Fixed
    is_long: Fixed  # a row has more than FLOAT32_TERMS vectors
    x: Floats
    weight: Floats  # these two may be None
    bias: Floats
    y: Floats  # for the gradient kernel, dx, which may be None
    norms: Floats  # (pixels, 2): the mean and 1 / deviation
    grad: Floats
    sums: Floats  # (2, pitch): the gradients of the weight and the bias
    adds: int  # whether those already hold a sum
    channels: int
    pitch: int
    eps: float


@helper
def _centred(n: LayerNorm, x: Floats, c: int, mean: float) -> Vec:
    centred = load(x + c, n.lanes) - mean
    if c + n.lanes > n.channels:
        centred = where(lane_numbers(n.lanes) < n.channels - c, centred, 0)
    return centred


@helper
def _weighed(n: LayerNorm, value: Vec, c: int) -> Vec:
    return value * load(n.weight + c, n.lanes) if given(n.weight) else value


@helper
def _mean_of_power(n: LayerNorm, x: Floats, centre: float, is_square: bool) -> float:
    total, first = 0.0, 0
    while True:
        # Two sums take turns, so that no addition waits for the one before.
        even = odd = splat(0, n.lanes)
        end = min(first + FLOAT32_TERMS * n.lanes, n.pitch) if n.is_long else n.pitch
        for c in range(first, end, n.lanes):
            centred = _centred(n, x, c, centre)
            even, odd = odd, even + (centred * centred if is_square else centred)
        total, first = total + lane_sum(even + odd), end
        if end == n.pitch:
            return total * (1 / n.channels)


@Kernel
def layer_norm(n: LayerNorm, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        x, y = n.x + pixel * n.pitch, n.y + pixel * n.pitch
        # Sums are taken around one of the values, or a large mean would swamp the differences.
        mean = x[0] + _mean_of_power(n, x, x[0], False)
        inverse = 1 / math.sqrt(_mean_of_power(n, x, mean, True) + n.eps)
        n.norms[2 * pixel], n.norms[2 * pixel + 1] = mean, inverse
        for c in range(0, n.pitch, n.lanes):
            value = _weighed(n, _centred(n, x, c, mean) * inverse, c)
            store(y + c, value + load(n.bias + c, n.lanes) if given(n.bias) else value)


@Kernel
def layer_norm_back(n: LayerNorm, start: int, stop: int) -> None:
    for c in range(0, 0 if n.adds else 2 * n.pitch, n.lanes):
        store(n.sums + c, splat(0, n.lanes))
    for pixel in range(start, stop):
        x, grads = n.x + pixel * n.pitch, n.grad + pixel * n.pitch
        mean, inverse = n.norms[2 * pixel], n.norms[2 * pixel + 1]
        level = slope = 0.0
        for first in range(0, n.pitch, FLOAT32_TERMS * n.lanes):
            total = along = splat(0, n.lanes)
            for c in range(first, min(first + FLOAT32_TERMS * n.lanes, n.pitch), n.lanes):
                grad, standard = _centred(n, grads, c, 0), _centred(n, x, c, mean) * inverse
                store(n.sums + c, load(n.sums + c, n.lanes) + grad * standard)
                store(n.sums + n.pitch + c, load(n.sums + n.pitch + c, n.lanes) + grad)
                grad = _weighed(n, grad, c)
                total, along = total + grad, along + grad * standard
            level, slope = level + lane_sum(total), slope + lane_sum(along)
        level, slope = level / n.channels, slope * inverse / n.channels
        for c in range(0, n.pitch if given(n.y) else 0, n.lanes):
            grad = _weighed(n, load(grads + c, n.lanes), c)
            rest = grad - level - _centred(n, x, c, mean) * slope
            store(n.y + pixel * n.pitch + c, rest * inverse)


class Response(NamedTuple):
    """y = x · base ** -beta, where base = k + rate · Σ x² over neighbouring channels."""

    lanes: Fixed
    x: Floats
    y: Floats  # for the gradient kernel, dx
    factors: Floats  # base ** -beta; None where no gradient is needed
    ratios: Floats  # y / base
    grad: Floats
    channels: int
    pitch: int
    size: int
    rate: float
    beta: float
    k: float


@helper
def _neighbour_sum(r: Response, a: Floats, b: Floats, c: int, before: int) -> Vec:
    total = splat(0, r.lanes)
    for at in range(c - before, c - before + r.size):
        left = load_between(a + at, -at, r.channels - at, r.lanes)
        total += left * load_between(b + at, -at, r.channels - at, r.lanes)
    return total


@Kernel
def local_response(r: Response, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        x = r.x + pixel * r.pitch
        for c in range(0, r.pitch, r.lanes):
            is_real = lane_numbers(r.lanes) < r.channels - c
            base = where(is_real, r.k + r.rate * _neighbour_sum(r, x, x, c, r.size // 2), 1)
            factor, at = exp(-r.beta * log(base)), pixel * r.pitch + c
            y = load(x + c, r.lanes) * factor
            store(r.y + at, y)
            if given(r.factors):
                store(r.factors + at, factor)
                store(r.ratios + at, y / base)


@Kernel
def local_response_back(r: Response, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        first = pixel * r.pitch
        for c in range(0, r.pitch, r.lanes):
            pull = _neighbour_sum(r, r.grad + first, r.ratios + first, c, (r.size - 1) // 2)
            direct = load(r.grad + first + c, r.lanes) * load(r.factors + first + c, r.lanes)
            through_base = 2 * r.rate * r.beta * load(r.x + first + c, r.lanes) * pull
            store(r.y + first + c, direct - through_base)
