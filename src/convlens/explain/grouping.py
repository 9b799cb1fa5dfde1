"""Gathers a traced graph's nodes into layers, and names them."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from convlens import nn
from convlens.graph.ir import INPUT, Graph, Ref, Traced
from convlens.graph.operation import Layer


class Group(NamedTuple):
    name: str
    type: str
    indexes: list[int]  # of its nodes. The last gives its output


def layers_of(model: nn.Module, traced: Traced) -> list[Group]:
    """In the order in which they run. Work on the weights alone belongs to none."""
    graph, modules = traced.graph, dict(model.named_modules())
    found = []
    for indexes, is_module in _groups(model, graph, list(weights_by_node(graph, ()))):
        node, output = graph.nodes[indexes[0]], traced.shapes[Ref("node", indexes[-1])]
        path = graph.calls[node.call].path
        kind = type(modules[path]).__name__ if is_module else node.display_name(output)
        name = path if is_module and path else f"{path}.{_snake_case(kind)}".lstrip(".")
        found.append(Group(name, kind, indexes))
    return found


def weights_by_node(graph: Graph, parameters: Iterable[Ref]) -> dict[int, set[Ref]]:
    """The nodes that depend on the input, each with the parameters that it uses."""
    made_from = {ref: {ref} for ref in parameters}  # also weights that are reshaped or scaled first
    from_input = {INPUT}
    weights = {}
    for index, node in enumerate(graph.nodes):
        used: set[Ref] = set().union(*[made_from.get(ref, ()) for ref in node.reads()])
        if from_input.isdisjoint(node.reads()):
            made_from[Ref("node", index)] = used
            continue
        weights[index] = used
        from_input.add(Ref("node", index))
        from_input.update(graph.memory_of(node.writes))
    return weights


def _groups(model: nn.Module, graph: Graph, indexes: list[int]) -> list[tuple[list[int], bool]]:
    """The nodes of each row, and whether they are a whole module: one layer, and its reshapes."""
    containers = {
        graph.calls[call].parent for node in graph.nodes for call in graph.callers(node.call)
    }
    is_layer = vars(nn).get(type(model).__name__) is type(model)
    if not is_layer or isinstance(model, nn.GraphModule):
        containers.add(0)
    groups = []
    for call, run in itertools.groupby(indexes, lambda index: graph.nodes[index].call):
        members = list(run)
        operations = graph.by_operation(members)
        firsts = [graph.nodes[parts[0]] for parts in operations]
        layers = [node for node in firsts if node.composite or isinstance(node.operation, Layer)]
        if call in containers or len(layers) > 1:
            groups += [(parts, False) for parts in operations]
        else:
            groups.append((members, True))
    return groups


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower()
