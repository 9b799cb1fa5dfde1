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
    """Returns its input. Use it to take a layer out of a model.

    Args:
        args, kwargs: Ignored.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> model = nn.Sequential(nn.Flatten(), nn.Linear(4, 10))
        >>> model[1] = nn.Identity()
        >>> model(convlens.ones(8, 2, 2)).shape
        torch.Size([8, 4])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Module):
    """Merges a range of axes into one, as between the convolutions and a `Linear`.

    Args:
        start_dim: The first axis to merge.
        end_dim: The last axis to merge.

    Shape:
        By default, (N, C, H, W) becomes (N, C * H * W).

    Example:
        >>> nn.Flatten()(convlens.ones(8, 16, 5, 5)).shape
        torch.Size([8, 400])
    """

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
    """Splits one axis into several.

    Args:
        dim: The axis to split.
        unflattened_size: The new sizes, whose product is the old one. One of them may be -1.

    Shape:
        (..., size, ...) becomes (..., *unflattened_size, ...).

    Example:
        >>> nn.Unflatten(1, (16, 5, 5))(convlens.ones(8, 400)).shape
        torch.Size([8, 16, 5, 5])
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        shape_of("Unflatten", input)
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return self._settings("dim", "unflattened_size")
