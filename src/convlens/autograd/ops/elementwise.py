"""Functions of each cell by itself, and softmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from convlens.autograd import dtypes
from convlens.autograd.arguments import axis, tensor_function
from convlens.autograd.recording import apply
from convlens.autograd.tensor import Tensor
from convlens.errors import DtypeError
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.arithmetic import Predicate
from convlens.graph.ops.elementwise import Clone, Elementwise
from convlens.graph.ops.softmax import LogSoftmax, Softmax

Unary = Callable[[Tensor], Tensor]


def _unary(operation: Elementwise | Activation | Predicate, kinds: str = "buif") -> Unary:
    """The function that applies an operation to the given kinds of type.

    One for floating-point numbers alone converts any other kind, as `sqrt` does with integers.
    """

    def function(input: Tensor) -> Tensor:
        if kinds == "f":
            return apply(operation, dtypes.as_floating(input))
        if input.dtype.kind not in kinds:
            raise DtypeError(
                f"{operation.function}() does not work on {input.dtype}.\n"
                "  Convert the tensor, as with x.float(), or invert a boolean mask with ~mask."
            )
        return apply(operation, input)

    function.__name__ = function.__qualname__ = operation.function
    return tensor_function(function)


neg = _unary(Elementwise("neg"), "uif")
abs = _unary(Elementwise("abs"), "uif")
sign = _unary(Elementwise("sign"), "uif")
floor = _unary(Elementwise("floor"), "uif")
ceil = _unary(Elementwise("ceil"), "uif")
trunc = _unary(Elementwise("trunc"), "uif")
_round = _unary(Elementwise("round"), "uif")
exp = _unary(Elementwise("exp"), "f")
expm1 = _unary(Elementwise("expm1"), "f")
sqrt = _unary(Elementwise("sqrt"), "f")
rsqrt = _unary(Elementwise("rsqrt"), "f")
reciprocal = _unary(Elementwise("reciprocal"), "f")
log = _unary(Elementwise("log"), "f")
log2 = _unary(Elementwise("log2"), "f")
log10 = _unary(Elementwise("log10"), "f")
log1p = _unary(Elementwise("log1p"), "f")
sin = _unary(Elementwise("sin"), "f")
cos = _unary(Elementwise("cos"), "f")
tan = _unary(Elementwise("tan"), "f")
asin = _unary(Elementwise("asin"), "f")
acos = _unary(Elementwise("acos"), "f")
atan = _unary(Elementwise("atan"), "f")
relu = _unary(Activation("relu"), "uif")
sigmoid = _unary(Activation("sigmoid"), "f")
tanh = _unary(Activation("tanh"), "f")
isnan = _unary(Predicate("isnan"))
isinf = _unary(Predicate("isinf"))
isfinite = _unary(Predicate("isfinite"))
logical_not = _unary(Predicate("logical_not"))
bitwise_not = _unary(Predicate("bitwise_not"), "bui")


@tensor_function
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest number with so many decimals. A half goes to the even neighbour."""
    if decimals == 0:
        return _round(input)
    dtypes.require_floating("round", input)
    return _round(input * 10.0**decimals) / 10.0**decimals


@tensor_function
def square(input: Tensor) -> Tensor:
    return input**2


@tensor_function
def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN and the infinities, by default with 0 and the largest finite numbers."""
    if input.dtype.kind != "f":
        return clone(input)
    largest = float(np.finfo(input.dtype).max)
    result = input.masked_fill(isnan(input), nan)
    result = result.masked_fill(input == np.inf, largest if posinf is None else posinf)
    return result.masked_fill(input == -np.inf, -largest if neginf is None else neginf)


@tensor_function
def clone(input: Tensor) -> Tensor:
    """A copy in new memory. Gradients flow back through it."""
    return apply(Clone(), input)


@tensor_function
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return apply(Softmax(axis(dim, input._shape)), _scores("softmax", input, dtype))


@tensor_function
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return apply(LogSoftmax(axis(dim, input._shape)), _scores("log_softmax", input, dtype))


def _scores(name: str, x: Tensor, dtype: Any) -> Tensor:
    x = x if dtype is None else x.to(dtype)
    dtypes.require_floating(name, x)
    return x
