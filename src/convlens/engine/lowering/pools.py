"""Lowers pools and upsampling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered, Value
from convlens.engine.lowering.layouts import clear, maps_of
from convlens.engine.lowering.resampling import Taps, image_taps
from convlens.engine.schedule.program import Buffer, Call
from convlens.graph.operation import Array
from convlens.kernels.kernel import Kernel, table
from convlens.kernels.layers import pooling

_UNROLLED_TAPS = (2, 4, 9)


def blend(
    b: Builder, taps: Taps, source: FeatureMaps, target: FeatureMaps, backwards: bool = False
) -> FeatureMaps:
    """Fills `target` through the taps, or, for a gradient, through their transpose."""
    outputs, places = np.nonzero(taps.shares)
    cells, shares = taps.cells[outputs, places], taps.shares[outputs, places]
    if backwards:
        order = np.argsort(cells, kind="stable")
        outputs, cells, shares = cells[order], outputs[order], shares[order]
    fields = {
        "lanes": target.lanes,
        "source": source.buffer,
        "source_stride": source.stride,
        "starts": table(np.searchsorted(outputs, np.arange(target.pixels + 1))),
        "cells": table(cells * source.pitch),
        "shares": shares.astype(np.float32),
        "pixels": target.pixels,
        "pitch": target.pitch,
        "target": target.buffer,
    }
    cycles = (4 + 2 * cells.size / target.pixels) * target.buffer.size / target.lanes
    call = Call(pooling.blend, b.batch * target.pixels, cycles, fields)
    bands = _own_bands(cells, outputs, source, target)
    b.by_image(call, *((bands, None) if bands > 1 else (target.pixels, source.buffer)))
    return target


def _own_bands(cells: Array, outputs: Array, source: FeatureMaps, target: FeatureMaps) -> int:
    """Into how many bands an image can be cut, so that each reads only its own band of cells."""
    bands = math.gcd(source.height, target.height)
    is_own = cells // (source.pixels // bands) == outputs // (target.pixels // bands)
    return bands if is_own.all() else 1


def sum_pixels(
    b: Builder, first: FeatureMaps, second: FeatureMaps | None, factor: float
) -> FeatureMaps:
    sums = b.new_maps(first.channels)
    fields: dict[str, Any] = {
        "lanes": first.lanes,
        "pixels": first.pixels,
        "pitch": first.pitch,
        "factor": factor,
    }
    fields |= {"a": first.buffer, "b": second and second.buffer, "sums": sums.buffer}
    fields["errors"] = b.like(sums).buffer
    b.by_image(Call(pooling.sum_pixels, b.batch, 2 * first.buffer.size / first.lanes, fields))
    return sums


def lower_resample(b: Builder, step: FusedNode) -> Lowered:
    (source,) = step.operands
    taps = image_taps(step.operation, source.shape[2:], step.shape[2:] or (1, 1))
    is_global = taps.shares.shape == (1, math.prod(source.shape[2:])) and _is_plain_average(taps)
    if is_global and source.maps is None:
        return _lower_plane_means(b, source, taps.shares[0, 0])
    x = maps_of(b, source)
    if is_global:
        y = sum_pixels(b, x, None, taps.shares[0, 0])
    else:
        y = blend(b, taps, x, b.maps_for(step.shape))
    return y, lambda grad: source.gradients.append(blend(b, taps, grad, b.like(x), backwards=True))


def _lower_plane_means(b: Builder, source: Value, factor: float) -> Lowered:
    """A global average of the caller's array, which is quicker than changing its layout."""
    y = b.new_maps(source.shape[1])
    sizes = {"pixels": math.prod(source.shape[2:]), "channels": y.channels, "pitch": y.pitch}

    def add(kernel: Kernel, planes: Buffer | None, means: FeatureMaps) -> None:
        fields = {"lanes": b.unit.lanes, "planes": planes, "means": means.buffer, "factor": factor}
        b.by_image(Call(kernel, b.batch, 2 * source.size / b.unit.lanes, fields | sizes))

    add(pooling.sum_planes, source.plain, y)
    return y, lambda grad: add(pooling.fill_planes, b.new_gradient(source), grad)


def _is_plain_average(taps: Taps) -> bool:
    return np.ptp(taps.shares) == 0 and np.unique(taps.cells).size == taps.cells.size


def lower_max_pool(b: Builder, step: FusedNode) -> Lowered:
    (source,) = step.operands
    x, y = maps_of(b, source), b.maps_for(step.shape)
    cells = image_taps(step.operation, source.shape[2:], step.shape[2:]).cells
    taps, uses = cells.shape[1], np.bincount(cells.ravel(), minlength=x.pixels)
    bands = _own_bands(cells, np.arange(y.pixels)[:, None], x, y)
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
    b.by_image(call, *((bands, None) if bands > 1 else (y.pixels, x.buffer)))

    def backward(grad: FeatureMaps) -> None:
        dx, overlaps = b.like(x), bool(uses.max() > 1)
        if overlaps or uses.min() == 0:
            clear(b, dx)
        fields = {"overlaps": overlaps, "image": dx.buffer, "pooled": grad.buffer}
        call = Call(pooling.max_unpool, items, cycles, fields | shared, whole_images=overlaps)
        b.by_image(call, bands)
        source.gradients.append(dx)

    return y, backward
