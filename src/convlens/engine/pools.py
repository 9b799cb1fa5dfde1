"""Lowers pools and upsampling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convlens.engine.builder import Builder, Lowered, Maps, Step
from convlens.engine.layouts import clear, maps_of
from convlens.engine.program import Call
from convlens.engine.resampling import Taps, image_taps
from convlens.kernels import pooling
from convlens.kernels.kernel import table

_UNROLLED_TAPS = (2, 4, 9)


def blend(b: Builder, taps: Taps, source: Maps, target: Maps, backwards: bool = False) -> Maps:
    """Fills `target` through the taps, or, for a gradient, through their transpose."""
    outputs, places = np.nonzero(taps.shares)
    cells, shares = taps.cells[outputs, places], taps.shares[outputs, places]
    if backwards:
        order = np.argsort(cells, kind="stable")
        outputs, cells, shares = cells[order], outputs[order], shares[order]
    b.by_pixel(
        pooling.blend,
        target,
        4 + 2 * cells.size / target.pixels,
        source=source.buffer,
        source_stride=source.stride,
        starts=table(np.searchsorted(outputs, np.arange(target.pixels + 1))),
        cells=table(cells * source.pitch),
        shares=shares.astype(np.float32),
        pixels=target.pixels,
        target=target.buffer,
        around=source.buffer,
    )
    return target


def sum_pixels(b: Builder, first: Maps, second: Maps | None, factor: float) -> Maps:
    sums = b.new_maps(first.channels)
    fields: dict[str, Any] = {
        "lanes": first.lanes,
        "pixels": first.pixels,
        "pitch": first.pitch,
        "factor": factor,
    }
    fields |= {"a": first.buffer, "b": second and second.buffer, "sums": sums.buffer}
    b.by_image(Call(pooling.sum_pixels, b.batch, 2 * first.buffer.size / first.lanes, fields))
    return sums


def lower_blend(b: Builder, step: Step) -> Lowered:
    (source,) = step.operands
    x, y = maps_of(b, source), b.maps_for(step.shape)
    taps = image_taps(step.operation, source.shape[2:], step.shape[2:] or (1, 1))
    if taps.shares.shape == (1, x.pixels) and _is_plain_average(taps):
        y = sum_pixels(b, x, None, taps.shares[0, 0])
    else:
        blend(b, taps, x, y)
    return y, lambda grad: source.gradients.append(blend(b, taps, grad, b.like(x), backwards=True))


def _is_plain_average(taps: Taps) -> bool:
    return np.ptp(taps.shares) == 0 and np.unique(taps.cells).size == taps.cells.size


def lower_max_pool(b: Builder, step: Step) -> Lowered:
    (source,) = step.operands
    x, y = maps_of(b, source), b.maps_for(step.shape)
    cells = image_taps(step.operation, source.shape[2:], step.shape[2:]).cells
    taps, uses = cells.shape[1], np.bincount(cells.ravel(), minlength=x.pixels)
    # Where each row of windows has its own equal band of the input, an image can go band by band.
    rows = np.arange(y.pixels)[:, None] // y.width
    is_banded = x.pixels % y.height == 0 and bool((cells // (x.pixels // y.height) == rows).all())
    shared = {
        "lanes": x.lanes,
        "fixed_taps": taps if taps in _UNROLLED_TAPS else 0,
        "image_stride": x.stride,
        "cells": table(cells * x.pitch),
        "taps": taps,
        "pixels": y.pixels,
        "pitch": x.pitch,
        "winners": b.like(y).buffer if step.needs_grad else None,
    }
    items, cycles = b.batch * y.pixels, 2 * taps * y.buffer.size / y.lanes
    floor = 0 if step.activation else -math.inf
    fields = {"overlaps": 0, "image": x.buffer, "pooled": y.buffer, "floor": floor}
    call = Call(pooling.max_pool, items, cycles, fields | shared)
    b.by_image(call, *((y.height, None) if is_banded else (y.pixels, x.buffer)))

    def backward(grad: Maps) -> None:
        dx, overlaps = b.like(x), bool(uses.max() > 1)
        if overlaps or uses.min() == 0:
            clear(b, dx)
        fields = {"overlaps": overlaps, "image": dx.buffer, "pooled": grad.buffer}
        call = Call(pooling.max_unpool, items, cycles, fields | shared, whole_images=overlaps)
        b.by_image(call, y.height if is_banded else 1)
        source.gradients.append(dx)

    return y, backward
