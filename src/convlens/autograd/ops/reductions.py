"""Sums, means, spreads and norms: of a whole tensor, or along some of its axes."""

from __future__ import annotations

import math
from typing import Any

from convlens.autograd import dtypes
from convlens.autograd.arguments import Dims, axes, axis, tensor_function
from convlens.autograd.recording import apply
from convlens.autograd.tensor import Tensor
from convlens.errors import UnsupportedError
from convlens.graph.ops import reductions


@tensor_function
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Booleans and integers are added up as int64."""
    operation = reductions.Sum(axes(dim, input._shape), bool(keepdim))
    return _as(apply(operation, _as(input, dtype)), dtype)


@tensor_function
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    operation = reductions.Prod(axes(dim, input._shape), bool(keepdim))
    return _as(apply(operation, _as(input, dtype)), dtype)


@tensor_function
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    input = _as(input, dtype)
    dtypes.require_floating("mean", input)
    return apply(reductions.Mean(axes(dim, input._shape), bool(keepdim)), input)


@tensor_function
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance. It divides by n - 1, or by n - correction."""
    return _spread("var", input, dim, unbiased if correction is None else correction, keepdim)


@tensor_function
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    return _spread("std", input, dim, unbiased if correction is None else correction, keepdim)


@tensor_function
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Tensor:
    """The p-norm of the cells, taken as one long vector. By default, their Euclidean length."""
    input = _as(input, dtype)
    dtypes.require_floating("norm", input)
    p = 2 if p is None or p == "fro" else p
    if isinstance(p, str):
        raise UnsupportedError(f"convlens lacks the norm {p!r}.\n  Use a number, or 'fro'.")
    if p == 0:
        return sum(input != 0, dim, keepdim, dtype=input.dtype)
    if math.isinf(p):
        return input.abs().amax(dim, keepdim) if p > 0 else input.abs().amin(dim, keepdim)
    return apply(reductions.Norm(axes(dim, input._shape), bool(keepdim), float(p)), input)


@tensor_function
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    operation = reductions.LogSumExp(axes(dim, input._shape), bool(keepdim))
    return apply(operation, dtypes.as_floating(input))


@tensor_function
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    return _as(apply(reductions.CumulativeSum(axis(dim, input._shape)), _as(input, dtype)), dtype)


@tensor_function
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(reductions.AnyTrue(axes(dim, input._shape), bool(keepdim)), input)


@tensor_function
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(reductions.AllTrue(axes(dim, input._shape), bool(keepdim)), input)


@tensor_function
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return sum(input != 0, dim)


def _spread(name: str, x: Tensor, dim: Dims, correction: float, keepdim: bool) -> Tensor:
    dtypes.require_floating(name, x)
    if isinstance(dim, bool):  # the old form, x.std(unbiased)
        return _spread(name, x, None, dim, keepdim)
    over = axes(dim, x._shape)
    return apply(reductions.Variance(over, bool(keepdim), float(correction), name == "std"), x)


def _as(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else dtypes.cast(x, dtypes.as_dtype(dtype))
