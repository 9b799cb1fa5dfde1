"""Matrix products, and the parts of a matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convlens.autograd.arguments import broadcast_shape, tensor_function
from convlens.autograd.ops import creation
from convlens.autograd.recording import apply
from convlens.autograd.tensor import Tensor, require_tensor, wrap
from convlens.errors import DtypeError, ShapeError, UnsupportedError
from convlens.graph.ops.products import MatMul


@tensor_function
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, `input @ other`: `out[i][j] = sum(input[i][k] * other[k][j] for k)`.

    Shape:
        (..., N, K) and (..., K, M) give (..., N, M), and the leading axes are broadcast. A vector
        counts as a row on the left or as a column on the right, and that axis is then dropped.

    Example:
        >>> convlens.matmul(convlens.tensor([[1, 2], [3, 4]]), convlens.tensor([1, 10]))
        tensor([21, 43])
    """
    other = creation.as_tensor(other) if isinstance(other, np.ndarray) else other
    require_tensor("matmul", other)
    a, b = input._shape, other._shape
    if not a or not b:
        raise ShapeError(f"A matrix product needs axes, but got shapes {a} and {b}.\n  Use *.")
    rows = b[-2] if len(b) > 1 else b[0]
    if a[-1] != rows:
        raise ShapeError(
            f"Shapes {a} and {b} cannot be multiplied as matrices.\n"
            f"  The first has {a[-1]} columns and the second has {rows} rows.\n"
            "  Transpose or reshape one of them so that these match."
        )
    broadcast_shape("matmul", a[:-2], b[:-2])
    if input.dtype != other.dtype:
        raise DtypeError(
            f"A matrix product expects one type, but got {input.dtype} and {other.dtype}.\n"
            "  Convert them with x.float()."
        )
    return apply(MatMul(), input, other)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices: (N, K) and (K, M) give (N, M)."""
    return matmul(_with_axes("mm", input, 2), _with_axes("mm", mat2, 2))


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """A batch of matrix products: (B, N, K) and (B, K, M) give (B, N, M)."""
    return matmul(_with_axes("bmm", input, 3), _with_axes("bmm", mat2, 3))


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """A matrix times a vector: (N, K) and (K,) give (N,)."""
    return matmul(_with_axes("mv", input, 2), _with_axes("mv", vec, 1))


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors: `sum(input * tensor)`."""
    return matmul(_with_axes("dot", input, 1), _with_axes("dot", tensor, 1))


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product of two vectors: `out[i][j] = input[i] * vec2[j]`."""
    return _with_axes("outer", input, 1)[:, None] * _with_axes("outer", vec2, 1)


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiplies tensors whose axes are named by letters, and sums over the letters left out.

    Args:
        equation: Such as "ik,kj->ij", the matrix product. It may not hold "...", or a letter twice
            in one term.
        operands: A tensor for each term before the arrow.

    Example:
        >>> maps, weights = convlens.ones(8, 3, 5, 5), convlens.ones(3)
        >>> convlens.einsum("nchw,c->nhw", maps, weights).shape
        torch.Size([8, 5, 5])
    """
    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    given, arrow, kept = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if "." in equation or any(len(set(term)) < len(term) for term in [*terms, kept]):
        raise UnsupportedError(
            f"convlens lacks einsum() with '...' or a letter twice in one term: {equation!r}.\n"
            "  Give each axis its own letter, and use diagonal() for a diagonal."
        )
    if not arrow:
        kept = "".join(sorted(x for x in given if x != "," and given.count(x) == 1))
    if [len(term) for term in terms] != [x.ndim for x in tensors] or set(kept) - set(given):
        raise ShapeError(
            f"The equation {equation!r} does not fit shapes {[x._shape for x in tensors]}.\n"
            "  Give one letter to each axis, and only those letters after the arrow."
        )
    result, letters = tensors[0], terms[0]
    for at in range(1, len(terms)):
        needed = kept + "".join(terms[at + 1 :])
        result, letters = _contracted(result, letters, tensors[at], terms[at], needed)
    spare = [at for at, letter in enumerate(letters) if letter not in kept]
    result = result.permute([*map(letters.index, kept), *spare])
    return result.sum(list(range(len(kept), len(letters)))) if spare else result


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    return _with_axes("trace", input, 2).diagonal().sum()


@tensor_function
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix's diagonal, or the matrix that has this vector on its diagonal."""
    if input.ndim != 1:
        return _with_axes("diag", input, 2).diagonal(diagonal).clone()
    side = len(input) + abs(diagonal)
    matrix = creation.zeros(side, side, dtype=input.dtype)
    places = creation.arange(len(input))
    matrix[places + max(-diagonal, 0), places + max(diagonal, 0)] = input
    return matrix


@tensor_function
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeroes the cells above a diagonal."""
    return input.masked_fill(~_lower_triangle(input, diagonal), 0)


@tensor_function
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeroes the cells below a diagonal."""
    return input.masked_fill(_lower_triangle(input, diagonal - 1), 0)


def _contracted(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    """Two terms of an einsum as one matrix product, and the letters of its axes."""
    shared = "".join(x for x in left if x in right and x in needed)
    summed = "".join(x for x in left if x in right and x not in needed)
    rows = "".join(x for x in left if x not in right)
    columns = "".join(x for x in right if x not in left)
    a = a.permute([*map(left.index, shared + rows + summed)])
    b = b.permute([*map(right.index, shared + summed + columns)])
    stack, a_split, b_split = len(shared), len(shared + rows), len(shared + summed)
    row_sizes, column_sizes = a._shape[stack:a_split], b._shape[b_split:]
    a = a.reshape(*a._shape[:stack], math.prod(row_sizes), math.prod(a._shape[a_split:]))
    b = b.reshape(*b._shape[:stack], math.prod(b._shape[stack:b_split]), math.prod(column_sizes))
    product = matmul(a, b)
    return product.view(*product._shape[:stack], *row_sizes, *column_sizes), shared + rows + columns


def _lower_triangle(x: Tensor, diagonal: int) -> Tensor:
    return wrap(np.tri(x.size(-2), x.size(-1), diagonal, dtype=bool))


def _with_axes(name: str, x: Tensor, count: int) -> Tensor:
    require_tensor(name, x)
    if x.ndim != count:
        raise ShapeError(
            f"{name}() expects a {count}-D tensor but got shape {x._shape}.\n"
            "  Reshape it, or use @, which multiplies tensors of any rank."
        )
    return x
