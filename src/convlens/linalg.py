"""The norms of `linalg` that CNN courses use."""

from typing import TYPE_CHECKING, Any

from convlens.autograd import Tensor
from convlens.autograd.arguments import Dims, axes
from convlens.errors import UnsupportedError


def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return x.norm(ord, dim, keepdim)


def norm(
    input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """Any norm of vectors, or the Frobenius norm of matrices."""
    if ord not in (None, "fro") and len(axes(dim, input.shape)) != 1:
        raise UnsupportedError(
            f"convlens lacks the matrix norm of order {ord!r}.\n"
            "  Use linalg.vector_norm() to treat the cells as one vector."
        )
    return input.norm(ord, dim, keepdim)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise AttributeError(f"convlens lacks linalg.{name}.\n  Use numpy.linalg on x.numpy().")
