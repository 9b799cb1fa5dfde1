"""Kernels that make each pixel from a few others, the same way in every channel."""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    Ints,
    equal,
    given,
    load,
    splat,
    store,
    where,
)


class MaxPooling(NamedTuple):
    lanes: Fixed
    fixed_taps: Fixed  # `taps` again, so that a small window is unrolled; else 0
    overlaps: Fixed  # for the gradient: windows share cells, or leave some out
    image: Floats
    image_stride: int
    cells: Ints  # (pixels, taps). A window that the border cuts repeats a cell.
    taps: int
    pixels: int
    pitch: int
    pooled: Floats
    winners: Floats  # which tap won, or -1 if none beat the floor; may be None
    floor: float  # 0 is a ReLU


@Kernel
def max_pool(p: MaxPooling, start: int, stop: int) -> None:
    """The items are pooled pixels."""
    taps = p.fixed_taps if p.fixed_taps else p.taps
    image, pixel = p.image + start // p.pixels * p.image_stride, start % p.pixels
    floor, nobody = splat(p.floor, p.lanes), splat(-1 if p.floor == 0 else 0, p.lanes)
    c = 0
    for at in range(start * p.pitch, stop * p.pitch, p.lanes):
        best, winner = floor, nobody
        for tap in range(taps):
            value = load(image + p.cells[pixel * taps + tap] + c, p.lanes)
            wins = ~(value <= best) & equal(best, best)  # the first NaN wins for good
            best, winner = where(wins, value, best), where(wins, tap, winner)
        store(p.pooled + at, best)
        if given(p.winners):
            store(p.winners + at, winner)
        c += p.lanes
        if c == p.pitch:
            c, pixel = 0, pixel + 1
            if pixel == p.pixels:
                image, pixel = image + p.image_stride, 0


@Kernel
def max_unpool(p: MaxPooling, start: int, stop: int) -> None:
    """Sends each gradient in `pooled` to its winner in `image`. The items are images."""
    taps = p.fixed_taps if p.fixed_taps else p.taps
    for n in range(start, stop):
        image, cells, c = p.image + n * p.image_stride, p.cells, 0
        if p.overlaps:
            for at in range(0, p.image_stride, p.lanes):
                store(image + at, splat(0, p.lanes))
        for at in range(n * p.pixels * p.pitch, (n + 1) * p.pixels * p.pitch, p.lanes):
            grad, winner = load(p.pooled + at, p.lanes), load(p.winners + at, p.lanes)
            for tap in range(taps):
                cell, share = image + cells[tap] + c, where(equal(winner, tap), grad, 0)
                store(cell, share + load(cell, p.lanes) if p.overlaps else share)
            c += p.lanes
            if c == p.pitch:
                c, cells = 0, cells + taps


class Blend(NamedTuple):
    """target[pixel] = Σ shares[e] · source[cells[e]], for e from starts[pixel] to the next.

    This is average pooling, upsampling, reflected padding, and the gradient of each.
    """

    lanes: Fixed
    source: Floats
    source_stride: int
    starts: Ints
    cells: Ints
    shares: Floats
    pixels: int
    pitch: int
    target: Floats


@Kernel
def blend(b: Blend, start: int, stop: int) -> None:
    """The items are the target's pixels."""
    source, pixel = b.source + start // b.pixels * b.source_stride, start % b.pixels
    for item in range(start, stop):
        for c in range(0, b.pitch, b.lanes):
            total = splat(0, b.lanes)
            for entry in range(b.starts[pixel], b.starts[pixel + 1]):
                total += load(source + b.cells[entry] + c, b.lanes) * b.shares[entry]
            store(b.target + item * b.pitch + c, total)
        pixel += 1
        if pixel == b.pixels:
            source, pixel = source + b.source_stride, 0
