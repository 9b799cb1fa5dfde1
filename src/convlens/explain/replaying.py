"""Runs the nodes of a traced graph, and keeps, changes or differentiates some of their values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from convlens.autograd import Tensor, read, recording, set_grad_enabled, wrap
from convlens.autograd.recording import state
from convlens.errors import ShapeError
from convlens.graph.ir import INPUT, Graph, Ref, output_refs
from convlens.graph.operation import Array, Layer
from convlens.graph.ops.normalization import Dropout
from convlens.nn.programs import run_node

Change = Callable[[Array], Array]


class Replay:
    """A graph, and the tensors that it reads. Nothing here writes to them or gives them a grad."""

    def __init__(self, graph: Graph, tensors: Mapping[str, Tensor], constants: Mapping[str, Array]):
        self.nodes, self.outputs = graph.nodes, output_refs(graph.output)
        self.tensors = {**tensors, **{name: wrap(array) for name, array in constants.items()}}
        self.written = {ref for node in self.nodes for ref in graph.memory_of(node.writes)}
        self.last_reader: dict[Ref, int] = {}
        for index, node in enumerate(self.nodes):
            self.last_reader |= dict.fromkeys(node.reads(), index)
            if isinstance(node.operation, Layer):
                self.written.update(node.operands[place] for place in node.operation.written())

    def run(
        self, x: Array, keep: set[Ref], changes: Mapping[Ref, Change], leaf: Ref | None = None
    ) -> dict[Ref, Tensor]:
        """The values in `keep`. Gradients can flow back to `leaf`, and no further."""
        values = {Ref("tensor", name): self._own(name) for name in self.tensors}
        kept = {ref: values[ref] for ref in keep if ref in values}

        def settle(ref: Ref, tensor: Tensor) -> None:
            if ref in changes:
                tensor = _changed(tensor, changes[ref])
            if ref == leaf:
                tensor = wrap(read(tensor)).requires_grad_()
            if ref in keep:
                kept[ref] = tensor
                if ref in self.written and ref not in self.outputs:
                    tensor = tensor.clone()
            values[ref] = tensor

        end = max((ref.key + 1 for ref in keep if ref.kind == "node"), default=0)
        with _as_in_a_forward(), set_grad_enabled(leaf is not None):
            settle(INPUT, wrap(np.array(x, np.float32, order="C")))
            for index in range(end if keep.isdisjoint(self.outputs) else len(self.nodes)):
                settle(Ref("node", index), self._step(index, values))
            values.clear()
        return kept

    def _step(self, index: int, values: dict[Ref, Tensor]) -> Tensor:
        node = self.nodes[index]
        sources = [*node.operands, node.writes] if node.writes else node.operands
        operands: list[Any] = [values[x] if isinstance(x, Ref) else x for x in sources]
        for ref in node.reads():
            if self.last_reader[ref] == index:
                values.pop(ref, None)  # the engine fuses away only what nobody holds
        return operands[0] if isinstance(node.operation, Dropout) else run_node(node, operands)

    def _own(self, name: str) -> Tensor:
        tensor = self.tensors[name]
        if Ref("tensor", name) in self.written:
            return wrap(read(tensor).copy())
        return tensor.detach()  # the same storage, where the engine keeps its packed weights


@contextmanager
def _as_in_a_forward() -> Iterator[None]:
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
