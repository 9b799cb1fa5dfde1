"""A convlens model as a PyTorch module, which replays its graph on PyTorch's tensors."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np
import torch

from convlens import nn
from convlens.errors import ShapeError
from convlens.graph.ir import CONSTANT, INPUT, Full, Graph, Node, Ref, map_output, output_refs
from convlens.graph.operation import Array, Operation, Shape
from convlens.graph.ops.normalization import BatchNorm, Dropout
from convlens.interop.snapshot import at_batch, follows_batch, free_graph, require_known, snapshot
from convlens.interop.torch.export_ops import OPERATIONS


class _Replay(NamedTuple):
    graph: Graph
    last_readers: dict[Ref, int]  # the last node that needs each value
    follow_batch: set[int]  # the nodes with a setting that depends on the batch size


class _Replays:
    """Made when first needed. PyTorch 2.6 cannot export a module whose own dict grows."""

    def __init__(self, description: dict[str, Any]) -> None:
        self._description = description
        self._made: dict[bool, _Replay] = {}

    def in_mode(self, training: bool) -> _Replay:
        if training not in self._made:
            graph = free_graph(self._description, training)
            readers = {ref: i for i, node in enumerate(graph.nodes) for ref in node.reads()}
            readers |= dict.fromkeys(output_refs(graph.output), len(graph.nodes))
            follow_batch = {i for i, node in enumerate(graph.nodes) if follows_batch(node)}
            self._made[training] = _Replay(graph, readers, follow_batch)
        return self._made[training]


class Part(torch.nn.Module):  # type: ignore[misc]
    """Holds the weights and the mode of one module of the original. The whole model runs it."""

    def __init__(self, kind: str, settings: str) -> None:
        super().__init__()
        self._kind, self._description = kind, settings

    def _get_name(self) -> str:
        return self._kind

    def extra_repr(self) -> str:
        return self._description

    def __getitem__(self, key: int | str) -> Any:
        """A child by position or by name, as in a Sequential or a ModuleDict."""
        return self._modules[key] if isinstance(key, str) else [*self._modules.values()][key]


class TorchGraph(Part):
    """What `to_torch` returns."""

    def __init__(self, model: nn.Module, input_shape: Shape) -> None:
        super().__init__(type(model).__name__, "")
        self._frozen, arrays = snapshot(model, input_shape)
        self._replays = _Replays(self._frozen)
        forms = self._frozen["graphs"].values()
        used = [node["operation"] for form in forms for node in form.get("nodes", [])]
        problem = "convlens cannot give PyTorch these operations"
        require_known(used, OPERATIONS, problem, "Compute them outside the model.")
        self._add_parts()
        self._add_tensors(arrays)
        for path, module in model.named_modules():
            self.get_submodule(path).training = module.training

    def forward(self, x: Any) -> Any:
        if list(x.shape[1:]) != self._frozen["input_shape"]:
            sizes = ", ".join(map(str, self._frozen["input_shape"]))
            raise ShapeError(
                f"This model was made for (N, {sizes}) but got {tuple(x.shape)}.\n"
                "  Resize the input, or call to_torch again for this size."
            )
        graph, last_readers, follow_batch = self._replays.in_mode(self.training)
        values = {INPUT: x}

        def value_of(operand: Any) -> Any:
            if not isinstance(operand, Ref):
                return operand
            return self._tensor(operand.key) if operand.kind == "tensor" else values[operand]

        for index, node in enumerate(graph.nodes):
            if index in follow_batch:
                node = at_batch(node, x.shape[0])
            operation = self._in_own_mode(node, graph.calls[node.call].path)
            operands = [value_of(operand) for operand in node.operands]
            result = _run(operation, operands, value_of(node.writes), node.follows_grad)
            values[Ref("node", index)] = result.to(x.device) if type(operation) is Full else result
            for ref in node.reads():
                if last_readers[ref] == index:
                    values.pop(ref, None)
        return map_output(value_of, at_batch(graph.output, x.shape[0]))

    def _in_own_mode(self, node: Node, path: str) -> Operation:
        """A part can be in `eval()` while the rest trains, as frozen batch norms are."""
        operation = node.operation
        if not isinstance(operation, BatchNorm | Dropout):
            return operation
        part = self.get_submodule(path)
        needs_batch = isinstance(operation, BatchNorm) and node.operands[3] is None
        if part.training != self.training and not needs_batch:
            operation = dataclasses.replace(operation, training=part.training)
        count = getattr(part, "num_batches_tracked", None)
        if isinstance(operation, BatchNorm) and operation.training and count is not None:
            count.add_(1)
        return operation

    def _place(self, key: str) -> tuple[Any, str]:
        path, _, name = key.rpartition(".")
        return self.get_submodule(path), name

    def _tensor(self, key: str) -> Any:
        return getattr(*self._place(key))

    def _add_parts(self) -> None:
        for path, form in self._frozen["modules"].items():
            owner, name = self._place(path)
            if "same_as" in form:
                owner.add_module(name, self.get_submodule(form["same_as"]))
            else:
                owner.add_module(name, Part(form["type"], form["settings"]))

    def _add_tensors(self, arrays: dict[str, Array]) -> None:
        for key, form in self._frozen["tensors"].items():
            if "same_as" in form:
                tensor = self._tensor(form["same_as"])
            else:
                tensor = torch.from_numpy(np.array(arrays[key], order="C"))
                if form["kind"] == "parameter":
                    tensor = torch.nn.Parameter(tensor, form["requires_grad"])
            owner, name = self._place(key)
            if isinstance(tensor, torch.nn.Parameter):
                owner.register_parameter(name, tensor)
            else:
                owner.register_buffer(name, tensor, persistent=not key.startswith(CONSTANT))


def _run(operation: Operation, operands: list[Any], target: Any, follows_grad: bool) -> Any:
    row = OPERATIONS[type(operation).__name__]
    with contextlib.nullcontext() if follows_grad else torch.no_grad():
        if target is None:
            return row(operation, *operands)
        # The gradient may need the values that are about to be overwritten.
        kept = [operand.clone() if operand is target else operand for operand in operands]
        return target.copy_(row(operation, *kept))
