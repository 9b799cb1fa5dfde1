"""Runs any model by its traced graph, to read, change or differentiate what is inside.

    probe = Probe(model, x.shape)
    seen = probe.run(x, keep=["conv1"], replace={"conv2": switch_off([3])})
    seen.output, seen.values["conv1"]

The graph is that of evaluation mode. The model, its mode, its gradients and the random stream stay
as they are. Weights are read at each run. One probe can serve several threads.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convlens import nn
from convlens.autograd import Tensor, grad, read, recording, set_grad_enabled, wrap
from convlens.autograd.recording import state
from convlens.autograd.tracing import trace
from convlens.errors import ShapeError, UnsupportedError
from convlens.explain.taps import Tap, Taps
from convlens.graph.normalization import Dropout
from convlens.graph.operation import Array, Layer, Shape
from convlens.graph.softmax import LogSoftmax, Softmax
from convlens.graph.traced import INPUT, Ref, Traced, output_refs
from convlens.nn.programs import _run_node

Change = Callable[[Array], Array]
CACHED_SHAPES = 8
_tracing = threading.RLock()  # tracing borrows the model's mode for a moment


class Seen(NamedTuple):
    """`values` has the layers that were asked for, under the keys that they were asked by."""

    output: Array
    values: dict[Any, Array]


class Slope(NamedTuple):
    output: Array  # of the layer `of`
    value: Array  # of the layer `at`
    gradient: Array


class Probe:
    """A model, traced for batches of this shape. Other shapes are traced when they first come.

    A layer is given as "input", a name from `layers`, a module, a module's path, or a `Ref`.
    """

    def __init__(self, model: nn.Module, shape: Sequence[int]) -> None:
        self.model, self.shape = model, tuple(shape)
        self._replays: dict[Shape, _Replay] = {}
        replay = self._replay(self.shape)
        self.traced, self.layers, self.find = replay.traced, replay.taps.layers, replay.taps.find

    def run(
        self,
        x: Array,
        keep: Iterable[Any] = (),
        replace: Mapping[Any, Change] | None = None,
        until: Any = None,
    ) -> Seen:
        """`replace` maps a layer to a function from a copy of its value to the one to go on with.

        `until` ends the run at a layer, whose value is then the output.
        """
        replay = self._replay(x.shape)
        kept = {layer: replay.taps.find(layer).ref for layer in keep}
        changes = {replay.taps.find(layer).ref: change for layer, change in (replace or {}).items()}
        end = replay.output if until is None else replay.taps.find(until).ref
        tensors = replay.run(x, {end, *kept.values()}, changes)
        return Seen(read(tensors[end]), {layer: read(tensors[ref]) for layer, ref in kept.items()})

    def scores(self, x: Array) -> Array:
        """(N, classes), from before the model's last softmax if it ends in one."""
        return self.run(x, until=self._replay(x.shape).scores).output.reshape(len(x), -1)

    def gradient(self, x: Array, at: Any, weigh: Change, of: Any = None) -> Slope:
        """The gradient, at one layer, of `(weigh(output) * output).sum()`.

        The output is that of the layer `of`, or else the class scores. The backward pass goes no
        further than `at`, and computes no gradient for any weight.
        """
        replay = self._replay(x.shape)
        start = replay.taps.find(at).ref
        end = replay.scores if of is None else replay.taps.find(of).ref
        tensors = replay.run(x, {start, end}, {}, start)
        value, output = read(tensors[start]), read(tensors[end])
        upstream = wrap(np.asarray(weigh(output), np.float32).reshape(output.shape))
        found = None
        if tensors[end].requires_grad:
            (found,) = grad(tensors[end], tensors[start], upstream, allow_unused=True)
        return Slope(output, value, np.zeros_like(value) if found is None else read(found))

    def _replay(self, shape: Shape) -> _Replay:
        with _tracing:
            if shape not in self._replays:
                if len(self._replays) >= CACHED_SHAPES:
                    self._replays.clear()
                self._replays[shape] = _Replay(self.model, shape)
            return self._replays[shape]


def switch_off(channels: Sequence[int], layer: Tap | None = None) -> Change:
    """For `replace`: sets these channels to zero. `layer` says where the channel axis is."""

    def change(value: Array) -> Array:
        (layer.channels_first(value) if layer else value)[:, list(channels)] = 0
        return value

    return change


class _Replay:
    """One traced graph, and the model's tensors that it reads."""

    def __init__(self, model: nn.Module, shape: Shape) -> None:
        self.traced = _traced_without_traces(model, shape)
        self.taps = Taps(model, self.traced)
        graph = self.traced.graph
        outputs = output_refs(graph.output)
        if not outputs:
            raise UnsupportedError("The model returns no tensor.\n  End its forward with return.")
        self.output = self.scores = outputs[0]
        if self.output.kind == "node":
            last = graph.nodes[self.output.key]
            if isinstance(last.operation, Softmax | LogSoftmax):
                self.scores = last.operands[0]
        constants = {name: wrap(array) for name, array in self.traced.constants.items()}
        self.tensors = model.state_dict(keep_vars=True) | constants
        self.written = {ref for node in graph.nodes for ref in graph.memory_of(node.writes)}
        for node in graph.nodes:
            if isinstance(node.operation, Layer):
                self.written.update(node.operands[place] for place in node.operation.written())
        self.last_reader = {
            ref: index for index, node in enumerate(graph.nodes) for ref in node.reads()
        }

    def run(
        self, x: Array, keep: set[Ref], changes: Mapping[Ref, Change], leaf: Ref | None = None
    ) -> dict[Ref, Tensor]:
        recording.flush()
        values = {Ref("tensor", name): self._own(name) for name in self.tensors}
        kept = {ref: values[ref] for ref in keep if ref in values}

        def settle(ref: Ref, tensor: Tensor) -> None:
            if ref in changes:
                tensor = _changed(tensor, changes[ref])
            if ref == leaf:
                tensor = wrap(read(tensor)).requires_grad_()
            if ref in keep:
                kept[ref] = tensor
                if ref in self.written and ref != self.output:
                    tensor = tensor.clone()
            values[ref] = tensor

        end = max((ref.key + 1 for ref in keep if ref.kind == "node"), default=0)
        nodes = self.traced.graph.nodes[: None if self.output in keep else end]
        state.modules.append(self)  # as inside a forward: layers wait, so the engine can fuse them
        try:
            with set_grad_enabled(leaf is not None):
                settle(INPUT, wrap(np.array(x, np.float32, order="C")))
                for index, node in enumerate(nodes):
                    sources = [*node.operands, node.writes] if node.writes else node.operands
                    operands = [values[y] if isinstance(y, Ref) else y for y in sources]
                    is_idle = isinstance(node.operation, Dropout)
                    result = operands[0] if is_idle else _run_node(node, operands)
                    del operands  # the engine fuses away only what nobody holds
                    for ref in node.reads():
                        if self.last_reader[ref] == index:
                            values.pop(ref, None)
                    settle(Ref("node", index), result)
                    del result
                values.clear()
                recording.flush()
        except BaseException:
            recording.discard()
            raise
        finally:
            state.modules.pop()
        return kept

    def _own(self, name: str) -> Tensor:
        """The model's tensor with no gradient. One that the graph writes to is a copy."""
        array = read(self.tensors[name])
        return wrap(array.copy() if Ref("tensor", name) in self.written else array)


def _changed(tensor: Tensor, change: Change) -> Tensor:
    value = np.ascontiguousarray(change(read(tensor).copy()), tensor.dtype)
    if value.shape != tensor._shape:
        raise ShapeError(f"A layer's value of {tensor._shape} cannot be replaced by {value.shape}.")
    return wrap(value)


def _traced_without_traces(model: nn.Module, shape: Shape) -> Traced:
    """Puts back what a forward keeps on its modules, such as `self.features = x`."""
    before = [(vars(module), dict(vars(module))) for module in model.modules()]
    try:
        return trace(model, shape)
    finally:
        for attributes, earlier in before:
            attributes.update(earlier)
            for name in attributes.keys() - earlier.keys():
                del attributes[name]
