"""Follows the input's height and width through a graph, to give each node its receptive field."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from convlens.explain.receptive_fields.fields import Extent, Field, joined
from convlens.graph.ir import INPUT, Detach, Ref, Traced
from convlens.graph.operation import Operation, Shape
from convlens.graph.ops import indexing, layout, normalization, pooling, reductions
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.convolution import Conv, ConvTranspose, Linear
from convlens.graph.ops.joins import Reshape
from convlens.graph.ops.padding import Pad
from convlens.graph.ops.products import MatMul
from convlens.graph.ops.softmax import LogSoftmax, Softmax
from convlens.graph.shape_inference import is_cell_by_cell
from convlens.graph.windows import Window


class Track(NamedTuple):
    """Where one of the input's axes is in a tensor, and the fields along it."""

    field: Field
    axis: int | None  # None once every cell sees the same pixels
    inner: int = 1  # where a reshape has merged axes, the cells that lie between two of the row

    def gathered(self) -> Track:
        return Track(self.field.gathered(), None)


class _LostError(Exception):
    """An operation moves cells in a way that no size, stride and offset describe."""


def receptive_fields(traced: Traced) -> dict[Ref, tuple[Extent, ...] | None]:
    """For each value that depends on the input, an extent on each of the input's spatial axes."""
    shape = traced.shapes[INPUT]
    by_axis = [_follow(traced, axis) for axis in range(2, len(shape))]
    extents = {}
    for ref in by_axis[0] if by_axis else ():
        tracks = [tracks.get(ref) for tracks in by_axis]
        found = [track.field.extent() if track else None for track in tracks]
        extents[ref] = tuple(extent for extent in found if extent) if all(found) else None
    return extents


def _follow(traced: Traced, axis: int) -> dict[Ref, Track | None]:
    tracks: dict[Ref, Track | None] = {INPUT: Track(Field(traced.shapes[INPUT][axis]), axis)}
    for index, node in enumerate(traced.graph.nodes):
        ref = Ref("node", index)
        shapes = [traced.shapes.get(x, ()) for x in node.operands]
        arriving = {i: tracks[x] for i, x in enumerate(node.operands) if x in tracks}
        if not arriving:
            continue
        try:
            passed = []
            for position, track in arriving.items():
                if track is None:
                    raise _LostError
                passed.append(_through(node.operation, track, position, shapes, traced.shapes[ref]))
            tracks[ref] = _join(passed)
        except _LostError:
            tracks[ref] = None
        # A write through a view also changes part of the tensor that the view was cut from.
        for whole in traced.graph.memory_of(node.writes)[1:]:
            if tracks.get(whole) != tracks[ref]:
                tracks[whole] = None
    return tracks


def _join(tracks: list[Track]) -> Track:
    places = {(t.axis, t.inner, t.field.length) for t in tracks if t.axis is not None}
    if len(places) > 1:
        tracks, places = [track.gathered() for track in tracks], set()
    axis, inner, _ = next(iter(places), (None, 1, 1))
    return Track(joined([track.field for track in tracks]), axis, inner)


def _through(
    operation: Operation, track: Track, position: int, shapes: list[Shape], output: Shape
) -> Track:
    axis, x = track.axis, shapes[position]
    if axis is None:
        return track
    if is_cell_by_cell(operation) or isinstance(operation, layout.Expand):
        return _broadcast(track, x, output)
    match operation:
        case Activation() | normalization.Dropout() | Detach():
            return track
        case normalization.BatchNorm(training=training):
            return track.gathered() if training and axis != 1 else track
        case Linear() | normalization.LayerNorm():
            return track.gathered() if position or axis == len(x) - 1 else track
        case normalization.LocalResponseNorm():
            return track.gathered() if axis == 1 else track
        case Conv() | ConvTranspose() if position or axis == 1:
            return track.gathered()
        case Conv() | ConvTranspose() | pooling.Pool() | pooling.Resize():
            if axis < 2:
                return track
            return _along(track, x, lambda field: _slid(operation, field, axis, shapes, output))
        case Softmax(axis=mixed) | LogSoftmax(axis=mixed):
            return _reduced(track, [mixed], keepdim=True)
        case reductions.Reduction(axes=axes, keepdim=keepdim):
            return _reduced(track, axes, keepdim)
        case reductions.ArgExtreme(axis=mixed, keepdim=keepdim):
            return _reduced(track, range(len(x)) if mixed is None else [mixed], keepdim)
        case MatMul() if min(map(len, shapes)) > 1:
            is_summed = axis == len(x) - 1 - position
            return track.gathered() if is_summed else _broadcast(track, x, output)
    return _moved(operation, track, x, output)


def _moved(operation: Operation, track: Track, x: Shape, output: Shape) -> Track:
    axis = track.axis
    assert axis is not None
    match operation:
        case Reshape():
            return _reshaped(track, x, output)
        case layout.Permute(order=order):
            return track._replace(axis=order.index(axis))
        case layout.Stack(axis=new):
            return track._replace(axis=axis + (new <= axis))
        case layout.Concatenate(axis=joint) if joint != axis:
            return track
        case layout.Concatenate() if len(x) == 2:  # features on their way to a linear layer
            return track.gathered()
        case layout.Flip(axes=axes) | layout.Roll(axes=axes) if axis not in axes:
            return track
        case layout.Tile(counts=counts) if counts[axis] == 1:
            return track
        case Pad(widths=widths) if any(widths[axis]):
            window = Window(1, before=widths[axis][0])
            return _along(track, x, lambda field: field.slid(window, output[axis]))
        case Pad():
            return track
        case indexing.Slice(key=key):
            return _sliced(track, key, x)
    raise _LostError


def _slid(layer: Operation, field: Field, axis: int, shapes: list[Shape], output: Shape) -> Field:
    match layer:
        case Conv():
            return field.slid(layer.windows(shapes[1])[axis - 2], output[axis])
        case ConvTranspose():
            return field.stamped(layer.windows(shapes[1])[axis - 2], output[axis])
        case pooling.Pool():
            return field.slid(layer.windows()[axis - 2], output[axis])
        case pooling.Upsample():
            return field.upsampled(layer, axis - 2)
    return field.pooled_to(output[axis])


def _along(track: Track, x: Shape, change: Callable[[Field], Field]) -> Track:
    """Changes the row of cells, which must be a whole axis."""
    if track.axis is None or x[track.axis] != track.field.length:
        raise _LostError
    field = change(track.field)
    return track._replace(field=field) if field.stride else Track(field.gathered(), None)


def _broadcast(track: Track, x: Shape, output: Shape) -> Track:
    assert track.axis is not None
    axis = track.axis + len(output) - len(x)
    return track._replace(axis=axis) if output[axis] == x[track.axis] else track.gathered()


def _reduced(track: Track, axes: Collection[int], keepdim: bool) -> Track:
    if track.axis is None or track.axis in axes:
        return track.gathered()
    dropped = 0 if keepdim else sum(axis < track.axis for axis in axes)
    return track._replace(axis=track.axis - dropped)


def _reshaped(track: Track, x: Shape, output: Shape) -> Track:
    assert track.axis is not None
    kept = len(x) - track.axis
    if x[-kept:] == output[-kept:]:
        return track._replace(axis=len(output) - kept)
    if track.field.length <= 1:
        return track.gathered()
    # A reshape keeps the cells' order, and so the distance between two cells of the row.
    distance = track.inner * math.prod(x[track.axis + 1 :])
    for axis, size in enumerate(output):
        inner, rest = divmod(distance, math.prod(output[axis + 1 :]) or 1)
        if inner and not rest and size % (inner * track.field.length) == 0:
            return Track(track.field, axis, inner)
    raise _LostError


def _sliced(track: Track, key: Sequence[Any], x: Shape) -> Track:
    whole = (None, None, None)
    parts: list[Any] = list(key) if indexing.ELLIPSIS in key else [*key, indexing.ELLIPSIS]
    at = parts.index(indexing.ELLIPSIS)
    parts[at : at + 1] = [whole] * (len(x) - sum(part is not None for part in parts) + 1)
    assert track.axis is not None
    own = [place for place, part in enumerate(parts) if part is not None][track.axis]
    axis = sum(not isinstance(part, int) for part in parts[:own])
    cells = range(x[track.axis])
    if isinstance(parts[own], int):
        return _along(track, x, lambda field: field.gathered([cells[parts[own]]]))
    kept = cells[slice(*parts[own])]
    if kept != cells:
        window = Window(1, kept.step, -kept.start)
        track = _along(track, x, lambda field: field.slid(window, len(kept)))
    return track._replace(axis=axis)
