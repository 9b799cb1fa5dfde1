"""Operators that PyTorch and ONNX both have, written once for the two importers."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from convlens.autograd import Tensor, apply, names
from convlens.errors import UnsupportedError
from convlens.graph.ops.activation import RULES, Activation, Spelling
from convlens.nn import functional as F


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"convlens lacks {what}.")


def activation_converters(tool: Literal["torch", "onnx"]) -> dict[str, Callable[..., Tensor]]:
    """A converter for each activation, under the name that its rule gives for that tool."""
    by_name: dict[str, dict[str, Spelling]] = {}
    for function, rule in RULES.items():
        if isinstance(spelling := getattr(rule, tool), Spelling):
            by_name.setdefault(spelling.name, {})[function] = spelling
    return {name: functools.partial(_activation, found) for name, found in by_name.items()}


def _activation(spellings: dict[str, Spelling], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    for function, spelling in spellings.items():
        keywords = dict(kwargs)
        parameter = args[0] if args else keywords.pop(spelling.parameter, spelling.default)
        if len(args) <= bool(spelling.parameter) and all(
            pair in spelling.keywords for pair in keywords.items()
        ):
            return apply(Activation(function, float(parameter)), x)
    raise TypeError  # as from any converter that is given an argument that it does not take


def per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def depth_average(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int] = (), padding: Sequence[int] = ()
) -> Tensor:
    """The one pool on three axes that convlens takes: PyTorch's LocalResponseNorm uses it."""
    is_along_depth = [*kernel[1:], *stride] == [1] * 5 and not any(padding)
    require(is_along_depth, "pools on three axes")
    planes = x.reshape(*x.shape[:3], math.prod(x.shape[3:]))
    pooled = F.avg_pool2d(planes, (kernel[0], 1), 1)
    return pooled.reshape(*pooled.shape[:3], *x.shape[3:])


def mean(x: Tensor, axes: Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Over an image's sides it is a pool, which has a kernel."""
    axes = sorted(axis % x.ndim for axis in axes or range(x.ndim))
    if x.ndim == 4 and axes == [2, 3] and x.dtype == names.float32:
        pooled = F.adaptive_avg_pool2d(x, 1)
        return pooled if keepdim else pooled.flatten(1)
    return x.mean(axes, keepdim)


def sliced(x: Tensor, axis: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    axis %= x.ndim
    cells = range(x.shape[axis])[start:end:step]
    if step < 0:
        x, last = x.flip(axis), x.shape[axis] - 1
        cells = range(last - cells.start, last - cells.stop, -step)
    if cells == range(x.shape[axis]):
        return x
    return x[(slice(None),) * axis + (slice(cells.start, cells.stop, cells.step),)]
