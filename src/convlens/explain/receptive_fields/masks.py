"""The exact set of input pixels that can affect some cells of a layer, whatever the weights.

The summary's fields are sizes. This walks a mask back through the graph, so it also shows the
gaps that dilation and strides leave, and the shapes that branches make.
"""

from __future__ import annotations

import numpy as np

from convlens.errors import UnsupportedError
from convlens.graph.dependence import AxisMap
from convlens.graph.ir import INPUT, Node, Ref, Traced
from convlens.graph.operation import Array


def input_mask(traced: Traced, ref: Ref, cells: Array) -> Array:
    """A mask of (H, W), from a mask in the shape of the value `ref`."""
    nodes = traced.graph.nodes[: ref.key + 1 if ref.kind == "node" else 0]
    from_input = {INPUT}
    for index, node in enumerate(nodes):
        if not from_input.isdisjoint(node.reads()):
            from_input.add(Ref("node", index))
    masks = {ref: cells}
    for index, node in reversed(list(enumerate(nodes))):
        if any(whole in masks for whole in traced.graph.memory_of(node.writes)):
            raise _unsupported("a write to part of a tensor")
        mask = masks.pop(Ref("node", index), None)
        for position, operand in enumerate(node.operands):
            if mask is not None and operand in from_input:
                read = _cells_read(traced, node, position, mask)
                masks[operand] = masks.get(operand, False) | read
    return np.asarray(masks.get(INPUT, np.zeros(traced.shapes[INPUT], bool)).any(axis=(0, 1)))


def _cells_read(traced: Traced, node: Node, position: int, mask: Array) -> Array:
    """The cells of one operand that the masked cells of a node read."""
    operation, shape = node.operation, traced.shapes[node.operands[position]]
    if operation.is_reshape:
        return mask.reshape(shape)
    shapes = [traced.shapes.get(operand, ()) for operand in node.operands]
    maps = operation.dependence(position, shapes, mask.shape)
    if maps is None:
        return _by_gradient(traced, node, position, mask)
    # Give the mask an axis for each map, of size 1 where all output cells read the same.
    sizes = [1 if axis.to is None else mask.shape[axis.to] for axis in maps]
    followed = [axis.to for axis in maps if axis.to is not None]
    mask = np.moveaxis(mask, followed, range(len(followed)))
    mask = np.reshape(mask.any(axis=tuple(range(len(followed), mask.ndim))), sizes)
    for place, axis in enumerate(maps):
        if not (axis.is_same or axis.is_whole):
            mask = np.moveaxis(_along_first_axis(axis, np.moveaxis(mask, place, 0)), 0, place)
    return np.broadcast_to(mask, [axis.size for axis in maps]).reshape(shape)


def _along_first_axis(axis: AxisMap, mask: Array) -> Array:
    cells, is_read, _ = axis.table(len(mask))
    read = np.zeros((axis.size, *mask.shape[1:]), bool)
    for cell in np.flatnonzero(is_read.any(axis=1) & mask.any(axis=tuple(range(1, mask.ndim)))):
        read[cells[cell, is_read[cell]]] |= mask[cell]
    return read


def _by_gradient(traced: Traced, node: Node, position: int, mask: Array) -> Array:
    """Where cells are only moved or summed, a gradient of ones goes where they came from."""
    operation = node.operation
    reads_values = operation.keeps_operands or operation.keeps_output
    are_floats = all(traced.dtypes[ref].kind == "f" for ref in node.reads())
    if reads_values or not are_floats:
        raise _unsupported(type(operation).__name__)
    ones = [np.ones(traced.shapes[x], "f") if isinstance(x, Ref) else x for x in node.operands]
    pullback = operation.run(ones, [place == position for place in range(len(ones))]).pullback
    if pullback is None:
        raise _unsupported(type(operation).__name__)
    return np.asarray(pullback(mask.astype("f"), False)[position]) != 0


def _unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"A receptive field cannot be followed through {what}.\n  Choose a layer before it."
    )
