"""A graph as JSON, with its batch size left free. docs/graph-format.md describes the form.

Reading one only looks up operations by name and checks their settings: a file cannot run code.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from convlens.graph import settings
from convlens.graph.ir import INPUT, Call, CompositeCall, Graph, Node, Ref, output_refs
from convlens.graph.operation import OPERATIONS

DEEPEST = 100  # calls inside calls


def encode(graphs: Mapping[int, Graph]) -> dict[str, Any]:
    """One description of the graphs that a model gave at several batch sizes.

    Raises ValueError if no rule gives them all. Its message continues "The model …".
    """
    batches, forms = list(graphs), [_encode_graph(graph) for graph in graphs.values()]
    first = graphs[batches[0]]
    if len({(len(graph.nodes), tuple(graph.calls)) for graph in graphs.values()}) > 1:
        raise ValueError("does other operations at another batch size, as in a loop over images")
    nodes = []
    for index, node in enumerate(first.nodes):
        try:
            nodes.append(_merge([form["nodes"][index] for form in forms], batches))
        except ValueError:
            path = first.calls[node.call].path
            raise ValueError(
                f"has a {type(node.operation).__name__} in {path or 'forward'} that changes from "
                "call to call, or with the batch size in a way that cannot be stored"
            ) from None
    try:
        output = _merge([form["output"] for form in forms], batches)
    except ValueError:
        raise ValueError("returns something else at another batch size") from None
    return {"calls": forms[0]["calls"], "nodes": nodes, "output": output}


def decode(form: Any, batch: int, modules: Collection[str], tensors: Collection[str]) -> Graph:
    """The graph for one batch size. A damaged form raises LookupError, TypeError or ValueError."""
    calls = [Call(call["path"], call["parent"]) for call in form["calls"]]
    _require(calls[0] == Call("", None), "the first call is not the model's")
    for index, call in enumerate(calls[1:], 1):
        _require(call.path != "" and call.path in modules, f"there is no module {call.path!r}")
        _require(_is_index(call.parent, index), f"call {index} is inside no earlier call")
    nodes = [_decode_node(node, batch) for node in form["nodes"]]
    graph = Graph(nodes, calls, _decode_output(form["output"], batch))

    def check_refs(refs: list[Ref], known_nodes: int) -> None:
        for ref in refs:
            is_known = _is_index(ref.key, known_nodes) if ref.kind == "node" else ref.key in tensors
            _require(ref == INPUT or is_known, f"{ref.kind} {ref.key!r} is used but not defined")

    inside, newest = [0], 0
    for index, node in enumerate(nodes):
        _require(_is_index(node.call, len(calls)), f"node {index} belongs to no call")
        chain = graph.callers(node.call)
        _require(len(chain) <= DEEPEST, "its calls are nested too deeply")
        _require(all(c in inside or c > newest for c in chain), "its calls are out of order")
        inside, newest = chain, max(newest, node.call)
        check_refs(node.reads(), index)
    check_refs(output_refs(graph.output), len(nodes))
    return graph


def _encode_graph(graph: Graph) -> dict[str, Any]:
    return {
        "calls": [call._asdict() for call in graph.calls],
        "nodes": [_encode_node(node) for node in graph.nodes],
        "output": _encode_output(graph.output),
    }


def _encode_node(node: Node) -> dict[str, Any]:
    kind = type(node.operation)
    if not _is_built_in(kind):
        raise ValueError(f"uses {kind.__name__}, which is not one of convlens's operations")
    form = {
        "operation": kind.__name__,
        "fields": {name: _encode(value) for name, value in vars(node.operation).items()},
        "operands": [_encode(operand) for operand in node.operands],
        "call": node.call,
    }
    if not node.follows_grad:
        form["follows_grad"] = False
    if node.writes is not None:
        form["writes"] = _encode(node.writes)
    if node.composite is not None:
        form["composite"] = node.composite._asdict()
    return form


def _decode_node(form: Any, batch: int) -> Node:
    name = form["operation"]
    is_known = name in OPERATIONS and _is_built_in(OPERATIONS[name])
    _require(is_known, f"this version of convlens has no operation {name!r}")
    fields = {field: _decode(value, batch) for field, value in dict(form["fields"]).items()}
    operands = tuple(_decode(operand, batch) for operand in form["operands"])
    writes = _decode(form.get("writes"), batch)
    is_operand = [x is None or isinstance(x, Ref | int | float) for x in operands]
    _require(all(is_operand) and isinstance(writes, Ref | None), f"{name} has the wrong operands")
    follows_grad = bool(form.get("follows_grad", True))
    node = Node(OPERATIONS[name](**fields), operands, form["call"], follows_grad, writes)
    match form.get("composite"):
        case {"name": str(title), "number": int(number)} if title.isprintable():
            node = node._replace(composite=CompositeCall(title, number))
        case other:
            _require(other is None, f"{other!r} does not name a composite operation")
    settings.check(node)
    return node


def _encode_output(output: Any) -> Any:
    if isinstance(output, dict):
        return {"dict": [[_encode(key), _encode_output(x)] for key, x in output.items()]}
    if isinstance(output, list | tuple) and not isinstance(output, Ref):
        return {type(output).__name__: [_encode_output(value) for value in output]}
    return _encode(output)


def _decode_output(form: Any, batch: int) -> Any:
    match form:
        case {"dict": pairs}:
            return {_decode(key, batch): _decode_output(value, batch) for key, value in pairs}
        case {"list": values}:
            return [_decode_output(value, batch) for value in values]
        case {"tuple": values}:
            return tuple(_decode_output(value, batch) for value in values)
    return _decode(form, batch)


def _encode(value: Any) -> Any:
    match value:
        case Ref(kind, key):
            return {kind: key}
        case np.generic():
            return _encode(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case tuple():
            return [_encode(part) for part in value]
    raise ValueError(f"uses or returns a {type(value).__name__}, which a graph cannot hold")


def _decode(form: Any, batch: int) -> Any:
    match form:
        case None | bool() | int() | float() | str():
            return form
        case list():
            return tuple(_decode(part, batch) for part in form)
        case {"batch": [int(factor), int(offset)]}:
            return factor * batch + offset
        case {"input": 0}:
            return INPUT
        case {"node": int(index)}:
            return Ref("node", index)
        case {"tensor": str(name)}:
            return Ref("tensor", name)
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
    raise ValueError(f"{form!r} is not a value")


def _merge(forms: list[Any], batches: list[int]) -> Any:
    """What the forms share. A whole number that differs must be factor × batch + offset."""
    first = forms[0]
    if all(form == first for form in forms):
        return first
    kinds = {type(form) for form in forms}
    if kinds == {list}:
        return [_merge(list(parts), batches) for parts in zip(*forms, strict=True)]
    if kinds == {dict} and "node" not in first and all(f.keys() == first.keys() for f in forms):
        return {key: _merge([form[key] for form in forms], batches) for key in first}
    if kinds == {int}:
        factor = (forms[1] - first) // (batches[1] - batches[0])
        offset = first - factor * batches[0]
        if forms == [factor * batch + offset for batch in batches]:
            return {"batch": [factor, offset]}
    raise ValueError


def _is_built_in(kind: type) -> bool:
    """A class attribute could not say this, because a user's subclass would inherit it."""
    return kind.__module__.startswith("convlens.")


def _is_index(value: Any, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
