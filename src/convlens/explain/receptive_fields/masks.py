"""The exact set of input pixels that can affect some cells of a layer, whatever the weights.

The summary's fields are sizes. This walks a mask back through the graph, so it also shows the
gaps that dilation and strides leave, and the shapes that branches make.
"""

from __future__ import annotations

import numpy as np

from convlens.errors import UnsupportedError
from convlens.explain.receptive_fields.fields import Field
from convlens.graph.ir import INPUT, Detach, Node, Ref, Traced
from convlens.graph.operation import Array, Layer, Operation, Shape
from convlens.graph.ops import normalization, pooling, reductions
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.convolution import Conv, ConvTranspose, Linear
from convlens.graph.ops.products import MatMul
from convlens.graph.ops.softmax import LogSoftmax, Softmax
from convlens.graph.shape_inference import is_cell_by_cell
from convlens.graph.windows import Window

_PADDING = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pixels_behind(traced: Traced, ref: Ref, cells: Array) -> Array:
    """A mask of (H, W), from a mask in the shape of the value `ref`."""
    nodes = traced.graph.nodes[: ref.key + 1 if ref.kind == "node" else 0]
    from_input = {INPUT}
    for index, node in enumerate(nodes):
        if not from_input.isdisjoint(node.reads()):
            from_input.add(Ref("node", index))
    masks = {ref: cells}
    for index, node in reversed(list(enumerate(nodes))):
        if any(whole in masks for whole in traced.graph.memory_of(node.writes)):
            raise _lost("a write to part of a tensor")
        mask = masks.pop(Ref("node", index), None)
        for position, operand in enumerate(node.operands):
            if mask is not None and operand in from_input:
                behind = _behind(traced, node, position, mask)
                masks[operand] = masks.get(operand, False) | behind
    return np.asarray(masks.get(INPUT, np.zeros(traced.shapes[INPUT], bool)).any(axis=(0, 1)))


def _behind(traced: Traced, node: Node, position: int, mask: Array) -> Array:
    """The cells of one operand that the masked cells of a node read."""
    operation, shape = node.operation, traced.shapes[node.operands[position]]
    if isinstance(operation, Layer) and position:
        return np.full(shape, mask.any())
    if is_cell_by_cell(operation):
        return _any_onto(mask, shape)
    match operation:
        case normalization.BatchNorm(training=True):
            return _any_along(mask, (0, *range(2, mask.ndim)), shape)
        case Activation() | normalization.Dropout() | normalization.BatchNorm() | Detach():
            return mask
        case Linear() | normalization.LayerNorm():
            return _any_along(mask, (-1,), shape)
        case normalization.LocalResponseNorm():
            return _any_along(mask, (1,), shape)
        case Softmax(axis=axis) | LogSoftmax(axis=axis):
            return _any_along(mask, (axis,), shape)
        case reductions.Reduction(axes=axes):
            kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
            return np.broadcast_to(mask.reshape(kept), shape)
        case Conv(groups=groups) | ConvTranspose(groups=groups):
            by_group = np.asarray(mask.reshape(len(mask), groups, -1, *mask.shape[2:]).any(axis=2))
            behind = _behind_windows(operation, by_group, shape, traced.shapes[node.operands[1]])
            return behind.repeat(shape[1] // groups, axis=1)
        case pooling.Pool() | pooling.Resize():
            return _behind_windows(operation, mask, shape, ())
    return _behind_a_move(traced, node, position, mask)


def _behind_a_move(traced: Traced, node: Node, position: int, mask: Array) -> Array:
    """Where cells are only moved or summed, a gradient of ones goes where they came from."""
    operation = node.operation
    reads_values = operation.keeps_operands or operation.keeps_output
    are_floats = all(traced.dtypes[ref].kind == "f" for ref in node.reads())
    if (reads_values and not isinstance(operation, MatMul)) or not are_floats:
        raise _lost(type(operation).__name__)
    ones = [np.ones(traced.shapes[x], "f") if isinstance(x, Ref) else x for x in node.operands]
    pullback = operation.run(ones, [place == position for place in range(len(ones))]).pullback
    if pullback is None:
        raise _lost(type(operation).__name__)
    return np.asarray(pullback(mask.astype("f"), False)[position]) != 0


def _behind_windows(layer: Operation, mask: Array, x: Shape, weight: Shape) -> Array:
    for axis in range(2, len(x)):
        reads = _reads(layer, axis - 2, x[axis], mask.shape[axis], weight)
        counts = np.moveaxis(mask, axis, -1).astype("f") @ reads.astype("f")
        mask = np.moveaxis(counts > 0, -1, axis)
    return mask


def _reads(layer: Operation, axis: int, size: int, count: int, weight: Shape) -> Array:
    """(count, size): whether each output cell reads each input cell, along one axis."""
    match layer:
        case Conv():
            return _taps(layer.windows(weight)[axis], size, count, layer.padding_mode)
        case ConvTranspose():
            return _taps(layer.windows(weight)[axis], count, size).T
        case pooling.Pool():
            return _taps(layer.windows()[axis], size, count)
        case pooling.Upsample():
            field = Field(size).upsampled(layer, axis)
        case _:
            field = Field(size).pooled_to(count)
    spans = np.clip([field.span(cell) or field.common or () for cell in range(count)], 0, size - 1)
    return np.asarray((spans[:, :1] <= np.arange(size)) & (np.arange(size) <= spans[:, 1:]))


def _taps(window: Window, size: int, count: int, padding: str = "zeros") -> Array:
    starts = np.arange(count)[:, None] * window.stride
    places = starts + np.arange(window.kernel) * window.dilation
    widths = window.before, max(int(places.max()) + 1 - window.before - size, 0)
    if padding in _PADDING:
        cells = np.pad(np.arange(size), widths, _PADDING[padding])  # type: ignore[call-overload]
    else:
        cells = np.pad(np.arange(size), widths, constant_values=-1)
    return np.asarray((cells[places][..., None] == np.arange(size)).any(axis=1))


def _any_along(mask: Array, axes: tuple[int, ...], shape: Shape) -> Array:
    return np.broadcast_to(mask.any(axis=axes, keepdims=True), shape)


def _any_onto(mask: Array, shape: Shape) -> Array:
    """Undoes broadcasting."""
    sizes = (1,) * (mask.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.asarray(mask.any(axis=stretched, keepdims=True)).reshape(shape)


def _lost(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"A receptive field cannot be followed through {what}.\n  Choose a layer before it."
    )
