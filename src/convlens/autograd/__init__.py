"""Tensors and automatic differentiation, with PyTorch's names."""

from typing import TYPE_CHECKING, Any

from convlens.autograd.tensor import Tensor, wrap  # isort: skip
from convlens.autograd.grad_mode import enable_grad, no_grad, set_grad_enabled
from convlens.autograd.gradients import Variable, grad
from convlens.autograd.recording import apply, read
from convlens.autograd.views import overwrite, writable

__all__ = [
    "Tensor",
    "Variable",
    "apply",
    "enable_grad",
    "grad",
    "no_grad",
    "overwrite",
    "read",
    "set_grad_enabled",
    "wrap",
    "writable",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise AttributeError(
            f"convlens lacks autograd.{name}.\n"
            "  It has x.backward(), autograd.grad(), and hooks on tensors and modules."
        )
