"""Lengths of, and angles and distances between, vectors such as embeddings."""

from __future__ import annotations

from convlens.autograd import Tensor
from convlens.autograd.arguments import Dims, broadcast_shape
from convlens.nn.arguments import refuse, shape_of

__all__ = ["cosine_similarity", "normalize", "pairwise_distance"]


def normalize(
    input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Scales each vector along `dim` to length 1."""
    refuse("normalize", out=out is not None)
    shape_of("normalize", input)
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    name = "cosine_similarity"
    shape = broadcast_shape(name, shape_of(name, x1), shape_of(name, x2))
    first, second = (normalize(x.expand(shape), 2, dim, eps) for x in (x1, x2))
    return (first * second).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The distance from each row of `x1` to the same row of `x2`."""
    shape_of("pairwise_distance", x1)
    return (x1 - x2 + eps).norm(p, -1, keepdim)
