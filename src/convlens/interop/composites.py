"""Layers that other tools have and convlens lacks, made of operations that it has."""

import math
from collections.abc import Sequence

from convlens.autograd import Tensor, names
from convlens.errors import UnsupportedError
from convlens.nn import functional as F


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"convlens lacks {what}.")


def hard_sigmoid(x: Tensor, alpha: float = 1 / 6, beta: float = 0.5) -> Tensor:
    return (x * alpha + beta).clamp(0, 1)


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return names.where(x > 0, x, alpha * x.clamp(max=0).expm1())


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return names.where(x > 0, x, x * slope)


def softplus(x: Tensor) -> Tensor:
    return names.maximum(x, x * 0) + (-x.abs()).exp().log1p()


def mish(x: Tensor) -> Tensor:
    return x * softplus(x).tanh()


def erf(x: Tensor) -> Tensor:
    """Abramowitz and Stegun's formula 7.1.26, whose error is that of float32's rounding."""
    sign = (x >= 0).float() * 2 - 1
    t = 1 / (1 + 0.3275911 * sign * x)
    series = 1.061405429 * t
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    return sign * (1 - series * (-x * x).exp())


def per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    rows = x.reshape(x.shape[0] * groups, -1)
    result = F.layer_norm(rows, rows.shape[1:], eps=eps).reshape(x.shape)
    result = result if weight is None else result * per_channel(weight, x)
    return result if bias is None else result + per_channel(bias, x)


def depth_average(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    """The one pool on three axes that convlens takes: PyTorch's LocalResponseNorm uses it."""
    is_along_depth = [*kernel[1:], *stride] == [1] * 5 and not any(padding)
    require(is_along_depth, "pools on three axes")
    planes = x.reshape(*x.shape[:3], math.prod(x.shape[3:]))
    pooled = F.avg_pool2d(planes, (kernel[0], 1), 1)
    return pooled.reshape(*pooled.shape[:3], *x.shape[3:])


def mean(x: Tensor, axes: Sequence[int] | None, keepdim: bool) -> Tensor:
    """Over an image's sides it is a pool, which has a kernel."""
    axes = sorted(axis % x.ndim for axis in axes or range(x.ndim))
    if x.ndim == 4 and axes == [2, 3] and x.dtype == names.float32:
        pooled = F.adaptive_avg_pool2d(x, 1)
        return pooled if keepdim else pooled.flatten(1)
    return x.mean(axes, keepdim)


def sliced(x: Tensor, axis: int, start: int | None, end: int | None, step: int = 1) -> Tensor:
    axis %= x.ndim
    cells = range(x.shape[axis])[start:end:step]
    if step < 0:
        x, last = x.flip(axis), x.shape[axis] - 1
        cells = range(last - cells.start, last - cells.stop, -step)
    if cells == range(x.shape[axis]):
        return x
    return x[(slice(None),) * axis + (slice(cells.start, cells.stop, cells.step),)]
