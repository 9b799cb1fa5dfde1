"""Activation functions. Float32 runs on kernels; these NumPy forms serve the other types."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from convlens.graph.operation import Array, Layer, Shape

_erf = np.vectorize(math.erf, otypes=[float])
_ROOT = math.sqrt(2 / math.pi)
_CUBIC = 0.044715


class Rule(NamedTuple):
    """A function and its slope. Both take x and the activation's own parameter."""

    name: str
    value: Callable[[Array, float], Any]
    slope: Callable[[Array, float], Any]


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _normal_cdf(x: Array) -> Array:
    return (1 + _erf(x / math.sqrt(2))) / 2


def _gate(x: Array) -> Array:
    """The normal distribution function, approximated with tanh."""
    return _sigmoid(2 * _ROOT * (x + _CUBIC * x**3))


def _gated_slope(x: Array, _: float) -> Array:
    gate = _gate(x)
    return gate + x * gate * (1 - gate) * 2 * _ROOT * (1 + 3 * _CUBIC * x**2)


RULES = {
    "relu": Rule("ReLU", lambda x, _: np.maximum(x, 0), lambda x, _: x > 0),
    "leaky_relu": Rule(
        "LeakyReLU",
        lambda x, leak: np.where(x > 0, x, leak * x),
        lambda x, leak: np.where(x > 0, 1, leak),
    ),
    "sigmoid": Rule("Sigmoid", lambda x, _: _sigmoid(x), lambda x, _: _sigmoid(x) * _sigmoid(-x)),
    "tanh": Rule("Tanh", lambda x, _: np.tanh(x), lambda x, _: 1 - np.tanh(x) ** 2),
    "silu": Rule(
        "SiLU", lambda x, _: x * _sigmoid(x), lambda x, _: _sigmoid(x) * (1 + x * _sigmoid(-x))
    ),
    "gelu": Rule(
        "GELU",
        lambda x, _: x * _normal_cdf(x),
        lambda x, _: _normal_cdf(x) + x * np.exp(-x * x / 2) * _ROOT / 2,
    ),
    "gelu_tanh": Rule("GELU", lambda x, _: x * _gate(x), _gated_slope),
}


class Activation(Layer):
    """One of `RULES`, applied to each cell."""

    keeps_operands: ClassVar[bool] = True

    function: str
    parameter: float = 0.0

    def shape(self, x: Shape) -> Shape:
        return x

    def forward(self, x: Array) -> Array:
        if x.dtype.kind != "f" and self.function != "relu":
            x = x.astype(np.float32)
        return np.asarray(RULES[self.function].value(x, self.parameter), x.dtype)

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        return grad * RULES[self.function].slope(x, self.parameter)

    def display_name(self, output: Shape) -> str:
        return RULES[self.function].name
