"""A convlens model as a PyTorch module, which replays its graph on PyTorch's tensors."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import torch

from convlens import nn
from convlens.errors import ShapeError
from convlens.graph.interpreter import Interpreter, node_interpreter
from convlens.graph.ir import Full, Graph, Node, Ref, map_output, output_refs
from convlens.graph.operation import Operation, Shape
from convlens.graph.ops.normalization import BatchNorm, Dropout
from convlens.interop.snapshot import at_batch, follows_batch, free_graph, require_known, snapshot
from convlens.interop.torch.export_ops import OPERATIONS
from convlens.nn.freezing import build_tree


class _Replay(NamedTuple):
    graph: Graph
    interpreter: Interpreter
    follow_batch: set[int]  # the nodes with a setting that depends on the batch size


class _Replays:
    """Made when first needed. PyTorch 2.6 cannot export a module whose own dict grows."""

    def __init__(self, description: dict[str, Any]) -> None:
        self._description = description
        self._made: dict[bool, _Replay] = {}

    def in_mode(self, training: bool) -> _Replay:
        if training not in self._made:
            graph = free_graph(self._description, training)
            interpreter = node_interpreter(graph, output_refs(graph.output))
            follow_batch = {i for i, node in enumerate(graph.nodes) if follows_batch(node)}
            self._made[training] = _Replay(graph, interpreter, follow_batch)
        return self._made[training]


class TorchSubmodule(torch.nn.Module):  # type: ignore[misc]
    """Holds the weights and the mode of one module of the original. The whole model runs it."""

    def __init__(self, path: str, kind: str, settings: str) -> None:
        super().__init__()
        self._kind, self._description = kind, settings

    def _get_name(self) -> str:
        return self._kind

    def extra_repr(self) -> str:
        return self._description

    def __getitem__(self, key: int | str) -> Any:
        """A child by position or by name, as in a Sequential or a ModuleDict."""
        return self._modules[key] if isinstance(key, str) else [*self._modules.values()][key]


class TorchGraph(TorchSubmodule):
    """What `to_torch` returns."""

    def __init__(self, model: nn.Module, input_shape: Shape) -> None:
        super().__init__("", type(model).__name__, "")
        self._frozen, arrays = snapshot(model, input_shape)
        self._replays = _Replays(self._frozen)
        forms = self._frozen["graphs"].values()
        used = [node["operation"] for form in forms for node in form.get("nodes", [])]
        problem = "convlens cannot give PyTorch these operations"
        require_known(used, OPERATIONS, problem, "Compute them outside the model.")
        build_tree(self, self._frozen, arrays, TorchSubmodule, torch.from_numpy, torch.nn.Parameter)
        for path, module in model.named_modules():
            self.get_submodule(path).training = module.training

    def forward(self, x: Any) -> Any:
        if list(x.shape[1:]) != self._frozen["input_shape"]:
            sizes = ", ".join(map(str, self._frozen["input_shape"]))
            raise ShapeError(
                f"This model was made for (N, {sizes}) but got {tuple(x.shape)}.\n"
                "  Resize the input, or call to_torch again for this size."
            )
        graph, interpreter, follow_batch = self._replays.in_mode(self.training)

        def execute(index: int, operands: list[Any]) -> Any:
            node = graph.nodes[index]
            target = None if node.writes is None else operands.pop()
            if index in follow_batch:
                node, operands = at_batch(node, x.shape[0]), at_batch(operands, x.shape[0])
            operation = self._in_own_mode(node, graph.calls[node.call].path)
            result = _run(operation, operands, target, node.follows_grad)
            return result.to(x.device) if type(operation) is Full else result

        tensors = [self._tensor(ref.key) for ref in interpreter.tensors]
        results = iter(interpreter.run([x, *tensors], execute))
        output = at_batch(graph.output, x.shape[0])
        return map_output(lambda value: next(results) if isinstance(value, Ref) else value, output)

    def _in_own_mode(self, node: Node, path: str) -> Operation:
        """A submodule can be in `eval()` while the rest trains, as frozen batch norms are."""
        operation = node.operation
        if not isinstance(operation, BatchNorm | Dropout):
            return operation
        module = self.get_submodule(path)
        needs_batch = isinstance(operation, BatchNorm) and node.operands[3] is None
        if module.training != self.training and not needs_batch:
            operation = dataclasses.replace(operation, training=module.training)
        count = getattr(module, "num_batches_tracked", None)
        if isinstance(operation, BatchNorm) and operation.training and count is not None:
            count.add_(1)
        return operation

    def _tensor(self, key: str) -> Any:
        path, _, name = key.rpartition(".")
        return getattr(self.get_submodule(path), name)


def _run(operation: Operation, operands: list[Any], target: Any, follows_grad: bool) -> Any:
    row = OPERATIONS[type(operation).__name__]
    with contextlib.nullcontext() if follows_grad else torch.no_grad():
        if target is None:
            return row(operation, *operands)
        # The gradient may need the values that are about to be overwritten.
        kept = [operand.clone() if operand is target else operand for operand in operands]
        return target.copy_(row(operation, *kept))
