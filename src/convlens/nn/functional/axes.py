"""Reshapes around a layer: the batch axis of a single item, and rows for the flat layers."""

from __future__ import annotations

import functools
import math
from typing import Any

from convlens.autograd import Tensor, apply
from convlens.errors import ArgumentError, ShapeError
from convlens.graph.joins import Reshape
from convlens.graph.operation import Operation, Shape
from convlens.nn.arguments import cached, integer, shape_of

_reshape = functools.lru_cache(maxsize=1024)(Reshape)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x._shape == shape else apply(_reshape(shape), x)


def on_images(name: str, axes: int, layer: Operation, x: Tensor, *others: Any) -> Tensor:
    """Applies a layer that takes a batch to a batch, or to one item."""
    shape = shape_of(name, x)
    if len(shape) != axes + 1:
        return apply(layer, x, *others)
    output = apply(layer, reshaped(x, (1, *shape)), *others)
    return reshaped(output, output._shape[1:])


def flatten(input: Tensor, start_dim: int, end_dim: int) -> Tensor:
    return reshaped(input, _flat_shape(shape_of("Flatten", input), start_dim, end_dim))


@cached
def _flat_shape(shape: Shape, start_dim: int, end_dim: int) -> Shape:
    rank = max(len(shape), 1)
    first, last = (integer("Flatten", "a dim", dim, -(2**31)) for dim in (start_dim, end_dim))
    if not (-rank <= first < rank and -rank <= last < rank):
        raise ShapeError(
            f"Flatten cannot join axes {first} to {last} of {shape}.\n"
            "  It expects a batch: add that axis with x.unsqueeze(0)."
        )
    first, last = first % rank, last % rank
    if first > last:
        raise ArgumentError(f"Flatten got start_dim={start_dim} after end_dim={end_dim}.")
    return (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])
