"""Cuts a matrix product into panels and tiles, and shares it among threads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from convlens.engine.lowering.builder import Builder, FeatureMaps
from convlens.engine.schedule.program import CHUNK_INDEX, Buffer, Call, Place
from convlens.engine.schedule.stages import is_balanced
from convlens.graph.operation import Array
from convlens.kernels.kernel import Kernel, table
from convlens.kernels.layers import products
from convlens.kernels.layers.products import Panel
from convlens.kernels.runtime.cpu import LINE, round_up

_ROWS_PER_CALL = 192  # enough pixels that a half-empty last tile and reading the weights are cheap
_L1_FLOATS = 6 * 1024  # what a block of the operand that is read many times may take
_LARGE_WEIGHTS = 96 * 1024  # floats; a copy for each thread would crowd out the data


class Strip(NamedTuple):
    """A panel, and how many values wide it is."""

    width: int
    panel: Panel


class Operands(NamedTuple):
    """The arrays of `kernels.products`. Corners are those of one image."""

    image: FeatureMaps
    corners: Array
    taps: Array
    dense: FeatureMaps
    weights: Buffer | Place
    weight_stride: int = 0  # 0 where each strip's weights are packed by themselves
    depthwise: bool = False
    grain: float = 0  # images to a call, where the calls around it have settled that


class Epilogue(NamedTuple):
    """max((sum + bias) · scale + shift + residual, floor), with whichever terms are given."""

    bias: Buffer | None = None
    scale: Buffer | None = None
    shift: Buffer | None = None
    residual: Buffer | None = None
    floor: float = -math.inf


def columns(b: Builder, count: int) -> Iterator[tuple[int, int]]:
    """The start and width of each strip of so many columns. Only the last is narrow."""
    for start in range(0, count, b.unit.panel):
        yield start, min(b.unit.panel, count - start)


def plain_strips(b: Builder, count: int, depth: int) -> list[Strip]:
    """For weights that are one (depth, count) matrix, not packed by strip."""
    return [Strip(width, Panel(0, start, start, 0, depth)) for start, width in columns(b, count)]


def splits_weights(b: Builder, weights: int, pixels: int) -> bool:
    """Whether threads should each take some of the weights, and not some of the pixels."""
    return weights >= _LARGE_WEIGHTS // 4 and pixels < _ROWS_PER_CALL * b.threads


def sums_by_part(b: Builder, weights: int, pixels: int) -> bool:
    """Whether each part should sum a weight gradient of its own, to be added up at the end."""
    return weights < _LARGE_WEIGHTS and not splits_weights(b, weights, pixels)


def convolve(b: Builder, operands: Operands, strips: Sequence[Strip], epilogue: Epilogue) -> None:
    pixels = b.batch * operands.dense.pixels
    weights = sum(strip.width * strip.panel.taps for strip in strips)
    by_panel = splits_weights(b, weights, pixels) and len(strips) >= b.threads
    # Whichever is not split goes through every thread's cache, so that should be the smaller.
    by_panel &= weights >= operands.image.buffer.size + operands.dense.buffer.size
    rows = pixels if by_panel else round(operands.grain * operands.dense.pixels)
    for width, panels in _by_width(strips):
        height = _height(b, width, rows or _ROWS_PER_CALL**2)
        streams = weights >= _LARGE_WEIGHTS and width == b.unit.panel
        tiling = _Tiling(height, width, _ROWS_PER_CALL // height * height, by_panel, streams)
        _add(b, products.convolve, operands, panels, tiling, epilogue._asdict())


def weight_gradient(b: Builder, operands: Operands, strips: Sequence[Strip]) -> None:
    """Sums over the batch, or, where the weights are a part's own, over that part's images."""
    by_panel = not (operands.weights + 0).is_own
    for width, panels in _by_width(strips):
        height = _height(b, width, panels[0].taps)
        streams = operands.dense.pitch > 2 * width == 2 * b.unit.panel and panels[0].taps >= 64
        if by_panel:
            stride = operands.weight_stride or width
            pieces = max(-(-4 * b.threads // len(panels)), -(-panels[0].taps // 512))
            most = round_up(-(-panels[0].taps // pieces), height)
            panels = [piece for panel in panels for piece in _cut(panel, most, stride)]
        block, pixels = min(_L1_FLOATS // width, 256), operands.dense.pixels
        block = -(-pixels // -(-pixels // block)) if pixels > block else block
        extra = {"adds": 0 if by_panel else CHUNK_INDEX}
        extra |= {"spare": Buffer(round_up(block * width, LINE)).own} if streams else {}
        tiling = _Tiling(height, width, block, by_panel, streams)
        _add(b, products.weight_gradient, operands, panels, tiling, extra)


def _height(b: Builder, width: int, rows: int) -> int:
    """The tile height that does so many rows soonest. Each is a kernel to compile, so few count."""
    tallest = b.unit.tile_height(width)
    heights = [height for height in (tallest, tallest - 1, tallest - 2) if height > 0]
    return min(heights, key=lambda height: -(-rows // height) * (height + 0.5))


def scatter(b: Builder, operands: Operands, strips: Sequence[Strip]) -> None:
    band = _band(b, operands)
    bands = -(-operands.dense.pixels // band // 2) if band else 0
    for turn in range(2 if band else 1):
        for width, panels in _by_width(strips):
            height = b.unit.tile_height(width)
            tiling = _Tiling(height, width, 256 // height * height, False)
            extra = {"band": band, "bands": bands, "turn": turn}
            _add(b, products.scatter, operands, panels, tiling, extra)


def _band(b: Builder, operands: Operands) -> int:
    """How many pixels a thread scatters at a time, or 0 if there are images enough for all."""
    band, corners = -(-operands.dense.pixels // (2 * b.threads)), operands.corners
    if is_balanced(b.batch, b.threads) or band < _ROWS_PER_CALL // 4:
        return 0
    # Bands that take the same turn must not reach the same cells.
    reach = operands.taps.max() + operands.image.pitch
    return band if (corners[band + 1 :] - corners[: -band - 1]).min() >= reach else 0


class _Tiling(NamedTuple):
    height: int
    width: int
    block: int
    by_panel: bool
    streams: bool = False


def _by_width(strips: Sequence[Strip]) -> Iterator[tuple[int, list[Panel]]]:
    ordered = sorted(strips, key=lambda strip: -strip.width)
    for width, same in itertools.groupby(ordered, lambda strip: strip.width):
        yield width, [strip.panel for strip in same]


def _cut(panel: Panel, most: int, stride: int) -> Iterator[Panel]:
    for tap in range(0, panel.taps, most):
        taps = min(most, panel.taps - tap)
        yield Panel(
            panel.image, panel.dense, panel.weights + tap * stride, panel.first_tap + tap, taps
        )


def _add(
    b: Builder,
    kernel: Kernel,
    operands: Operands,
    panels: list[Panel],
    tiling: _Tiling,
    extra: dict[str, Any],
) -> None:
    image, dense = operands.image, operands.dense
    pixels = b.batch * dense.pixels
    spanned = min(b.batch, 1 + -(-tiling.block // dense.pixels))
    fields = {
        "height": tiling.height,
        "width": tiling.width,
        "depthwise": operands.depthwise,
        "streams": tiling.streams,
        "fetches": False,
        "image": image.buffer,
        "image_stride": image.stride,
        "corners": table(np.arange(spanned)[:, None] * image.stride + operands.corners),
        "pixels": dense.pixels,
        "block": tiling.block,
        "taps": table(operands.taps),
        "dense": dense.buffer,
        "dense_stride": dense.pitch,
        "weights": operands.weights,
        "weight_stride": operands.weight_stride or tiling.width,
        "panels": table([*panels, panels[0]]),
        "panel_count": len(panels),
        "all_pixels": pixels if tiling.by_panel else 0,
    } | extra
    vectors = -(-tiling.width // b.unit.lanes)
    cycles = pixels * vectors * sum(panel.taps + 4 for panel in panels) / 2
    if tiling.by_panel:
        b.alone(Call(kernel, len(panels), cycles, fields, grain=1))
        return
    grain = operands.grain or min(64, _ROWS_PER_CALL / dense.pixels)
    call = Call(kernel, pixels, cycles, fields, grain=grain, follows=bool(operands.grain))
    is_pointwise = (
        image.pixels == dense.pixels
        and (operands.corners == np.arange(dense.pixels) * image.pitch).all()
        and operands.taps.max() < image.pitch
    )
    if extra.get("bands"):
        b.alone(Call(kernel, b.batch * extra["bands"], cycles / 2, fields))
    elif kernel is products.scatter:
        call.items = b.batch
        b.by_image(call)
    else:
        b.by_image(call, dense.pixels, None if is_pointwise else image.buffer)
