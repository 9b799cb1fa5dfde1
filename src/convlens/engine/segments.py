"""Cuts a recording into pieces with one result each, so that fusion stays invisible.

A value that the user still holds ends a piece. Autograd then sees it as it would see any tensor.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from convlens.engine.lowering.passes import LOWERINGS, is_elementwise
from convlens.engine.plan import Plan
from convlens.graph.ir import Input, PlanNode
from convlens.graph.operation import Layer, Operation, Shape
from convlens.graph.ops.arithmetic import Multiply
from convlens.graph.ops.convolution import Linear
from convlens.graph.ops.layout import TO_CHANNELS_LAST, Permute
from convlens.graph.ops.normalization import LayerNorm

CACHED_GRAPHS = 128
_OUTSIDE = -1  # a reader that needs a value in PyTorch's layout


class Segment(NamedTuple):
    work: Plan | Operation
    sources: tuple[int, ...]  # in the recording
    wanted: tuple[bool, ...]  # which of them need a gradient
    result: int


@functools.lru_cache(maxsize=CACHED_GRAPHS)
def split(
    recorded: tuple[Any, ...], outside: tuple[Any, ...], held: tuple[bool, ...]
) -> list[Segment]:
    """The segments that compute the held nodes, in an order in which they can run."""
    nodes: list[PlanNode] = []
    for node in (PlanNode(*fields) for fields in recorded):
        nodes.append(node._replace(channels_last=_gives_channels_last(node, nodes)))
    inputs = [Input(*value) for value in outside]
    return [_segment(nodes, inputs, members) for members in _groups(nodes, held)]


def _groups(nodes: list[PlanNode], held: tuple[bool, ...]) -> list[list[int]]:
    """The nodes of each segment. A node joins its readers if they are all in one segment."""
    readers: list[set[int]] = [set() for _ in nodes]
    groups: dict[int, list[int]] = {}
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if not (held[index] or readers[index] or _has_effect(node)):
            continue
        ends_segment = held[index] or len(readers[index]) != 1
        # A view that ends a segment is made in NumPy, so that it shares its source's memory.
        in_numpy = not _has_kernel(node) or (ends_segment and node.operation.is_view)
        result = index if ends_segment or in_numpy else next(iter(readers[index]))
        groups.setdefault(result, []).insert(0, index)
        for position, source in enumerate(node.sources):
            if source is not None and source >= 0:
                stays = not in_numpy and _takes_as_maps(node, position, nodes[source])
                readers[source] |= {result} if stays else {result, _OUTSIDE}
    return [groups[result] for result in sorted(groups)]


def _has_kernel(node: PlanNode) -> bool:
    return type(node.operation) in LOWERINGS


def _gives_channels_last(node: PlanNode, earlier: list[PlanNode]) -> bool:
    if isinstance(node.operation, Permute):
        return node.operation.order == TO_CHANNELS_LAST
    if isinstance(node.operation, Linear | LayerNorm):
        return len(node.shape) > 2
    sources = [earlier[s] for s in node.sources if s is not None and s >= 0]
    return is_elementwise(node.operation) and any(source.channels_last for source in sources)


def _takes_channels_last(node: PlanNode) -> bool:
    return node.channels_last != isinstance(node.operation, Permute)


def _is_weight(node: PlanNode, position: int, shape: Shape) -> bool:
    """Whether an operand is the same for every image. Kernels read those in PyTorch's layout."""
    if isinstance(node.operation, Multiply):
        return len(shape) != len(node.shape) or shape[:1] != node.shape[:1]
    return position > 0 and isinstance(node.operation, Layer)


def _takes_as_maps(node: PlanNode, position: int, source: PlanNode) -> bool:
    agrees = source.channels_last == _takes_channels_last(node)
    return agrees and not _is_weight(node, position, source.shape)


def _has_effect(node: PlanNode) -> bool:
    return isinstance(node.operation, Layer) and bool(node.operation.written())


def _segment(nodes: list[PlanNode], inputs: list[Input], members: list[int]) -> Segment:
    def described(source: int) -> Input:
        value = inputs[~source] if source < 0 else nodes[source]
        return Input(value.shape, value.needs_grad)

    last = nodes[members[-1]]
    if len(members) == 1 and not isinstance(last.operation, Layer):
        operands = tuple(source for source in last.sources if source is not None)
        wanted = tuple(last.needs_grad and described(source).needs_grad for source in operands)
        return Segment(last.operation, operands, wanted, members[-1])

    places = {index: place for place, index in enumerate(members)}
    outside: dict[tuple[int, bool], int] = {}  # by source and layout
    own_nodes = []
    for node in (nodes[index] for index in members):
        renamed: list[int | None] = []
        for position, source in enumerate(node.sources):
            if source is None or source in places:
                renamed.append(source if source is None else places[source])
            else:
                is_maps = not _is_weight(node, position, described(source).shape)
                key = (source, is_maps and _takes_channels_last(node))
                renamed.append(outside.setdefault(key, ~len(outside)))
        own_nodes.append(node._replace(sources=tuple(renamed)))
    sources = [source for source, _ in outside]
    own_inputs = tuple(described(s)._replace(channels_last=last) for s, last in outside)
    wanted = tuple(value.needs_grad for value in own_inputs)
    return Segment(_plan(tuple(own_nodes), own_inputs), tuple(sources), wanted, members[-1])


_plan = functools.lru_cache(maxsize=4 * CACHED_GRAPHS)(Plan)
