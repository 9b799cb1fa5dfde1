"""`autograd.grad`, and the clearing of gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from convlens.autograd import tape
from convlens.autograd.recording import writable
from convlens.autograd.tensor import Tensor, require_tensor
from convlens.errors import ArgumentError, GradientError

Tensors = Tensor | Sequence[Tensor]


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs for each input. No `.grad` is changed."""
    tape.refuse_second_order(create_graph)
    roots = _listed(outputs)
    upstream = [None] * len(roots) if grad_outputs is None else _listed(grad_outputs)
    if len(upstream) != len(roots):
        raise ArgumentError(f"grad() got {len(upstream)} grad_outputs for {len(roots)} outputs.")
    found = tape.gradients(roots, _listed(inputs), upstream, bool(retain_graph))
    for position, gradient in enumerate(found):
        if gradient is None and not allow_unused:
            raise GradientError(
                f"The outputs were not computed from input {position}.\n"
                "  Leave it out, or pass allow_unused=True to get None for it."
            )
    return tuple(found)


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """What old tutorials wrap their tensors in: the same memory, as a new leaf."""
    require_tensor("Variable", data)
    return data.detach().requires_grad_(requires_grad)


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """What `zero_grad` does, for a module and for an optimiser."""
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            writable(tensor._grad).fill(0)


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)
