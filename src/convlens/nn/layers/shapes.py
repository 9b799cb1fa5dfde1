"""Layers that only change the shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from convlens.autograd import Tensor
from convlens.errors import ShapeError
from convlens.nn.arguments import shape_of
from convlens.nn.functional.axes import reshaped
from convlens.nn.module import Module

__all__ = ["Flatten", "Identity", "Unflatten"]


class Identity(Module):
    """Passes its input on. It stands in for any layer, so it takes any arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Module):
    """Joins axes into one: by default (N, C, H, W) to (N, C * H * W)."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        shape = shape_of("Flatten", input)
        if self.start_dim != 1 or self.end_dim != -1:
            return input.flatten(self.start_dim, self.end_dim)
        if len(shape) < 2:
            raise ShapeError(
                f"Flatten expects a batch but got {shape}.\n"
                "  Make one item a batch with x.unsqueeze(0)."
            )
        return reshaped(input, (shape[0], math.prod(shape[1:])))

    def extra_repr(self) -> str:
        return self._settings("start_dim", "end_dim")


class Unflatten(Module):
    """Splits one axis into several, one of which may be -1."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        shape_of("Unflatten", input)
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return self._settings("dim", "unflattened_size")
