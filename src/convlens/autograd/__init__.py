"""Tensors and automatic differentiation, with PyTorch's names."""

from convlens.autograd.core import Tensor, wrap
from convlens.autograd.recording import apply, read
from convlens.autograd.views import overwrite, writable

__all__ = ["Tensor", "apply", "overwrite", "read", "wrap", "writable"]
