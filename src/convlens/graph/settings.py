"""Checks an operation that came from a file. Kernels trust their settings, so nothing else may."""

import functools
import math
import types
import typing
from collections.abc import Callable
from typing import Any

from convlens.graph.ir import Node, Ref
from convlens.graph.operation import Layer, Operation
from convlens.graph.ops.activation import RULES, Activation
from convlens.graph.ops.convolution import Conv, ConvTranspose, Linear
from convlens.graph.ops.normalization import BatchNorm, Dropout, LayerNorm, LocalResponseNorm
from convlens.graph.ops.padding import Pad
from convlens.graph.ops.pooling import AdaptiveAvgPool, AdaptiveMaxPool, AvgPool, MaxPool, Upsample

LARGEST = 2**20  # no window, step or side is anywhere near this
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def _each(values: Any, least: int) -> bool:
    if isinstance(values, tuple):
        return all(_each(value, least) for value in values)
    return least <= values <= LARGEST


_RANGES: dict[str, Callable[[Any], bool]] = {
    "kernel": lambda sizes: _each(sizes, 1),
    "stride": lambda sizes: _each(sizes, 1),
    "dilation": lambda sizes: _each(sizes, 1),
    "size": lambda sizes: _each(sizes, 1),
    "groups": lambda count: _each(count, 1),
    "padding": lambda sizes: _each(sizes, 0),
    "output_padding": lambda sizes: _each(sizes, 0),
    "divisor": lambda divisor: divisor is None or _each(abs(divisor), 1),
    "scale": lambda scale: scale is None or all(1 / LARGEST <= x <= LARGEST for x in scale),
    "padding_mode": lambda mode: mode in ("zeros", "reflect", "replicate", "circular"),
    "mode": lambda mode: mode in ("nearest", "linear"),
    "function": lambda name: name in RULES,
    "eps": lambda eps: 0 <= eps < math.inf,
    "p": lambda p: 0 <= p <= 1,
}

# A letter for each operand: a tensor, an optional one, optional state of the model, a number.
_OPERANDS: dict[type[Operation], str] = {
    Activation: "t",
    AdaptiveAvgPool: "t",
    AdaptiveMaxPool: "t",
    AvgPool: "t",
    BatchNorm: "toossn",
    Conv: "tto",
    ConvTranspose: "tto",
    Dropout: "t",
    LayerNorm: "too",
    Linear: "tto",
    LocalResponseNorm: "t",
    MaxPool: "t",
    Upsample: "t",
}
_FITS: dict[str, Callable[[Any], bool]] = {
    "t": lambda x: isinstance(x, Ref),
    "o": lambda x: x is None or isinstance(x, Ref),
    "s": lambda x: x is None or (isinstance(x, Ref) and x.kind == "tensor"),
    "n": lambda x: isinstance(x, float),
}


def check(node: Node) -> None:
    """Raises ValueError, with what is wrong."""
    operation = node.operation
    name, fields = type(operation).__name__, vars(operation)
    for field, value in fields.items():
        is_valid = _has_type(value, _annotations(type(operation))[field])
        if is_valid and isinstance(operation, Layer) and field in _RANGES:
            is_valid = _RANGES[field](value)
        if not is_valid or (field == "dtype" and value not in DTYPES):
            raise ValueError(f"{name} cannot have {field}={value!r}")
    if isinstance(operation, Pad) and not _is_sound_padding(operation):
        raise ValueError(f"{operation} is not valid")
    if not isinstance(operation, Layer):
        return
    if type(operation) not in _OPERANDS:
        raise ValueError(f"{name} cannot be part of a stored graph")
    axes = {len(value) for value in fields.values() if isinstance(value, tuple)}
    if axes not in (set(), {1}, {2}):
        raise ValueError(f"{name} needs one setting for each of its one or two axes")
    if isinstance(operation, AvgPool) and max(operation.dilation) > 1:
        raise ValueError("AvgPool cannot be dilated")
    kinds = _OPERANDS[type(operation)]
    pairs = zip(kinds, node.operands, strict=False)
    if len(kinds) != len(node.operands) or not all(_FITS[kind](x) for kind, x in pairs):
        raise ValueError(f"{name} has the wrong operands")


def _is_sound_padding(pad: Pad) -> bool:
    return _each(pad.widths, -LARGEST) and (
        pad.mode in ("constant", "reflect", "replicate", "circular")
    )


_annotations: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _has_type(value: Any, annotation: Any) -> bool:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return True
    if origin in (types.UnionType, typing.Union):
        return any(_has_type(value, part) for part in parts)
    if origin is typing.Literal:
        return value in parts
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        expected = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(value) == len(expected) and all(map(_has_type, value, expected))
    if annotation is float:
        return isinstance(value, int | float)
    return isinstance(value, origin or annotation)
