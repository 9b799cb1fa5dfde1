"""Memory for results and for scratch.

The system clears every fresh page, which for a large image takes longer than a small filter, and
for a large net's gradients is a twentieth of a step. So the memory of a large result is used again,
once the result and all its views are gone.
"""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from convlens.kernels.kernel import address
from convlens.kernels.plain.windows import Array, Shape

ALIGNMENT = 64
LARGE = 256 << 10  # bytes; smaller results are ordinary arrays
MOST_SPARE_BYTES = 256 << 20
MOST_SPARE_BLOCKS = 128
MOST_KEPT_SCRATCH = 16 << 20

# NumPy's own temporary arrays have the same cost. Once glibc has seen a block of this size freed,
# it keeps smaller ones for reuse. The block is never touched, so it takes no memory.
np.empty(16 << 20, np.uint8)


class Block:
    def __init__(self, size: int) -> None:
        self.size, self._bytes = size, np.empty(size + ALIGNMENT, np.uint8)
        self.address = -(-address(self._bytes) // ALIGNMENT) * ALIGNMENT


class _Loan:
    """The base of a result. It lives as long as any view of the result does."""

    # Oldest first. Only single list operations touch it, as a loan can end inside any other code.
    spare: list[Block] = []  # noqa: RUF012

    def __init__(self, block: Block, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.block = block
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": dtype.str,
            "data": (block.address, False),
        }

    def __del__(self) -> None:
        kept = [self.block] if self.block.size <= MOST_SPARE_BYTES else []
        self.spare.extend(kept)
        del self.spare[:-MOST_SPARE_BLOCKS]
        while sum([block.size for block in self.spare]) > MOST_SPARE_BYTES:
            del self.spare[:1]


def allocator(shape: Shape, dtype: np.dtype[Any]) -> Callable[[Shape, np.dtype[Any]], Array]:
    """What makes results of this size, with any contents."""
    return large_result if math.prod(shape) * dtype.itemsize >= LARGE else np.empty


def large_result(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """An aligned array with any contents."""
    size = math.prod(shape) * dtype.itemsize
    return np.asarray(_Loan(_take_spare(size) or Block(size), shape, dtype))


def _take_spare(size: int) -> Block | None:
    for block in _Loan.spare[::-1]:
        if block.size == size:
            try:
                _Loan.spare.remove(block)
            except ValueError:  # another thread took it first
                continue
            return block
    return None


class _Scratch(threading.local):
    block = Block(0)


_scratch = _Scratch()


def scratch(size: int) -> Block:
    """At least this many bytes that no other thread is given."""
    block = _scratch.block
    if block.size < size:
        block = Block(size)
        if size <= MOST_KEPT_SCRATCH:
            _scratch.block = block
    return block
