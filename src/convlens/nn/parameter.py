"""The tensors that a module learns."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from convlens.autograd import Tensor, read, wrap
from convlens.nn.arguments import shape_of


class Parameter(Tensor):
    """A tensor that is registered, and so is trained and saved, when assigned to a module."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is None:
            data = Tensor()
        shape_of("Parameter", data, "data")
        self._hold(read(data), data._storage)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        twin._grad = None  # a copied model starts with no gradients, as in PyTorch
        return twin


def filled(value: float, *shape: int) -> Parameter:
    # NumPy gets zeros from the system without touching them, which counts in a large layer.
    array = np.full(shape, value, np.float32) if value else np.zeros(shape, np.float32)
    return Parameter(wrap(array))
