"""Elementary functions of vectors, and the activations with their slopes."""

import math
from collections.abc import Callable

from convlens.kernels.language import (
    Vec,
    absolute,
    binary_exponent,
    helper,
    nearest_integer,
    power_of_two,
    where,
)

_LN2, _ROOT2 = math.log(2), math.sqrt(2)
_LN2_HEAD = 355 / 512  # so few bits that its product with an exponent is exact
_GATE, _CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
_DENSITY = 1 / math.sqrt(2 * math.pi)


@helper
def exp(x: Vec) -> Vec:
    """2 ** n times a short series in what is left. It is 0 below -87.7 and infinite above 88.4."""
    x = where(x < -88.0, -88.0, where(x > 89.0, 89.0, x))
    n = nearest_integer(x * (1 / _LN2))
    r = x - n * _LN2_HEAD - n * (_LN2 - _LN2_HEAD)
    tail = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return (1 + r * (1 + r * (0.5 + r * tail))) * power_of_two(n)


@helper
def log(x: Vec) -> Vec:
    """Of positive numbers: n ln 2, plus a series for the rest, which is near 1."""
    n = binary_exponent(x * _ROOT2)
    rest = x * power_of_two(0 - n)
    s = (rest - 1) / (rest + 1)
    z = s * s
    return n * _LN2 + s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))


@helper
def _normal_cdf(x: Vec) -> Vec:
    """Abramowitz and Stegun's formula 26.2.17, whose error is below 1e-7."""
    t = 1 / (1 + 0.2316419 * absolute(x))
    series = 0.319381530 + t * (
        -0.356563782 + t * (1.781477937 + t * (t * 1.330274429 - 1.821255978))
    )
    beyond = _DENSITY * exp(-0.5 * x * x) * t * series
    return where(x < 0, beyond, 1 - beyond)


@helper
def identity(x: Vec, _: float) -> Vec:
    return x


@helper
def relu(x: Vec, _: float) -> Vec:
    return where(x < 0, 0, x)


@helper
def relu_back(x: Vec, grad: Vec, _: float) -> Vec:
    return where(x <= 0, 0, grad)


@helper
def leaky_relu(x: Vec, leak: float) -> Vec:
    return where(x > 0, x, x * leak)


@helper
def leaky_relu_back(x: Vec, grad: Vec, leak: float) -> Vec:
    return where(x > 0, grad, grad * leak)


@helper
def sigmoid(x: Vec, _: float) -> Vec:
    return 1 / (1 + exp(0 - x))


@helper
def sigmoid_back(y: Vec, grad: Vec, _: float) -> Vec:
    return grad * y * (1 - y)


@helper
def tanh(x: Vec, _: float) -> Vec:
    z = x * x
    near_zero = x * (1 + z * (z * (2 / 15 + z * (z * (62 / 2835) - 17 / 315)) - 1 / 3))
    return where(z < 0.09, near_zero, 1 - 2 / (1 + exp(2 * x)))


@helper
def tanh_back(y: Vec, grad: Vec, _: float) -> Vec:
    return grad * (1 - y * y)


@helper
def silu(x: Vec, _: float) -> Vec:
    return x / (1 + exp(0 - x))


@helper
def silu_back(x: Vec, grad: Vec, _: float) -> Vec:
    gate = sigmoid(x, _)
    return grad * gate * (1 + x * (1 - gate))


@helper
def gelu(x: Vec, _: float) -> Vec:
    return x * _normal_cdf(x)


@helper
def gelu_back(x: Vec, grad: Vec, _: float) -> Vec:
    return grad * (_normal_cdf(x) + x * _DENSITY * exp(-0.5 * x * x))


@helper
def gelu_tanh(x: Vec, _: float) -> Vec:
    return x * sigmoid(_GATE * x * (1 + _CUBIC * x * x), _)


@helper
def gelu_tanh_back(x: Vec, grad: Vec, _: float) -> Vec:
    gate = sigmoid(_GATE * x * (1 + _CUBIC * x * x), _)
    return grad * gate * (1 + x * (1 - gate) * _GATE * (1 + 3 * _CUBIC * x * x))


ACTIVATIONS: dict[str, tuple[Callable[..., Vec], Callable[..., Vec]]] = {
    "relu": (relu, relu_back),
    "leaky_relu": (leaky_relu, leaky_relu_back),
    "sigmoid": (sigmoid, sigmoid_back),
    "tanh": (tanh, tanh_back),
    "silu": (silu, silu_back),
    "gelu": (gelu, gelu_back),
    "gelu_tanh": (gelu_tanh, gelu_tanh_back),
}
SLOPE_FROM_OUTPUT = ("relu", "sigmoid", "tanh")
"""The activations whose slope takes their output, as in PyTorch. The others' takes their input."""
