"""Runs the nodes of a traced graph, and keeps, changes or differentiates some of their values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from convlens.autograd import recording
from convlens.autograd.grad_mode import set_grad_enabled
from convlens.autograd.recording import apply, read, state
from convlens.autograd.tensor import Tensor, wrap
from convlens.autograd.views import overwrite
from convlens.errors import ShapeError
from convlens.graph.interpreter import node_interpreter
from convlens.graph.ir import INPUT, Graph, Node, Ref, output_refs
from convlens.graph.operation import Array, Layer
from convlens.graph.ops.normalization import Dropout

Change = Callable[[Array], Array]


def run_node(node: Node, operands: list[Any]) -> Tensor:
    """Applies a node to tensors. If it writes in place, its target is the last operand."""
    operation = node.operation
    if node.composite is not None and state.tracer is not None:
        plain = node._replace(composite=None)
        return state.tracer.as_part_of(node.composite, lambda: run_node(plain, operands))
    if node.follows_grad and node.writes is None:
        is_identity = type(operation) is Dropout and not operation.training
        return operands[0] if is_identity and state.tracer is None else apply(operation, *operands)
    with set_grad_enabled(state.grad_enabled and node.follows_grad):
        if node.writes is None:
            return apply(operation, *operands)
        target = operands.pop()
        return overwrite(
            target, lambda old: apply(operation, *[old if x is target else x for x in operands])
        )


class Replay:
    """A graph, and the tensors that it reads. Nothing here writes to them or gives them a grad."""

    def __init__(self, graph: Graph, tensors: Mapping[str, Tensor], constants: Mapping[str, Array]):
        self.nodes, self.outputs = graph.nodes, output_refs(graph.output)
        self.tensors = {**tensors, **{name: wrap(array) for name, array in constants.items()}}
        self.written = {ref for node in self.nodes for ref in graph.memory_of(node.writes)}
        self.interpreter = node_interpreter(graph, outputs=[])
        for node in self.nodes:
            if isinstance(node.operation, Layer):
                self.written.update(node.operands[place] for place in node.operation.written())

    def run(
        self, x: Array, keep: set[Ref], changes: Mapping[Ref, Change], leaf: Ref | None = None
    ) -> dict[Ref, Tensor]:
        """The values in `keep`. Gradients can flow back to `leaf`, and no further."""
        needed = {*self.interpreter.tensors, *(ref for ref in keep if ref.kind == "tensor")}
        tensors = {ref: self._detached(ref) for ref in needed}
        kept = {ref: tensors[ref] for ref in keep if ref in tensors}

        def intercept(ref: Ref, tensor: Tensor) -> Tensor:
            if ref in changes:
                tensor = _changed(tensor, changes[ref])
            if ref == leaf:
                tensor = wrap(read(tensor)).requires_grad_()
            if ref in keep:
                kept[ref] = tensor
                if ref in self.written and ref not in self.outputs:
                    return tensor.clone()
            return tensor

        def execute(index: int, operands: list[Any]) -> Tensor:
            node = self.nodes[index]
            is_dropout = isinstance(node.operation, Dropout)
            result = operands[0] if is_dropout else run_node(node, operands)
            operands.clear()  # a held operand would end a fused segment
            return intercept(Ref("node", index), result)

        end = max((ref.key + 1 for ref in keep if ref.kind == "node"), default=0)
        with _inside_a_forward(), set_grad_enabled(leaf is not None):
            inputs = [intercept(INPUT, wrap(np.array(x, np.float32, order="C")))]
            inputs += [tensors[ref] for ref in self.interpreter.tensors]
            self.interpreter.run(inputs, execute, end if keep.isdisjoint(self.outputs) else None)
        return kept

    def _detached(self, ref: Ref) -> Tensor:
        tensor = self.tensors[ref.key]
        if ref in self.written:
            return wrap(read(tensor).copy())
        return tensor.detach()  # the same storage, where the engine keeps its packed weights


@contextmanager
def _inside_a_forward() -> Iterator[None]:
    """Layers wait until the end, so that the engine can fuse them."""
    recording.flush()
    state.modules.append(None)
    try:
        yield
        recording.flush()
    except BaseException:
        recording.discard()
        raise
    finally:
        state.modules.pop()


def _changed(tensor: Tensor, change: Change) -> Tensor:
    value = np.ascontiguousarray(change(read(tensor).copy()), tensor.dtype)
    if value.shape != (shape := tuple(tensor.shape)):
        raise ShapeError(f"A layer's value of {shape} cannot be replaced by {value.shape}.")
    return wrap(value)
