"""Traces a model along the path that one input takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from convlens import nn
from convlens.autograd import Tensor, read, tracing
from convlens.explain.replaying import Replay
from convlens.graph.ir import INPUT, Graph, Traced, map_output
from convlens.graph.operation import Array
from convlens.graph.shape_inference import meta_array

_PLAIN = (bool, int, float, str, tuple, type(None))
_BOOKKEEPING = {*vars(nn.Module()), "_is_vetted"}
_latest: WeakKeyDictionary[nn.Module, tuple[Any, Traced]] = WeakKeyDictionary()


def follow(model: nn.Module, x: Array) -> Traced:
    """The graph of evaluation mode. If it has doubts, it holds only for this input."""
    settings = _settings(model)
    key, traced = _latest.get(model, (None, None))
    if traced is None or key != (x.shape, settings):
        traced = _trace(model, x)
        if settings and not traced.data_dependence and not traced.constants:
            _latest[model] = (x.shape, settings), traced
    return traced


def _settings(model: nn.Module) -> list[Any] | None:
    """All that the graph depends on, or None if that cannot be told.

    It can for convlens's own modules. A user's forward or hook may read anything.
    """
    found: list[Any] = []
    for module in model.modules():
        kind = type(module)
        has_hooks = module._forward_hooks or module._forward_pre_hooks
        is_ours = all(part.__module__.startswith("convlens.") for part in (kind, kind.forward))
        if has_hooks or not is_ours:
            return None
        found += kind, kind.forward, list(module._modules)
        for name, value in vars(module).items():
            if name in _BOOKKEEPING:
                continue
            if isinstance(value, _PLAIN):
                found += name, value
            elif isinstance(value, Tensor):
                found += name, id(value), value.shape, value.dtype
            elif isinstance(value, nn.Module):
                found += name, id(value)
            else:
                return None
    return found


def _trace(model: nn.Module, x: Array) -> Traced:
    tracer = _Follower(model, x)
    with _restoring(list(model.modules())), tracing.in_mode(model, False), tracer.watching():
        output = map_output(tracer.ref, model(tracer.placeholder(INPUT, meta_array(x.shape))))
    graph = Graph(tracer.nodes, tracer.modules.calls, output)
    shapes = {ref: array.shape for ref, array in tracer.arrays.items()}
    dtypes = {ref: array.dtype for ref, array in tracer.arrays.items()}
    return Traced(
        graph, shapes, dtypes, tracer.constants, list(dict.fromkeys(tracer.data_dependence))
    )


class _Follower(tracing.GraphTracer):
    """Computes each value that the forward reads, so an `if` goes as it would for this input."""

    def __init__(self, model: nn.Module, x: Array) -> None:
        super().__init__(model)
        self.model, self.x = model, x

    def note_read(self, tensor: Tensor) -> None:
        super().note_read(tensor)
        ref = self.refs.get(id(tensor))
        if ref is not None and ref.kind != "tensor":
            with self.paused():
                graph = Graph(self.nodes, self.modules.calls, ref)
                replay = Replay(graph, self.model.state_dict(keep_vars=True), self.constants)
                tensor._array = read(replay.run(self.x, {ref}, {})[ref])


@contextmanager
def _restoring(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Puts back what a forward keeps on its modules, such as `self.features = x`."""
    before = [(vars(module), dict(vars(module))) for module in modules]
    try:
        yield
    finally:
        for attributes, earlier in before:
            attributes.update(earlier)
            for name in attributes.keys() - earlier.keys():
                del attributes[name]
