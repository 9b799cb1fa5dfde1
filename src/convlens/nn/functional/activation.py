"""Activation functions."""

from __future__ import annotations

import warnings
from typing import Any

from convlens.autograd import Tensor, apply, overwrite
from convlens.graph.ops.activation import Activation
from convlens.nn.arguments import cached, choice, real, shape_of

__all__ = [
    "gelu",
    "leaky_relu",
    "log_softmax",
    "relu",
    "relu_",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]

_RELU, _SILU = Activation("relu"), Activation("silu")
_SIGMOID, _TANH = Activation("sigmoid"), Activation("tanh")
_GELUS = {"none": Activation("gelu"), "tanh": Activation("gelu_tanh")}


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return _activate("ReLU", _RELU, input, inplace)


def relu_(input: Tensor) -> Tensor:
    return relu(input, inplace=True)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope` * x elsewhere."""
    return _activate("LeakyReLU", _leaky_layer(negative_slope), input, inplace)


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return _activate("Sigmoid", _SIGMOID, input, False)


def tanh(input: Tensor) -> Tensor:
    return _activate("Tanh", _TANH, input, False)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return _activate("SiLU", _SILU, input, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the chance that a standard normal value is below x."""
    layer = _GELUS[choice("GELU", "approximate", approximate, _GELUS)]
    return _activate("GELU", layer, input, False)


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """Scores to probabilities that add up to 1 along `dim`."""
    axis = _class_axis("Softmax", input, dim)
    return (input if dtype is None else input.to(dtype)).softmax(axis)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, without its rounding to zero."""
    axis = _class_axis("LogSoftmax", input, dim)
    return (input if dtype is None else input.to(dtype)).log_softmax(axis)


def _activate(name: str, layer: Activation, x: Tensor, inplace: bool) -> Tensor:
    shape_of(name, x)
    return overwrite(x, lambda old: apply(layer, old)) if inplace else apply(layer, x)


@cached
def _leaky_layer(slope: Any) -> Activation:
    return Activation("leaky_relu", real("LeakyReLU", "negative_slope", slope))


def _class_axis(name: str, x: Tensor, dim: int | None) -> int:
    rank = len(shape_of(name, x))
    if dim is None:
        dim = 0 if rank in (0, 1, 3) else 1  # PyTorch's guess
        warnings.warn(f"{name} was given no dim, and uses dim={dim}. Say so.", stacklevel=3)
    return dim
