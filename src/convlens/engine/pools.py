"""Lowers pools and upsampling."""

from __future__ import annotations

import math

import numpy as np

from convlens.engine.builder import Builder, Lowered, Maps, Step
from convlens.engine.layouts import maps_of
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
    )
    return target


def lower_blend(b: Builder, step: Step) -> Lowered:
    (source,) = step.operands
    x = maps_of(b, source)
    taps = image_taps(step.operation, source.shape[2:], step.shape[2:])
    y = blend(b, taps, x, b.maps_for(step.shape))
    return y, lambda grad: source.gradients.append(blend(b, taps, grad, b.like(x), backwards=True))


def lower_max_pool(b: Builder, step: Step) -> Lowered:
    (source,) = step.operands
    x, y = maps_of(b, source), b.maps_for(step.shape)
    cells = image_taps(step.operation, source.shape[2:], step.shape[2:]).cells
    taps = cells.shape[1]
    shared = {
        "fixed_taps": taps if taps in _UNROLLED_TAPS else 0,
        "image_stride": x.stride,
        "cells": table(cells * x.pitch),
        "taps": taps,
        "pixels": y.pixels,
        "winners": b.like(y).buffer if step.needs_grad else None,
    }
    floor = 0 if step.activation else -math.inf
    fields = {"overlaps": 0, "image": x.buffer, "pooled": y.buffer, "floor": floor}
    b.by_pixel(pooling.max_pool, y, 2 * taps, **fields, **shared)

    def backward(grad: Maps) -> None:
        dx = b.like(x)
        tiles_exactly = bool((np.bincount(cells.ravel(), minlength=x.pixels) == 1).all())
        fields = {"overlaps": not tiles_exactly, "image": dx.buffer, "pooled": grad.buffer}
        fields |= {"lanes": x.lanes, "pitch": x.pitch}
        cycles = 2 * taps * y.buffer.size / y.lanes
        b.by_image(Call(pooling.max_unpool, b.batch, cycles, fields | shared))
        source.gradients.append(dx)

    return y, backward
