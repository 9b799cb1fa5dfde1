"""Cuts a recording into pieces with one result each, so that fusion stays invisible.

A value that the user still holds ends a piece. Autograd then sees it as it would see any tensor.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from convlens.engine.plan import Plan
from convlens.graph.joins import Add, Reshape
from convlens.graph.operation import Input, Layer, Node, Operation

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
    nodes = [Node(*node) for node in recorded]
    inputs = [Input(*value) for value in outside]
    return [_segment(nodes, inputs, members) for members in _groups(nodes, held)]


def _groups(nodes: list[Node], held: tuple[bool, ...]) -> list[list[int]]:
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
                is_weight = position > 0 and isinstance(node.operation, Layer)
                readers[source] |= {result, _OUTSIDE} if in_numpy or is_weight else {result}
    return [groups[result] for result in sorted(groups)]


def _has_kernel(node: Node) -> bool:
    return isinstance(node.operation, Layer | Add | Reshape)


def _has_effect(node: Node) -> bool:
    return isinstance(node.operation, Layer) and bool(node.operation.written())


def _segment(nodes: list[Node], inputs: list[Input], members: list[int]) -> Segment:
    def described(source: int) -> Input:
        value = inputs[~source] if source < 0 else nodes[source]
        return Input(value.shape, value.needs_grad)

    last = nodes[members[-1]]
    if len(members) == 1 and not isinstance(last.operation, Layer):
        operands = tuple(source for source in last.sources if source is not None)
        wanted = tuple(last.needs_grad and described(source).needs_grad for source in operands)
        return Segment(last.operation, operands, wanted, members[-1])

    renamed: dict[int | None, int | None] = {None: None}
    sources: list[int] = []
    own_nodes: list[Node] = []
    for index in members:
        node = nodes[index]
        for source in node.sources:
            if source is not None and source not in renamed:
                renamed[source] = ~len(sources)
                sources.append(source)
        renamed[index] = len(own_nodes)
        own_nodes.append(node._replace(sources=tuple(renamed[s] for s in node.sources)))
    own_inputs = tuple(described(source) for source in sources)
    wanted = tuple(value.needs_grad for value in own_inputs)
    return Segment(_plan(tuple(own_nodes), own_inputs), tuple(sources), wanted, members[-1])


_plan = functools.lru_cache(maxsize=4 * CACHED_GRAPHS)(Plan)
