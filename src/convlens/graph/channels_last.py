"""Finds the values whose channels are on the last axis, as inside a ConvNeXt block."""

from collections.abc import Callable, Iterable, Sequence

from convlens.graph.ir import Node, Ref, Traced
from convlens.graph.ops.layout import TO_CHANNELS_LAST, Permute


def propagate_channels_last(
    nodes: Sequence[Node], keeps_layout: Callable[[Ref], bool], known: Iterable[Ref] = ()
) -> set[Ref]:
    """A permute to (N, H, W, C) starts the layout, and nodes that keep a layout pass it on."""
    found = set(known)
    for index, node in enumerate(nodes):
        ref = Ref("node", index)
        if isinstance(node.operation, Permute):
            if node.operation.order == TO_CHANNELS_LAST:
                found.add(ref)
        elif not found.isdisjoint(node.reads()) and keeps_layout(ref):
            found.add(ref)
    return found


def channels_last_maps(traced: Traced) -> set[Ref]:
    """The feature maps of a traced model that have the shape (N, H, W, C)."""
    return propagate_channels_last(traced.graph.nodes, lambda ref: len(traced.shapes[ref]) == 4)
