"""Kernels that make each pixel from a few others, the same way in every channel."""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    FLOAT32_TERMS,
    Fixed,
    Floats,
    Ints,
    equal,
    given,
    lane_sum,
    load,
    load_between,
    splat,
    store,
    store_first,
    where,
)

_PIXELS_AT_ONCE = 16


class MaxPooling(NamedTuple):
    lanes: Fixed
    fixed_taps: Fixed  # `taps` again, so that a small window is unrolled; else 0
    overlaps: Fixed  # for the gradient: windows share cells, so it adds to a cleared image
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
    """Sends each gradient in `pooled` to its winner in `image`. The items are pooled pixels."""
    taps = p.fixed_taps if p.fixed_taps else p.taps
    image, pixel = p.image + start // p.pixels * p.image_stride, start % p.pixels
    c = 0
    for at in range(start * p.pitch, stop * p.pitch, p.lanes):
        grad, winner = load(p.pooled + at, p.lanes), load(p.winners + at, p.lanes)
        for tap in range(taps):
            cell = image + p.cells[pixel * taps + tap] + c
            share = where(equal(winner, tap), grad, 0)
            store(cell, share + load(cell, p.lanes) if p.overlaps else share)
        c += p.lanes
        if c == p.pitch:
            c, pixel = 0, pixel + 1
            if pixel == p.pixels:
                image, pixel = image + p.image_stride, 0


class PixelSums(NamedTuple):
    """sums[image] = factor · Σ a[image, pixel] · b[image, pixel]. `b` may be None."""

    lanes: Fixed
    a: Floats
    b: Floats
    pixels: int
    pitch: int
    factor: float
    sums: Floats
    errors: Floats  # like `sums`: what rounding has lost so far, for Kahan's summation


@Kernel
def sum_pixels(s: PixelSums, start: int, stop: int) -> None:
    """The items are images."""
    for image in range(start, stop):
        sums, errors = s.sums + image * s.pitch, s.errors + image * s.pitch
        for first in range(0, s.pixels, _PIXELS_AT_ONCE):
            for c in range(0, s.pitch, s.lanes):
                even = odd = splat(0, s.lanes)
                for pixel in range(first, min(first + _PIXELS_AT_ONCE, s.pixels)):
                    at = (image * s.pixels + pixel) * s.pitch + c
                    value = load(s.a + at, s.lanes)
                    even, odd = (
                        odd,
                        even + (value * load(s.b + at, s.lanes) if given(s.b) else value),
                    )
                term, earlier = (even + odd) * s.factor, splat(0, s.lanes)
                if first:
                    term, earlier = term + load(errors + c, s.lanes), load(sums + c, s.lanes)
                total = earlier + term
                lost = term - (total - earlier)
                store(sums + c, total)
                store(errors + c, where(equal(lost * 0, 0), lost, 0))  # infinity loses nothing


class Planes(NamedTuple):
    """Images in PyTorch's layout, and each one's mean for each channel. The items are images."""

    lanes: Fixed
    planes: Floats
    pixels: int
    channels: int
    pitch: int
    factor: float
    means: Floats


@Kernel
def sum_planes(p: Planes, start: int, stop: int) -> None:
    for image in range(start, stop):
        for c in range(p.pitch):
            plane = p.planes + (image * p.channels + c) * p.pixels
            total = 0.0
            for first in range(0, p.pixels if c < p.channels else 0, FLOAT32_TERMS * p.lanes):
                even = odd = splat(0, p.lanes)
                for at in range(first, min(first + FLOAT32_TERMS * p.lanes, p.pixels), p.lanes):
                    even, odd = odd, even + load_between(plane + at, 0, p.pixels - at, p.lanes)
                total += lane_sum(even + odd)
            p.means[image * p.pitch + c] = total * p.factor


@Kernel
def fill_planes(p: Planes, start: int, stop: int) -> None:
    """The gradient of `sum_planes`."""
    for image in range(start, stop):
        for c in range(p.channels):
            plane = p.planes + (image * p.channels + c) * p.pixels
            value = splat(p.means[image * p.pitch + c] * p.factor, p.lanes)
            for at in range(0, p.pixels, p.lanes):
                store_first(plane + at, p.pixels - at, value)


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
