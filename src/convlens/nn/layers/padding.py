"""Layers that add a border. Each takes one width, (left, right) or (left, right, top, bottom)."""

from __future__ import annotations

from typing import ClassVar

from convlens.autograd import Tensor
from convlens.nn.arguments import LARGEST_SIZE, Sizes, sizes
from convlens.nn.functional.padding import pad
from convlens.nn.module import Module

__all__ = [
    "ConstantPad1d",
    "ConstantPad2d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ZeroPad1d",
    "ZeroPad2d",
]


class _Pad(Module):
    _axes: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = sizes(type(self).__name__, "padding", padding, 2 * self._axes, -LARGEST_SIZE)

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return self._settings("padding", "value")


class ZeroPad1d(_Pad):
    """Surrounds a signal with zeros."""

    _axes = 1


class ZeroPad2d(_Pad):
    """Surrounds an image with zeros."""

    _axes = 2


class ConstantPad1d(_ConstantPad):
    """Surrounds a signal with one value."""

    _axes = 1


class ConstantPad2d(_ConstantPad):
    """Surrounds an image with one value."""

    _axes = 2


class ReflectionPad1d(_Pad):
    """Mirrors a signal at its edges."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Mirrors an image at its edges."""

    _axes, _mode = 2, "reflect"


class ReplicationPad1d(_Pad):
    """Repeats the cells at the edges of a signal."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Repeats the cells at the edges of an image."""

    _axes, _mode = 2, "replicate"
