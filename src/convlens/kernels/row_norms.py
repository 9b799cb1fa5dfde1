"""Norms across the channels of each pixel: layer norm and local response norm."""

import math
from typing import NamedTuple

from convlens.kernels.functions import exp, log
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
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


class Standardise(NamedTuple):
    lanes: Fixed
    x: Floats  # for the gradient kernel, the gradient of `standard`
    standard: Floats
    inverses: Floats  # 1 / deviation of each pixel
    dx: Floats
    channels: int
    pitch: int
    eps: float


@Kernel
def standardise(s: Standardise, start: int, stop: int) -> None:
    """Gives each pixel's channels a mean of 0 and a variance of 1."""
    for pixel in range(start, stop):
        x, y = s.x + pixel * s.pitch, s.standard + pixel * s.pitch
        total = squares = splat(0, s.lanes)
        for c in range(0, s.pitch, s.lanes):
            total += load_between(x + c, 0, s.channels - c, s.lanes)
        mean = lane_sum(total) / s.channels
        for c in range(0, s.pitch, s.lanes):
            centred = where(lane_numbers(s.lanes) < s.channels - c, load(x + c, s.lanes) - mean, 0)
            squares += centred * centred
            store(y + c, centred)
        inverse = s.inverses[pixel] = 1 / math.sqrt(lane_sum(squares) / s.channels + s.eps)
        for c in range(0, s.pitch, s.lanes):
            store(y + c, load(y + c, s.lanes) * inverse)


@Kernel
def standardise_back(s: Standardise, start: int, stop: int) -> None:
    for pixel in range(start, stop):
        grad, y = s.x + pixel * s.pitch, s.standard + pixel * s.pitch
        total = along = splat(0, s.lanes)
        for c in range(0, s.pitch, s.lanes):
            value = load_between(grad + c, 0, s.channels - c, s.lanes)
            total, along = total + value, along + value * load(y + c, s.lanes)
        mean, slope = lane_sum(total) / s.channels, lane_sum(along) / s.channels
        for c in range(0, s.pitch, s.lanes):
            rest = load(grad + c, s.lanes) - mean - load(y + c, s.lanes) * slope
            store(s.dx + pixel * s.pitch + c, rest * s.inverses[pixel])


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
