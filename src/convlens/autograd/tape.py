"""The backward pass: each computed tensor has a Step, and gradients flow down the steps."""

from __future__ import annotations

import heapq
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.autograd import recording, views
from convlens.autograd import tensor as core
from convlens.autograd.arguments import require_tensor
from convlens.errors import GradientError, ShapeError
from convlens.graph.operation import Array, Pullback

if TYPE_CHECKING:
    from convlens.autograd.storage import Storage
    from convlens.autograd.tensor import Tensor

Hooks = dict[int, Callable[..., Any]]
_serial = itertools.count()


class GradFn:
    """How a gradient passes from one tensor to those that it was computed from."""

    hooks: Hooks | None = None
    retainer: weakref.ref[Tensor] | None = None
    is_single_use = False  # it holds values, which the first backward pass frees
    gives_new_arrays = False  # so a leaf can keep its gradient without a copy

    def __init__(
        self,
        name: str,
        pullback: Pullback,
        edges: Sequence[Edge | None],
        kept: Sequence[tuple[Storage, int]] = (),
    ) -> None:
        self.label, self.edges, self.kept = name, edges, kept
        self.pullback: Pullback | None = pullback
        self._is_from_input: bool = any([edge._is_from_input for edge in edges if edge is not None])  # noqa: C419
        # A step comes after its operands' steps, so the newest first is a valid backward order.
        self.priority = -next(_serial)

    def name(self) -> str:
        return f"{self.label}Backward"

    def __repr__(self) -> str:
        return f"<{self.name()}>"

    def pull(self, grad: Array, retain_graph: bool) -> Sequence[Array | None]:
        if self.pullback is None:
            raise GradientError(
                "backward() has already run through this graph, and freed what it needs.\n"
                "  Run the forward pass again, add the losses and call backward() once, "
                "or use backward(retain_graph=True) the first time."
            )
        for storage, version in self.kept:
            if storage.version != version:
                raise GradientError(
                    f"A tensor that {self.name()} needs was changed in place after the forward "
                    "pass.\n  Call backward() before optimizer.step(), and write x = x + y "
                    "in place of x += y."
                )
        grads = self.pullback(grad, retain_graph)
        if not retain_graph and (self.kept or self.is_single_use or self.gives_new_arrays):
            self.pullback = None
        return grads


if TYPE_CHECKING:
    Edge = GradFn | Tensor


class Handle:
    """Removes a hook, when asked or at the end of a `with` block."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, next(_serial)
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def edge(tensor: Tensor) -> Edge | None:
    """Where this tensor's gradient goes: to its step, to itself if it is a leaf, or nowhere."""
    if tensor._view is not None:
        views.refresh(tensor)
    return (tensor._grad_fn or tensor) if tensor._requires_grad else None


def backward(tensor: Tensor, gradient: Tensor | None, retain_graph: bool) -> None:
    for leaf, grad, is_new in _propagate([tensor], [gradient], retain_graph, None).values():
        _accumulate(leaf, grad, is_new)


def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    upstream: Sequence[Tensor | None],
    retain_graph: bool = False,
) -> list[Tensor | None]:
    """The gradient of `outputs` for each of `inputs`, leaving every `.grad` as it is."""
    edges = [_required_edge(tensor) for tensor in inputs]
    found = _propagate(outputs, upstream, retain_graph, {id(target) for target in edges})
    return [core.wrap(np.array(found[id(e)][1])) if id(e) in found else None for e in edges]


def add_hook(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Handle:
    target = _required_edge(tensor)
    if isinstance(target, GradFn):
        hooks = target.hooks = target.hooks or {}
    else:
        hooks = target._hooks = target._hooks or {}
    return Handle(hooks, hook)


def retain_grad(tensor: Tensor) -> None:
    target = _required_edge(tensor)
    if isinstance(target, GradFn):
        target.retainer = weakref.ref(tensor)


def _propagate(
    outputs: Sequence[Tensor],
    upstream: Sequence[Tensor | None],
    retain_graph: bool,
    targets: set[int] | None,
) -> dict[int, tuple[Any, Array, bool]]:
    """By id: each leaf and target, its whole gradient, and whether nothing else holds that."""
    totals: dict[int, tuple[Any, Array, bool]] = {}
    waiting: list[tuple[int, GradFn]] = []

    def send(target: Edge, grad: Array, is_new: bool) -> None:
        earlier = totals.get(id(target))
        if earlier is not None:
            grad, is_new = np.asarray(earlier[1] + grad), True
        elif type(target) is GradFn:
            heapq.heappush(waiting, (target.priority, target))
        totals[id(target)] = (target, grad, is_new)

    for output, given in zip(outputs, upstream, strict=True):
        send(_required_edge(output), _first_gradient(output, given), False)
    needed = None if targets is None else _steps_above(targets, [step for _, step in waiting])
    found = {}
    while waiting:
        step = heapq.heappop(waiting)[1]
        grad = totals.pop(id(step))[1]
        if step.hooks:
            grad = _through_hooks(step.hooks, grad)
        if targets is None:
            if step.retainer is not None and (retainer := step.retainer()) is not None:
                _accumulate(retainer, grad, False)
        elif id(step) in targets:
            found[id(step)] = (step, grad, False)
        if needed is None or id(step) in needed:
            for target, passed in zip(step.edges, step.pull(grad, retain_graph), strict=True):
                if target is not None and passed is not None:
                    send(target, passed, step.gives_new_arrays)
    for key, (leaf, grad, _) in totals.items():
        if leaf._hooks:
            totals[key] = (leaf, _through_hooks(leaf._hooks, grad), False)
    return totals | found


def _steps_above(targets: set[int], roots: list[GradFn]) -> set[int]:
    """The ids of the steps that a gradient must pass to reach a target."""
    steps: dict[int, GradFn] = {}
    while roots:
        step = roots.pop()
        if id(step) not in steps:
            steps[id(step)] = step
            roots.extend(below for below in step.edges if isinstance(below, GradFn))
    above: set[int] = set()
    for step in sorted(steps.values(), key=lambda step: -step.priority):
        if any(id(below) in targets or id(below) in above for below in step.edges):
            above.add(id(step))
    return above


def _required_edge(tensor: Tensor) -> Edge:
    if recording.state.modules:  # a forward pass asks for the gradient of one of its own values
        recording.state.is_exact = True
    recording.read(tensor, as_value=False)
    target = edge(tensor)
    if target is None:
        raise GradientError(
            "This tensor does not require grad, so it has no gradient to follow.\n"
            "  Compute it outside no_grad(), from parameters or from tensors made with "
            "requires_grad=True, and without detach(), item() or argmax() on the way."
        )
    return target


def _first_gradient(output: Tensor, given: Tensor | None) -> Array:
    if given is not None:
        return _checked(given, recording.read(output))
    value = recording.read(output)
    if value.size != 1:
        raise GradientError(
            f"backward() needs a single number, but this tensor has shape {value.shape}.\n"
            "  Reduce it with .mean() or .sum(), or pass a gradient of that shape."
        )
    return np.array(1, value.dtype, ndmin=value.ndim)


def _checked(grad: Tensor, like: Array) -> Array:
    require_tensor("backward", grad)
    if grad._shape != like.shape:
        raise ShapeError(f"A gradient of shape {grad._shape} was given for {like.shape}.")
    return recording.read(grad).astype(like.dtype, copy=False)


def _through_hooks(hooks: Hooks, grad: Array) -> Array:
    for hook in list(hooks.values()):
        replacement = hook(core.wrap(np.array(grad)))
        if replacement is not None:
            grad = _checked(replacement, grad)
    return grad


def _accumulate(tensor: Tensor, grad: Array, is_new: bool) -> None:
    if grad.shape != tensor._shape:
        raise ShapeError(
            f"A tensor was given new data of shape {tensor._shape} between the forward pass, "
            f"where it was {grad.shape}, and backward().\n  Run the forward pass again."
        )
    if tensor._grad is None:
        tensor._grad = core.wrap(grad if is_new else np.array(grad, order="C"))
    else:
        total = views.writable(tensor._grad)
        total += grad
