"""Describes a model as JSON and arrays, and reads the pieces of that description back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from convlens.autograd.tracing import checked_input_shape, trace
from convlens.errors import RunError, ShapeError
from convlens.graph import serialize, settings
from convlens.graph.ir import CONSTANT, Graph, Ref, Traced, map_output
from convlens.graph.operation import Array, Shape
from convlens.nn.module import Module
from convlens.nn.parameter import Parameter
from convlens.nn.programs import Place

FORMAT = 1
MODES = {False: "eval", True: "train"}
# Two sizes give the rule by which a number follows the batch, and a third, far off, tests it.
BATCH_SIZES = (2, 3, 67)


class _UnstorableError(Exception):
    """Its message continues "The model …"."""


class EvaluationOnlyError(RunError):
    """A stored model was run in training, for which it has no graph."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This model was stored for evaluation only: in training it {reason}.\n"
            "  Call model.eval(), or load its state_dict into the original class."
        )
        self.reason = reason


def freeze(model: Module, input_shape: Shape) -> tuple[dict[str, Any], dict[str, Array]]:
    """The model as JSON, and the arrays that it needs besides those of its state dict.

    `input_shape` has no batch axis. The model is left as it was.
    """
    input_shape = checked_input_shape(input_shape)
    constants: dict[str, Array] = {}
    try:
        graphs = {"eval": _describe_graph(model, input_shape, False, constants)}
    except _UnstorableError as error:
        raise RunError(
            f"{type(model).__name__} cannot be stored as a graph, because it {error}.\n"
            "  A graph does the same operations for every input: in forward and hooks, use no "
            "item(), numpy() or `if` on a tensor, and work on the whole batch at once.\n"
            "  To keep only the weights, use convlens.save(model.state_dict(), path)."
        ) from None
    try:
        graphs["train"] = _describe_graph(model, input_shape, True, constants)
    except _UnstorableError as error:  # the weights can still predict, so they are not lost
        graphs["train"] = {"refused": str(error)}
    except EvaluationOnlyError as error:
        graphs["train"] = {"refused": error.reason}
    modules, tensors = _describe_tree(model)
    for name, array in constants.items():
        tensors[name] = {"kind": "constant", "shape": [*array.shape], "dtype": array.dtype.name}
    description = {
        "format": FORMAT,
        "input_shape": list(input_shape),
        "modules": modules,
        "tensors": tensors,
        "graphs": graphs,
    }
    return description, constants


def stored_graph(description: Mapping[str, Any], training: bool, batch: int) -> Graph:
    form = description["graphs"][MODES[training]]
    if "refused" in form:
        raise EvaluationOnlyError(form["refused"])
    return serialize.decode(form, batch, description["modules"], description["tensors"])


def build_tree(
    model: Any,
    description: Mapping[str, Any],
    arrays: Mapping[str, Array],
    new_module: Callable[[str, str, str], Any],
    new_tensor: Callable[[Array], Any],
    new_parameter: Callable[[Any, bool], Any],
) -> dict[str, Place]:
    """Adds the described submodules and tensors to an empty module, convlens's or PyTorch's.

    `new_module` takes a path, a class name and settings to print. Returns where each one is.
    """
    modules = {"": model}
    places: dict[str, Place] = {}

    def new_place(key: str) -> Place:
        path, _, name = key.rpartition(".")
        if hasattr(modules[path], name):
            raise ValueError(f"nothing can be named {key!r}")
        places[key] = modules[path], name
        return places[key]

    for path, form in description["modules"].items():
        owner, name = new_place(path)
        if "same_as" not in form:
            modules[path] = new_module(path, form["type"], str(form["settings"]))
        elif owner in modules[form["same_as"]].modules():
            raise ValueError(f"{path!r} is the same as a module that contains it")
        else:
            modules[path] = modules[form["same_as"]]
        owner.add_module(name, modules[path])

    tensors: dict[str, tuple[Any, bool]] = {}  # each with whether it is a parameter
    for key, form in description["tensors"].items():
        if "same_as" in form:
            tensor, is_parameter = tensors[form["same_as"]]
        else:
            tensor = new_tensor(_stored_array(key, form, arrays))
            if is_parameter := form["kind"] == "parameter":
                tensor = new_parameter(tensor, bool(form["requires_grad"]))
        tensors[key] = tensor, is_parameter
        owner, name = new_place(key)
        if is_parameter:
            owner.register_parameter(name, tensor)
        else:
            owner.register_buffer(name, tensor, persistent=not key.startswith(CONSTANT))
    return places


def _stored_array(key: str, form: Mapping[str, Any], arrays: Mapping[str, Array]) -> Array:
    if key not in arrays:
        raise ValueError(f"its weights lack {key!r}")
    array = np.array(arrays[key], order="C")
    found, expected = (list(array.shape), array.dtype.name), (form["shape"], form["dtype"])
    if found != expected or array.dtype.name not in settings.DTYPES:
        raise ValueError(f"{key!r} should be {expected} but is {found}")
    return array


def _describe_tree(model: Module) -> tuple[dict[str, Any], dict[str, Any]]:
    first_names: dict[int, str] = {}
    modules: dict[str, Any] = {}
    owners = {""}  # the paths that do not pass through a second name of a module
    for path, module in model.named_modules(remove_duplicate=False):
        if not path or path.rpartition(".")[0] not in owners:
            continue
        if first_names.setdefault(id(module), path) == path:
            modules[path] = {"type": type(module).__name__, "settings": module.extra_repr()}
            owners.add(path)
        else:
            modules[path] = {"same_as": first_names[id(module)]}
    tensors: dict[str, Any] = {}
    for key, tensor in model.state_dict(keep_vars=True).items():
        if key.rpartition(".")[0] not in owners:
            continue
        if first_names.setdefault(id(tensor), key) != key:
            tensors[key] = {"same_as": first_names[id(tensor)]}
            continue
        tensors[key] = {"kind": "buffer", "shape": [*tensor._shape], "dtype": tensor.dtype.name}
        if isinstance(tensor, Parameter):
            tensors[key] |= {"kind": "parameter", "requires_grad": tensor.requires_grad}
    return modules, tensors


def _describe_graph(
    model: Module, input_shape: Shape, training: bool, constants: dict[str, Array]
) -> dict[str, Any]:
    graphs: dict[int, Graph] = {}
    for batch in BATCH_SIZES:
        try:
            traced = trace(model, (batch, *input_shape), training)
        except ShapeError as error:
            if not graphs:
                raise
            cause = str(error).partition("\n")[0].rstrip(".")
            raise _UnstorableError(f"fails on a batch of {batch}: {cause}") from error
        if traced.data_dependence:
            raise _UnstorableError(traced.data_dependence[0])
        graphs[batch] = _with_pooled_constants(traced, constants)
    try:
        for node in graphs[BATCH_SIZES[0]].nodes:
            settings.check(node)
    except ValueError as error:
        raise _UnstorableError(f"would not open again: {error}") from error
    try:
        return serialize.encode(graphs)
    except ValueError as error:
        raise _UnstorableError(str(error)) from error


def _with_pooled_constants(traced: Traced, pool: dict[str, Array]) -> Graph:
    """The graph, with equal constants under one name in every trace."""
    names = {}
    for name, array in traced.constants.items():
        equal = (key for key, known in pool.items() if _is_same(known, array))
        names[name] = next(equal, f"{CONSTANT}{len(pool)}")
        pool[names[name]] = array

    def renamed(value: Any) -> Any:
        is_constant = isinstance(value, Ref) and value.key in names
        return Ref("tensor", names[value.key]) if is_constant else value

    graph = traced.graph
    nodes = [node._replace(operands=tuple(map(renamed, node.operands))) for node in graph.nodes]
    return Graph(nodes, graph.calls, map_output(renamed, graph.output))


def _is_same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True)
