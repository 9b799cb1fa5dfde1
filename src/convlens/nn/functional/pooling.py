"""Pools and upsampling, as functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from convlens.autograd import Tensor, apply
from convlens.errors import ArgumentError, ShapeError, UnsupportedError
from convlens.graph.operation import Shape
from convlens.graph.ops.pooling import (
    AdaptiveAvgPool,
    AdaptiveMaxPool,
    AvgPool,
    MaxPool,
    Resize,
    Upsample,
)
from convlens.graph.windows import require_images
from convlens.nn.arguments import (
    LARGEST_SIZE,
    Sizes,
    cached,
    choice,
    integer,
    per_axis,
    real,
    refuse,
    shape_of,
    sizes,
)
from convlens.nn.functional.axes import on_images

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "interpolate",
    "max_pool1d",
    "max_pool2d",
]

OutputSize = int | Sequence[int | None]
"""None keeps the input's size on that axis."""


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The maximum of each window of (N, C, L) or (C, L). See `nn.MaxPool1d`.

    Args:
        kernel_size: The size of a window.
        stride: The step from one window to the next. By default, `kernel_size`.
        padding: How much to add at each edge. The padding is never the maximum.
        dilation: The spacing of a window's elements.
        ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.
        return_indices: Not supported: leave it False.

    Example:
        >>> x = convlens.tensor([[[1.0, 3.0, 2.0, 8.0]]])
        >>> F.max_pool1d(x, 2)
        tensor([[[3., 8.]]])
    """
    layer = max_layer(1, kernel_size, stride, padding, dilation, ceil_mode, return_indices)
    return on_images("MaxPool1d", 1, layer, input)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The maximum of each window of (N, C, H, W) or (C, H, W). See `nn.MaxPool2d`.

    Args:
        kernel_size: The size of a window.
        stride: The step from one window to the next. By default, `kernel_size`.
        padding: How much to add at each edge. The padding is never the maximum.
        dilation: The spacing of a window's elements.
        ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.
        return_indices: Not supported: leave it False.

    Example:
        >>> x = convlens.arange(16.0).view(1, 1, 4, 4)
        >>> F.max_pool2d(x, 2)
        tensor([[[[ 5.,  7.],
                  [13., 15.]]]])
    """
    layer = max_layer(2, kernel_size, stride, padding, dilation, ceil_mode, return_indices)
    return on_images("MaxPool2d", 2, layer, input)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L) or (C, L). See `nn.AvgPool1d`.

    Args:
        kernel_size: The size of a window.
        stride: The step from one window to the next. By default, `kernel_size`.
        padding: How many zeros to add at each edge.
        ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.
        count_include_pad: Whether the padding counts towards the divisor.

    Example:
        >>> x = convlens.tensor([[[1.0, 3.0, 2.0, 8.0]]])
        >>> F.avg_pool1d(x, 2)
        tensor([[[2., 5.]]])
    """
    layer = average_layer(1, kernel_size, stride, padding, ceil_mode, count_include_pad, None)
    return on_images("AvgPool1d", 1, layer, input)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, H, W) or (C, H, W). See `nn.AvgPool2d`.

    Args:
        kernel_size: The size of a window.
        stride: The step from one window to the next. By default, `kernel_size`.
        padding: How many zeros to add at each edge.
        ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.
        count_include_pad: Whether the padding counts towards the divisor.
        divisor_override: Divide each sum by this, not by the size of the window.

    Example:
        >>> x = convlens.arange(16.0).view(1, 1, 4, 4)
        >>> F.avg_pool2d(x, 2)
        tensor([[[[ 2.5000,  4.5000],
                  [10.5000, 12.5000]]]])
    """
    layer = average_layer(
        2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )
    return on_images("AvgPool2d", 2, layer, input)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Pools (N, C, L) to `output_size`, by the mean. See `nn.AdaptiveAvgPool1d`.

    Args:
        output_size: The length of the output.

    Example:
        >>> x = convlens.tensor([[[1.0, 3.0, 2.0, 8.0]]])
        >>> F.adaptive_avg_pool1d(x, 2)
        tensor([[[2., 5.]]])
    """
    return _adapt("AdaptiveAvgPool1d", AdaptiveAvgPool, 1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Pools (N, C, H, W) to `output_size`, by the mean. See `nn.AdaptiveAvgPool2d`.

    Args:
        output_size: (H_out, W_out), or one number for both. None keeps the input's size on that
            axis.

    Example:
        >>> x = convlens.arange(16.0).view(1, 1, 4, 4)
        >>> F.adaptive_avg_pool2d(x, 2)
        tensor([[[[ 2.5000,  4.5000],
                  [10.5000, 12.5000]]]])
    """
    return _adapt("AdaptiveAvgPool2d", AdaptiveAvgPool, 2, input, output_size)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """Pools (N, C, L) to `output_size`, by the maximum. See `nn.AdaptiveMaxPool1d`.

    Args:
        output_size: The length of the output.
        return_indices: Not supported: leave it False.

    Example:
        >>> x = convlens.tensor([[[1.0, 3.0, 2.0, 8.0]]])
        >>> F.adaptive_max_pool1d(x, 2)
        tensor([[[3., 8.]]])
    """
    refuse("AdaptiveMaxPool1d", return_indices=return_indices)
    return _adapt("AdaptiveMaxPool1d", AdaptiveMaxPool, 1, input, output_size)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """Pools (N, C, H, W) to `output_size`, by the maximum. See `nn.AdaptiveMaxPool2d`.

    Args:
        output_size: (H_out, W_out), or one number for both. None keeps the input's size on that
            axis.
        return_indices: Not supported: leave it False.

    Example:
        >>> x = convlens.arange(16.0).view(1, 1, 4, 4)
        >>> F.adaptive_max_pool2d(x, 2)
        tensor([[[[ 5.,  7.],
                  [13., 15.]]]])
    """
    refuse("AdaptiveMaxPool2d", return_indices=return_indices)
    return _adapt("AdaptiveMaxPool2d", AdaptiveMaxPool, 2, input, output_size)


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes (N, C, L) or (N, C, H, W). See `nn.Upsample`.

    Args:
        size: The size of the output. Give this or `scale_factor`.
        scale_factor: Multiplies each side, and the result is rounded down.
        mode: "nearest", "area", "linear" for signals, or "bilinear" for images.
        align_corners: For the linear modes: line up the centres of the corner pixels, not their
            outer edges.
        recompute_scale_factor: Interpolate by the ratio of the rounded sizes, not by
            `scale_factor`.
        antialias: Not supported: leave it False.

    Example:
        >>> x = convlens.tensor([[[0.0, 4.0]]])
        >>> F.interpolate(x, size=5, mode="linear", align_corners=True)
        tensor([[[0., 1., 2., 3., 4.]]])
    """
    refuse("interpolate", antialias=antialias)
    shape = shape_of("Upsample", input)
    if len(shape) not in (3, 4):
        raise ShapeError(
            f"Upsample expects (N, C, L) or (N, C, H, W) but got {shape}.\n"
            "  Add missing batch and channel axes with x[None, None]."
        )
    layer = _resize_layer(
        shape[2:], size, scale_factor, mode, align_corners, recompute_scale_factor
    )
    return apply(layer, input)


@cached
def max_layer(
    axes: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool, indices: bool
) -> MaxPool:
    name = f"MaxPool{axes}d"
    refuse(name, return_indices=indices)
    window = _window(name, axes, kernel, stride, padding)
    return MaxPool(*window, sizes(name, "dilation", dilation, axes), bool(ceil))


@cached
def average_layer(
    axes: int, kernel: Any, stride: Any, padding: Any, ceil: bool, count_pad: bool, divisor: Any
) -> AvgPool:
    name = f"AvgPool{axes}d"
    if divisor is not None:
        divisor = integer(name, "divisor_override", divisor, most=LARGEST_SIZE)
    window = _window(name, axes, kernel, stride, padding)
    return AvgPool(*window, (1,) * axes, bool(ceil), bool(count_pad), divisor)


def _window(name: str, axes: int, kernel: Any, stride: Any, pad: Any) -> tuple[Shape, Shape, Shape]:
    return (
        sizes(name, "kernel_size", kernel, axes),
        sizes(name, "stride", kernel if stride in (None, (), []) else stride, axes),
        sizes(name, "padding", pad, axes, least=0),
    )


def _adapt(name: str, kind: type[Resize], axes: int, x: Tensor, size: OutputSize) -> Tensor:
    return on_images(name, axes, _adaptive_layer(name, kind, axes, shape_of(name, x), size), x)


@cached
def _adaptive_layer(name: str, kind: type[Resize], axes: int, x: Shape, size: Any) -> Resize:
    require_images(name, (1, *x) if len(x) == axes + 1 else x, axes)
    asked = zip(per_axis(name, "output_size", size, axes), x[-axes:], strict=True)
    kept = [old if new is None else new for new, old in asked]
    return kind(sizes(name, "output_size", kept, axes))


@cached
def _resize_layer(
    old: Shape, size: Any, factor: Any, mode: Any, align_corners: Any, recompute: Any
) -> Resize:
    name, axes = "Upsample", len(old)
    if mode in ("bicubic", "trilinear", "nearest-exact"):
        raise UnsupportedError(f"convlens lacks mode={mode!r}.\n  Use 'bilinear' or 'nearest'.")
    linear = "bilinear" if axes == 2 else "linear"
    choice(f"{name} on {axes + 2} axes", "mode", mode, ("nearest", linear, "area"))
    if align_corners is not None and mode != linear:
        raise ArgumentError(f"{name} got align_corners with mode={mode!r}.\n  Leave it out.")
    if (size is None) == (factor is None):
        raise ArgumentError(f"{name} needs either size or scale_factor.\n  Give one, not both.")
    scale = None
    if factor is not None:
        factors = per_axis(name, "scale_factor", factor, axes)
        scale = tuple(real(name, "scale_factor", value, 0, LARGEST_SIZE) for value in factors)
        size = [math.floor(side * value) for side, value in zip(old, scale, strict=True)]
    size = sizes(name, "size", size, axes)
    if mode == "area":
        return AdaptiveAvgPool(size)
    kind = "nearest" if mode == "nearest" else "linear"
    return Upsample(size, kind, bool(align_corners), None if recompute else scale)
