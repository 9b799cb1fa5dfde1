"""Calls that move values between PyTorch's layout and the kernels'."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convlens.engine.lowering.builder import Builder, FeatureMaps, FusedNode, Lowered, Value
from convlens.engine.schedule.program import ARENA, Buffer, Call, Copies, Place, Spacing
from convlens.kernels.kernel import table
from convlens.kernels.layers import copies
from convlens.kernels.runtime.cpu import LINE

_BLOCK = 8 * 1024  # floats that a transposition reads at a time
_UNCACHED = 512 * 1024  # floats; from here on, its many streams of reads or writes need fetching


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
        "blocks": 1,
    }
    return Call(copies.transpose, strips, strips * padded_rows * 6, fields | _summed(source.start))


class Frame(NamedTuple):
    """Rows in memory: where the first is, how many an image has, their width and distance."""

    start: Buffer | Place | None
    height: int
    width: int
    pitch: int | None = None  # None where they lie end to end


def reframed(
    b: Builder, source: Frame, target: Frame, count: int = 1, corner: tuple[int, int] = (0, 0)
) -> Call:
    """Copies `count` images into frames of another size, with their first cell at `corner`."""
    fields = {
        "lanes": b.unit.lanes,
        "source": source.start,
        "source_height": source.height,
        "source_width": source.width,
        "source_pitch": source.width if source.pitch is None else source.pitch,
        "target": target.start,
        "height": target.height,
        "width": target.width,
        "pitch": target.pitch or target.width,
        "top": corner[0],
        "left": corner[1],
    } | (_summed(source.start) if source.start else {})
    rows = count * target.height
    return Call(copies.reframe, rows, rows * (4 + 3 * target.width / b.unit.lanes), fields)


def cleared(b: Builder, buffer: Buffer, rows: int = 1) -> Call:
    return reframed(b, Frame(None, 0, 0), Frame(buffer, rows, buffer.size // rows))


def _summed(source: Buffer | Place) -> dict[str, Any]:
    buffer = (source + 0).buffer
    return {"copies": Copies(buffer), "copy_stride": Spacing(buffer)}


def clear(b: Builder, maps: FeatureMaps) -> None:
    b.by_image(cleared(b, maps.buffer, b.batch * maps.height), maps.height)


def plain_of(value: Value | None) -> Buffer | None:
    return None if value is None else value.plain


def residual_of(b: Builder, step: FusedNode) -> Buffer | None:
    return None if step.residual is None else maps_of(b, step.residual).buffer


def channel_vector(b: Builder, value: Value | None, pitch: int) -> Buffer | None:
    """A bias or a scale, filled up with zeros to the pitch."""
    if value is None or value.size == pitch:
        return plain_of(value)
    filled = Buffer(pitch)
    b.before([[reframed(b, Frame(value.plain, 1, value.size), Frame(filled, 1, pitch))]])
    return filled


def maps_of(b: Builder, value: Value) -> FeatureMaps:
    if value.maps is None:
        assert value.plain is not None
        like = b.maps_for(value.shape, value.channels_last)
        value.maps = read_array(b, value.plain, like, value.channels_last)
    return value.maps


def read_array(b: Builder, plain: Buffer, like: FeatureMaps, channels_last: bool) -> FeatureMaps:
    """The caller's array as maps. Where the layouts agree, it is read right there."""
    plain.by_image = True
    if _agree(like, channels_last):
        return like._replace(buffer=plain)
    if channels_last:
        b.by_image(reframed(b, *_both_frames(plain, like), b.batch), like.pixels)
        return like
    return _from_planes(b, plain, like, like.channels * like.pixels)


def write_result(b: Builder, maps: FeatureMaps, plain: Buffer, channels_last: bool) -> None:
    """Puts a result in the caller's array. Where the layouts agree, it is computed right there."""
    plain.by_image = True
    if _agree(maps, channels_last) and maps.buffer.slot == ARENA:
        maps.buffer.slot = plain.slot
    elif channels_last:
        b.by_image(reframed(b, *_both_frames(plain, maps)[::-1], b.batch), maps.pixels)
    else:
        _to_planes(b, maps, plain, maps.channels * maps.pixels)


def _agree(maps: FeatureMaps, channels_last: bool) -> bool:
    return maps.pitch == maps.channels if channels_last else maps.is_plain


def _from_planes(b: Builder, planes: Buffer, maps: FeatureMaps, stride: int) -> FeatureMaps:
    """Fills `maps` from (N, C, H, W) values whose images lie `stride` apart."""
    if 1 in (maps.pixels, maps.pitch):
        frames = Frame(planes, 1, stride), Frame(maps.buffer, 1, maps.stride)
        b.by_image(reframed(b, *frames, b.batch))
        return maps
    call = transposed(b, *_both_matrices(planes, stride, maps), b.batch, maps.pitch)
    call.fields |= {"source_ahead": 4 * LINE * (maps.buffer.size >= _UNCACHED)}
    strips, rest = divmod(maps.pixels, call.fields["lanes"])
    b.by_image(call, 1 if rest else strips, planes)
    return maps


def _to_planes(b: Builder, maps: FeatureMaps, planes: Buffer, stride: int) -> None:
    """The reverse of `_from_planes`. Cells between two images become zero."""
    if 1 in (maps.pixels, maps.pitch):
        frames = Frame(maps.buffer, 1, maps.stride), Frame(planes, 1, stride)
        b.by_image(reframed(b, *frames, b.batch))
        return
    if stride > maps.channels * maps.pixels:
        b.by_image(cleared(b, planes, b.batch))
    # Long planes go a block of pixels at a time, or each strip of channels would read them all.
    blocks = max(n for n in range(1, 1 + maps.stride // _BLOCK + 1) if maps.pixels % n == 0)
    pixels = maps.pixels // blocks
    source = Matrices(maps.buffer, np.arange(pixels) * maps.pitch, pixels * maps.pitch)
    target = Matrices(planes, np.arange(maps.channels) * maps.pixels, stride)
    call = transposed(b, source, target, b.batch * blocks)
    call.fields |= {"blocks": blocks, "block_stride": pixels}
    call.fields |= {"target_ahead": pixels * (maps.buffer.size >= _UNCACHED)}
    b.by_image(call, blocks if planes.slot != ARENA else 1)


def _both_frames(plain: Buffer, maps: FeatureMaps) -> tuple[Frame, Frame]:
    return Frame(plain, maps.pixels, maps.channels), Frame(maps.buffer, maps.pixels, maps.pitch)


def _both_matrices(planes: Buffer, stride: int, maps: FeatureMaps) -> tuple[Matrices, Matrices]:
    return (
        Matrices(planes, np.arange(maps.channels) * maps.pixels, stride),
        Matrices(maps.buffer, np.arange(maps.pixels) * maps.pitch, maps.stride),
    )


def lower_flatten(b: Builder, step: FusedNode) -> Lowered:
    (source,) = step.operands
    x = maps_of(b, source)
    if x.pixels == 1:
        return x, source.gradients.append
    y = b.maps_for(step.shape)
    _to_planes(b, x, y.buffer, y.pitch)
    return y, lambda dy: source.gradients.append(_from_planes(b, dy.buffer, b.like(x), y.pitch))


def lower_permute(b: Builder, step: FusedNode) -> Lowered:
    """Maps always have their channels last, so moving them there or back changes nothing."""
    (source,) = step.operands
    return maps_of(b, source), source.gradients.append


def lower_concatenate(b: Builder, step: FusedNode) -> Lowered:
    parts, y = [maps_of(b, source) for source in step.operands], b.maps_for(step.shape)
    starts = [sum(part.channels for part in parts[:index]) for index in range(len(parts))]

    def copy(
        source: FeatureMaps, first: int, target: FeatureMaps, at: int, count: int
    ) -> FeatureMaps:
        """Copies channels, and zeros to the filler if they are the target's last."""
        width = target.pitch - at if at + count == target.channels else count
        frames = (
            Frame(source.buffer + first, y.pixels, count, source.pitch),
            Frame(target.buffer + at, y.pixels, width, target.pitch),
        )
        b.by_image(reframed(b, *frames, b.batch), y.pixels)
        return target

    def backward(grad: FeatureMaps) -> None:
        for source, part, start in zip(step.operands, parts, starts, strict=True):
            if source.needs_grad:
                source.gradients.append(copy(grad, start, b.like(part), 0, part.channels))

    for part, start in zip(parts, starts, strict=True):
        copy(part, 0, y, start, part.channels)
    return y, backward
