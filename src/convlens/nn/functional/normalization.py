"""Normalisation and dropout, as functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from convlens.autograd import Tensor, apply, overwrite
from convlens.autograd.recording import state
from convlens.errors import ShapeError
from convlens.graph.operation import Shape
from convlens.graph.ops.normalization import (
    BatchNorm,
    Dropout,
    GroupNorm,
    LayerNorm,
    LocalResponseNorm,
)
from convlens.nn.arguments import LARGEST_SIZE, Sizes, cached, integer, real, shape_of
from convlens.nn.functional.axes import reshaped

__all__ = ["batch_norm", "dropout", "dropout2d", "group_norm", "layer_norm", "local_response_norm"]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of (N, C, ...). See `nn.BatchNorm2d` for the formula.

    Args:
        running_mean, running_var: (C,). Updated in place in training, when they may also be None.
        weight, bias: (C,), or None.
        training: Use the batch's statistics, not the running ones.
        momentum: The weight of this batch in the running statistics.
        eps: Added to the variance, to avoid dividing by zero.

    Example:
        >>> x = convlens.tensor([[10.0], [30.0]])
        >>> F.batch_norm(x, None, None, training=True)
        tensor([[-1.0000],
                [ 1.0000]])
    """
    shape_of("BatchNorm", input)
    layer = _batch_norm_layer(training, eps)
    return apply(layer, input, weight, bias, running_mean, running_var, float(momentum))


def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises over the last axes. See `nn.LayerNorm` for the formula.

    Args:
        normalized_shape: The sizes of the last axes, which are normalised together.
        weight, bias: Of `normalized_shape`, or None.
        eps: Added to the variance, to avoid dividing by zero.

    Example:
        >>> F.layer_norm(convlens.tensor([[1.0, 3.0]]), (2,))
        tensor([[-1.0000,  1.0000]])
    """
    shape = shape_of("LayerNorm", input)
    layer, last = _layer_norm_layer(eps), trailing_shape(normalized_shape)
    if shape[-len(last) :] != last:
        raise ShapeError(
            f"LayerNorm expects its input to end in {last} but got {shape}.\n"
            "  It normalises the last axes: give it their sizes, or move the channels there."
        )
    features = math.prod(last)
    vectors = []
    for name, vector in (("weight", weight), ("bias", bias)):
        if vector is not None and shape_of("LayerNorm", vector, name) != last:
            raise ShapeError(f"LayerNorm expects a {name} of shape {last} but got {vector._shape}.")
        vectors.append(None if vector is None else reshaped(vector, (features,)))
    if len(last) == 1 and 2 <= len(shape) <= 4:
        return apply(layer, input, *vectors)
    rows = reshaped(input, (math.prod(shape) // features, features))
    return reshaped(apply(layer, rows, *vectors), shape)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each group of channels of (N, C, ...). See `nn.GroupNorm` for the formula.

    Args:
        num_groups: It must divide C.
        weight, bias: Of shape (C,), or None.
        eps: Added to the variance, to avoid dividing by zero.

    Example:
        >>> F.group_norm(convlens.tensor([[1.0, 3.0, 50.0, 10.0]]), 2)
        tensor([[-1.0000,  1.0000,  1.0000, -1.0000]])
    """
    shape_of("GroupNorm", input)
    layer = GroupNorm(integer("GroupNorm", "num_groups", num_groups), _layer_norm_layer(eps).eps)
    return apply(layer, input, weight, bias)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Normalises (N, C, ...) across neighbouring channels. See `nn.LocalResponseNorm`.

    Args:
        size: How many neighbouring channels are averaged.
        alpha: Scales their mean square.
        beta: The exponent.
        k: The constant that is added.

    Example:
        >>> x = convlens.tensor([3.0, 4.0]).view(1, 2, 1, 1)
        >>> F.local_response_norm(x, 3, alpha=3, beta=0.5, k=0).flatten()
        tensor([0.6000, 0.8000])
    """
    shape_of("LocalResponseNorm", input)
    return apply(response_layer(size, alpha, beta, k), input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes elements at random and scales up the rest. See `nn.Dropout`.

    In a module's `forward`, pass `training=self.training`.

    Args:
        p: The probability of being zeroed.
        training: If False, the input is returned as it is.
        inplace: Write the result into the input.

    Example:
        >>> F.dropout(convlens.ones(100), p=0.75).unique()
        tensor([0., 4.])
    """
    shape_of("Dropout", input)
    return _drop(dropout_layer(p, training, False), input, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zeroes whole channels at random. See `nn.Dropout2d`. On (N, C) it is plain dropout.

    Args:
        p: The probability of being zeroed.
        training: If False, the input is returned as it is.
        inplace: Write the result into the input.

    Example:
        >>> F.dropout2d(convlens.ones(1, 100, 2, 2), p=0.5).sum(dim=(2, 3)).unique()
        tensor([0., 8.])
    """
    has_planes = len(shape_of("Dropout2d", input)) != 2
    return _drop(dropout_layer(p, training, has_planes), input, inplace)


def _drop(layer: Dropout, x: Tensor, inplace: bool) -> Tensor:
    if not layer.training and state.tracer is None:
        return x
    return overwrite(x, lambda old: apply(layer, old)) if inplace else apply(layer, x)


@cached
def dropout_layer(p: Any, training: Any, whole_channels: bool) -> Dropout:
    chance = real("Dropout", "p", p, 0, 1)
    return Dropout(chance, bool(training) and chance > 0, whole_channels)


@cached
def response_layer(size: Any, alpha: Any, beta: Any, k: Any) -> LocalResponseNorm:
    name = "LocalResponseNorm"
    return LocalResponseNorm(
        integer(name, "size", size, most=LARGEST_SIZE),
        real(name, "alpha", alpha),
        real(name, "beta", beta),
        real(name, "k", k),
    )


@cached
def trailing_shape(sizes: Any) -> Shape:
    sides = sizes if isinstance(sizes, Sequence) and sizes else [sizes]
    return tuple(integer("LayerNorm", "normalized_shape", side) for side in sides)


@cached
def _batch_norm_layer(training: Any, eps: Any) -> BatchNorm:
    return BatchNorm(bool(training), real("BatchNorm", "eps", eps, least=0))


@cached
def _layer_norm_layer(eps: Any) -> LayerNorm:
    return LayerNorm(real("LayerNorm", "eps", eps, least=0))
