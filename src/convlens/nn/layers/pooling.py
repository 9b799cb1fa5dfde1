"""Layers that change an image's size and treat each channel alike: pools and upsampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from convlens.autograd import Tensor
from convlens.graph.ops.pooling import AvgPool, MaxPool
from convlens.nn.arguments import Sizes, refuse
from convlens.nn.functional import pooling
from convlens.nn.functional.axes import on_images
from convlens.nn.functional.pooling import OutputSize
from convlens.nn.module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "MaxPool1d",
    "MaxPool2d",
    "Upsample",
]


class _MaxPool(Module):
    _name: ClassVar[str]
    _axes: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode
        self._layer()  # a bad setting is reported at the line that made it

    def _layer(self) -> MaxPool:
        return pooling.max_layer(
            self._axes,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )

    def forward(self, input: Tensor) -> Tensor:
        return on_images(self._name, self._axes, self._layer(), input)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPool):
    """The largest value of each window of a signal."""

    _name, _axes = "MaxPool1d", 1


class MaxPool2d(_MaxPool):
    """The largest value of each window of an image. The stride defaults to the kernel's size."""

    _name, _axes = "MaxPool2d", 2


class _AvgPool(Module):
    _name: ClassVar[str]
    _axes: ClassVar[int]
    divisor_override: int | None = None

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad = count_include_pad
        layer = self._layer()
        if self._axes == 1:  # PyTorch keeps tuples here, and only here
            self.kernel_size, self.stride, self.padding = layer.kernel, layer.stride, layer.padding

    def _layer(self) -> AvgPool:
        return pooling.average_layer(
            self._axes,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )

    def forward(self, input: Tensor) -> Tensor:
        return on_images(self._name, self._axes, self._layer(), input)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding")


class AvgPool1d(_AvgPool):
    """The mean of each window of a signal."""

    _name, _axes = "AvgPool1d", 1


class AvgPool2d(_AvgPool):
    """The mean of each window of an image. The stride defaults to the kernel's size."""

    _name, _axes = "AvgPool2d", 2

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.divisor_override = divisor_override
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)


class _AdaptivePool(Module):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return self._settings("output_size")


class AdaptiveAvgPool1d(_AdaptivePool):
    """Averages a signal of any length down to `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Averages an image of any size down to `output_size`. With 1 it is the global average."""

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(input, self.output_size)


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        refuse(type(self).__name__, return_indices=return_indices)
        super().__init__(output_size)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Maxima of a signal of any length, `output_size` of them."""

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_max_pool1d(input, self.output_size)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Maxima of an image of any size, in a grid of `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_max_pool2d(input, self.output_size)


class Upsample(Module):
    """Resizes to a `size` or by a `scale_factor`, with nothing to learn."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        if isinstance(scale_factor, Sequence):
            scale_factor = tuple(map(float, scale_factor))
        elif scale_factor is not None:
            scale_factor = float(scale_factor)
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        return pooling.interpolate(
            input,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
        )

    def extra_repr(self) -> str:
        target = self._settings("size" if self.scale_factor is None else "scale_factor")
        return f"{target}, mode={self.mode!r}"
