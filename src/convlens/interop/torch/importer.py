"""A PyTorch module as a convlens model, by way of `torch.export`."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.fx.node import map_aggregate

from convlens import nn
from convlens.autograd import Tensor, overwrite
from convlens.autograd.pytorch_files import from_pytorch
from convlens.autograd.tracing import checked_input_shape
from convlens.errors import ArgumentError, UnsupportedError
from convlens.graph.operation import Shape
from convlens.interop.importing import ModelBuilder, OperatorCall, Values, refusing_other_arguments
from convlens.interop.snapshot import require_known
from convlens.interop.torch.import_ops import OPERATORS
from convlens.nn.freezing import EvaluationOnlyError
from convlens.nn.graph_module import GraphModule

# Where and how a tensor lies in memory changes no value.
_PLACEMENT = ("device", "layout", "memory_format", "pin_memory")


class _Exported(NamedTuple):
    """What the module does in one mode."""

    exported: Any
    operators: list[OperatorCall]
    takes_any_batch: bool  # len(x), for one, fixes the batch size in an export


def import_module(module: Any, input_shape: Shape) -> GraphModule:
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    shape = checked_input_shape(input_shape)
    programs: dict[bool, _Exported] = {}
    can_train = True

    def compute(x: Tensor) -> Any:
        nonlocal can_train
        training = builder.model.training
        try:
            if training not in programs or not programs[training].takes_any_batch:
                programs[training] = _program(module, tuple(x.shape), training)
            return _replay(programs[training], builder, x)
        except UnsupportedError as error:
            if not training:
                raise
            can_train = False  # it can still predict, and be explained
            cause = str(error).partition("\n")[0].rstrip(".")
            raise EvaluationOnlyError(f"could not be imported ({cause})") from error

    builder = _with_state_of(module, ModelBuilder(type(module).__name__, compute))
    return builder.finished(shape).train(module.training and can_train)


def _with_state_of(module: Any, builder: ModelBuilder) -> ModelBuilder:
    first_paths: dict[int, str] = {}
    for path, child in list(module.named_modules(remove_duplicate=False))[1:]:
        first = first_paths.setdefault(id(child), path)
        if first == path:
            builder.add_module(path, child._get_name(), child.extra_repr())
        else:
            owner, name = builder.place(path)
            owner.add_module(name, getattr(*builder.place(first)))
    copies: dict[int, Tensor] = {}
    for key, tensor in module.state_dict(keep_vars=True).items():
        if id(tensor) not in copies:
            copies[id(tensor)] = _converted(tensor)
            if isinstance(tensor, torch.nn.Parameter):
                copies[id(tensor)] = nn.Parameter(copies[id(tensor)], tensor.requires_grad)
        builder.add_tensor(key, copies[id(tensor)])
    return builder


def _converted(tensor: Any) -> Tensor:
    return from_pytorch(tensor.float() if tensor.is_floating_point() else tensor)


@contextmanager
def _in_mode(module: Any, training: bool) -> Iterator[None]:
    modes = [(child, child.training) for child in module.modules()]
    try:
        module.train(training)
        yield
    finally:
        for child, mode in modes:
            child.training = mode


def _program(module: Any, shape: Shape, training: bool) -> _Exported:
    example = next(module.parameters(), torch.zeros(())).new_zeros(shape)
    free_batch = ({0: torch.export.Dim.AUTO},)
    try:
        with _in_mode(module, training):
            exported = torch.export.export(
                module, (example,), dynamic_shapes=free_batch, strict=False
            )
    except Exception as error:  # the user's forward can raise anything
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UnsupportedError(
            f"torch.export cannot follow {type(module).__name__} on a batch of {shape}: {cause}.\n"
            "  Check input_shape, which has no batch axis, and use no `if` on a tensor's values."
        ) from error
    nodes = _needed_nodes(exported)
    require_known(
        [_converter_name(node) for node in nodes],
        OPERATORS,
        f"{type(module).__name__} uses operators that convlens lacks",
        "Replace the layers that use them, or import only the part before them.",
    )
    paths = {path for path, _ in module.named_modules(remove_duplicate=False) if path}
    operators = []
    for node in nodes:
        stack = node.meta.get("nn_module_stack", {})
        calls = tuple((call, path) for call, (path, _) in stack.items() if path in paths)
        operators.append(OperatorCall(functools.partial(_run, node), calls))
    [name] = exported.graph_signature.user_inputs
    batch = next(node for node in exported.graph.nodes if node.name == name).meta["val"].shape[0]
    return _Exported(exported, operators, not is_concrete_int(batch))


def _needed_nodes(exported: Any) -> list[Any]:
    """Without PyTorch's checks, and its counting of batches, which batch norm does for itself."""
    buffers = exported.graph_signature.inputs_to_buffers
    needed: dict[Any, None] = {}
    for node in reversed(exported.graph.nodes):
        is_read = any(user in needed or user.op == "output" for user in node.users)
        written = node
        while _works_in_place(written):
            written = written.args[0]
        is_count = buffers.get(str(written), "").endswith("num_batches_tracked")
        if node.op == "call_function" and (is_read or (written is not node and not is_count)):
            needed[node] = None
    return list(reversed(needed))


def _works_in_place(node: Any) -> bool:
    schema = getattr(getattr(node, "target", None), "_schema", None)
    return schema is not None and schema.is_mutable


def _converter_name(node: Any) -> str:
    name = node.target.__name__.partition(".")[0]
    library = getattr(node.target, "namespace", None) or node.target.__module__.lstrip("_")
    if library != "aten":
        return f"{library}.{name}"
    return name.removesuffix("_")


def _run(node: Any, values: Values) -> None:
    def value_of(argument: Any) -> Any:
        if isinstance(argument, torch.dtype):
            kind = torch.float32 if argument.is_floating_point else argument
            return torch.zeros((), dtype=kind).numpy().dtype
        return values[argument.name] if isinstance(argument, torch.fx.Node) else argument

    args = [_as_plain(map_aggregate(argument, value_of)) for argument in node.args]
    kwargs = {
        name: _as_plain(map_aggregate(argument, value_of))
        for name, argument in node.kwargs.items()
        if name not in _PLACEMENT
    }
    converter = OPERATORS[_converter_name(node)]
    with refusing_other_arguments(f"this form of {node.target}"):
        if _works_in_place(node):
            values[node.name] = overwrite(args[0], lambda old: converter(old, *args[1:], **kwargs))
        else:
            values[node.name] = converter(*args, **kwargs)


def _as_plain(argument: Any) -> Any:
    return tuple(argument) if isinstance(argument, list) else argument


def _replay(program: _Exported, builder: ModelBuilder, x: Tensor) -> Any:
    exported, own = program.exported, builder.model.state_dict(keep_vars=True)
    values: Values = {}
    for spec in exported.graph_signature.input_specs:
        if spec.target is None:
            values[spec.arg.name] = x
        elif spec.target in own:
            values[spec.arg.name] = own[spec.target]
        else:
            values[spec.arg.name] = _converted(exported.constants[spec.target])
    builder.run(program.operators, values)
    outputs = [
        values[output.name] if isinstance(output, torch.fx.Node) else output
        for output in list(exported.graph.nodes)[-1].args[0]
    ]
    return exported.call_spec.out_spec.unflatten(outputs)
