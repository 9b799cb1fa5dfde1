"""Kernels that make each cell from the same cell of their inputs. The items are pixels."""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    FixedFunction,
    Floats,
    Longs,
    given,
    lane,
    load,
    splat,
    store,
    uniform,
    where,
)


class Pointwise(NamedTuple):
    """Scales and shifts hold a value for each channel. Any array but x and y may be None."""

    lanes: Fixed
    function: FixedFunction
    parameter: float
    x: Floats
    scale: Floats
    shift: Floats
    other: Floats
    other_scale: Floats
    y: Floats
    pitch: int


@Kernel
def activate(p: Pointwise, start: int, stop: int) -> None:
    """y = function(x · scale + shift + other · other_scale)"""
    c = 0
    for at in range(start * p.pitch, stop * p.pitch, p.lanes):
        x = load(p.x + at, p.lanes)
        if given(p.scale):
            x *= load(p.scale + c, p.lanes)
        if given(p.shift):
            x += load(p.shift + c, p.lanes)
        if given(p.other):
            other = load(p.other + at, p.lanes)
            x += other * load(p.other_scale + c, p.lanes) if given(p.other_scale) else other
        store(p.y + at, p.function(x, p.parameter))
        c = 0 if c + p.lanes == p.pitch else c + p.lanes


@Kernel
def activate_back(p: Pointwise, start: int, stop: int) -> None:
    """y = the gradient `other`, times the slope at x · scale + shift"""
    c = 0
    for at in range(start * p.pitch, stop * p.pitch, p.lanes):
        x = load(p.x + at, p.lanes)
        if given(p.scale):
            x *= load(p.scale + c, p.lanes)
        if given(p.shift):
            x += load(p.shift + c, p.lanes)
        store(p.y + at, p.function(x, load(p.other + at, p.lanes), p.parameter))
        c = 0 if c + p.lanes == p.pitch else c + p.lanes


class Factors(NamedTuple):
    """y = x · factors, where `sharing` pixels in a row have the same factors."""

    lanes: Fixed
    x: Floats
    factors: Floats
    y: Floats
    pitch: int
    sharing: int


@Kernel
def multiply(f: Factors, start: int, stop: int) -> None:
    factors, shared = f.factors + start // f.sharing * f.pitch, start % f.sharing
    for pixel in range(start, stop):
        for c in range(0, f.pitch, f.lanes):
            at = pixel * f.pitch + c
            store(f.y + at, load(f.x + at, f.lanes) * load(factors + c, f.lanes))
        shared += 1
        if shared == f.sharing:
            factors, shared = factors + f.pitch, 0


class Drop(NamedTuple):
    """The same seed drops the same cells, so this is its own gradient."""

    lanes: Fixed
    x: Floats
    y: Floats
    pitch: int
    seed: Longs
    probability: float
    scale: float
    sharing: int  # how many pixels in a row lose the same channels
    all_channels: int  # whether they lose all or none


@Kernel
def drop(d: Drop, start: int, stop: int) -> None:
    seed, draw, shared = d.seed[0], start // d.sharing, start % d.sharing
    for pixel in range(start, stop):
        chance = splat(lane(uniform(seed, draw, d.lanes), 0) if d.all_channels else 0, d.lanes)
        for c in range(0, d.pitch, d.lanes):
            if not d.all_channels:
                chance = uniform(seed, draw * d.pitch + c, d.lanes)
            at = pixel * d.pitch + c
            store(d.y + at, load(d.x + at, d.lanes) * where(chance < d.probability, 0, d.scale))
        shared += 1
        if shared == d.sharing:
            draw, shared = draw + 1, 0
