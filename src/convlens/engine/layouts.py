"""Calls that move values between PyTorch's layout and the kernels'."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convlens.engine.builder import Builder, Lowered, Maps, Step, Value
from convlens.engine.program import ARENA, Buffer, Call, Copies, Place
from convlens.kernels import copies
from convlens.kernels.kernel import table


class Matrices(NamedTuple):
    """Equal matrices in memory: where the first is, where its rows start, and the next matrix."""

    start: Buffer | Place
    rows: Any
    stride: int = 0


def transposed(
    b: Builder, source: Matrices, target: Matrices, count: int, padded_rows: int = 0
) -> Call:
    """Each source row becomes a target column. A source with partial sums is added up."""
    rows, columns = len(source.rows), len(target.rows)
    padded_rows = padded_rows or rows
    lanes = b.unit.lanes_for(max(4, min(padded_rows, columns)))
    strips = count * -(-columns // lanes)
    fields = {
        "lanes": lanes,
        "source": source.start,
        "source_stride": source.stride,
        "source_rows": table(source.rows),
        "rows": rows,
        "target": target.start,
        "target_stride": target.stride,
        "target_rows": table(target.rows),
        "columns": columns,
        "padded_rows": padded_rows,
    }
    return Call(copies.transpose, strips, strips * padded_rows * 6, fields | _summed(source.start))


def reframed(
    b: Builder,
    source: tuple[Buffer | None, int, int],
    target: tuple[Buffer, int, int],
    count: int = 1,
    corner: tuple[int, int] = (0, 0),
) -> Call:
    """Copies `count` matrices, each (buffer, height, width), into frames of another size."""
    fields = {
        **dict(zip(("source", "source_height", "source_width"), source, strict=True)),
        **dict(zip(("target", "height", "width"), target, strict=True)),
        "lanes": b.unit.lanes,
        "top": corner[0],
        "left": corner[1],
    }
    rows = count * target[1]
    cycles = rows * (4 + 3 * target[2] / b.unit.lanes)
    return Call(copies.reframe, rows, cycles, fields | (_summed(source[0]) if source[0] else {}))


def _summed(source: Buffer | Place) -> dict[str, Any]:
    buffer = (source + 0).buffer
    return {"copies": Copies(buffer), "copy_stride": buffer.size}


def clear(b: Builder, maps: Maps) -> None:
    b.by_image(reframed(b, (None, 0, 0), (maps.buffer, 1, maps.stride), b.batch))


def channel_vector(b: Builder, value: Value | None, pitch: int) -> Buffer | None:
    """A bias or a scale, filled up with zeros to the pitch."""
    if value is None or value.shape == (pitch,):
        return value and value.plain
    filled = Buffer(pitch)
    b.current.early.append(reframed(b, (value.plain, 1, value.shape[0]), (filled, 1, pitch)))
    return filled


def maps_of(b: Builder, value: Value) -> Maps:
    if value.maps is None:
        assert value.plain is not None
        value.maps = from_plain(b, value.plain, b.maps_for(value.shape))
    return value.maps


def from_plain(b: Builder, plain: Buffer, maps: Maps, stride: int = 0) -> Maps:
    """Fills `maps` from (N, C, H, W) values whose images lie `stride` apart, if not tightly."""
    size = maps.channels * maps.pixels
    stride = stride or size
    if maps.is_plain and stride == size:
        plain.domain = b.images
        return maps._replace(buffer=plain)
    if 1 in (maps.pixels, maps.pitch):
        b.by_image(reframed(b, (plain, 1, stride), (maps.buffer, 1, maps.stride), b.batch))
    else:
        b.by_image(transposed(b, *_both_layouts(plain, stride, maps), b.batch, maps.pitch))
    return maps


def to_plain(b: Builder, maps: Maps, plain: Buffer, stride: int = 0) -> None:
    """The reverse of `from_plain`. Cells between two images become zero."""
    stride = stride or maps.channels * maps.pixels
    if 1 in (maps.pixels, maps.pitch):
        b.by_image(reframed(b, (maps.buffer, 1, maps.stride), (plain, 1, stride), b.batch))
        return
    if stride > maps.channels * maps.pixels:
        b.by_image(reframed(b, (None, 0, 0), (plain, 1, stride), b.batch))
    b.by_image(transposed(b, *_both_layouts(plain, stride, maps)[::-1], b.batch))


def deliver(b: Builder, maps: Maps, plain: Buffer) -> None:
    """Puts a result in the caller's array. Where layouts agree, it is computed right there."""
    if maps.is_plain and maps.buffer.slot == ARENA:
        maps.buffer.slot = plain.slot
    else:
        to_plain(b, maps, plain)


def _both_layouts(plain: Buffer, stride: int, maps: Maps) -> tuple[Matrices, Matrices]:
    return (
        Matrices(plain, np.arange(maps.channels) * maps.pixels, stride),
        Matrices(maps.buffer, np.arange(maps.pixels) * maps.pitch, maps.stride),
    )


def lower_flatten(b: Builder, step: Step) -> Lowered:
    (source,) = step.operands
    x = maps_of(b, source)
    if x.pixels == 1:
        return x, source.gradients.append
    y = b.maps_for(step.shape)
    to_plain(b, x, y.buffer, y.pitch)
    return y, lambda grad: source.gradients.append(from_plain(b, grad.buffer, b.like(x), y.pitch))
