"""The tensors that a module learns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from convlens.autograd import Tensor, read, wrap
from convlens.graph.operation import Array
from convlens.nn.arguments import shape_of

__all__ = ["Parameter"]

LARGE = 2**22  # values
_makes_meta = ContextVar("makes_meta", default=False)


class Parameter(Tensor):
    """A tensor that is registered when assigned to a module, so that it is trained and saved.

    Args:
        data: The starting values. The parameter shares their memory.
        requires_grad: False freezes it.

    Example:
        >>> module = nn.Module()
        >>> module.scale = nn.Parameter(convlens.ones(3))
        >>> list(module.state_dict())
        ['scale']
    """

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is None:
            data = Tensor()
        shape_of("Parameter", data, "data")
        self._hold(read(data), data._storage)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = super().__deepcopy__(memo)
        copied._grad = None  # a copied model starts with no gradients, as in PyTorch
        return copied


@contextmanager
def meta_parameters() -> Iterator[None]:
    """New layers' large weights take no memory, as on PyTorch's meta device. They cannot run."""
    token = _makes_meta.set(True)
    try:
        yield
    finally:
        _makes_meta.reset(token)


def is_meta_array(array: Array) -> bool:
    return _makes_meta.get() and array.size > LARGE and not any(array.strides)


def filled(value: float, *shape: int) -> Parameter:
    if _makes_meta.get() and math.prod(shape) > LARGE:
        one = np.full(1, value, np.float32)
        return Parameter(wrap(np.lib.stride_tricks.as_strided(one, shape, (0,) * len(shape))))
    # NumPy gets zeros from the system without touching them, which counts in a large layer.
    array = np.full(shape, value, np.float32) if value else np.zeros(shape, np.float32)
    return Parameter(wrap(array))
