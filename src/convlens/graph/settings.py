"""What operations declare their settings and operands with, and the check of a stored node.

A setting's limit is part of its type: `Annotated[int, is_valid]`. Kernels trust their settings, so
a node that came from a file is checked first.
"""

import functools
import math
import operator
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any

from convlens.graph.ir import Node, Ref
from convlens.graph.operation import Layer

LARGEST = 2**20  # no window, stride or side is anywhere near this
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def between(least: float, most: float = LARGEST) -> Callable[[float], bool]:
    return lambda value: least <= value <= most


Positive = Annotated[int, between(1)]
NonNegative = Annotated[int, between(0)]
Epsilon = Annotated[float, lambda eps: 0 <= eps < math.inf]


def tensor(operand: Any) -> bool:
    return isinstance(operand, Ref)


def optional_tensor(operand: Any) -> bool:
    return operand is None or tensor(operand)


def optional_buffer(operand: Any) -> bool:
    return operand is None or (tensor(operand) and operand.kind == "tensor")


def number(operand: Any) -> bool:
    return isinstance(operand, float)


def check(node: Node) -> None:
    """Raises ValueError, with what is wrong."""
    operation = node.operation
    name, fields = type(operation).__name__, vars(operation)
    for field, value in fields.items():
        is_valid = _has_type(value, _annotations(type(operation))[field])
        if not is_valid or (field == "dtype" and value not in DTYPES):
            raise ValueError(f"{name} cannot have {field}={value!r}")
    if not isinstance(operation, Layer):
        return
    if not operation.operand_kinds:
        raise ValueError(f"{name} cannot be part of a stored graph")
    axes = {len(value) for value in fields.values() if isinstance(value, tuple)}
    if axes not in (set(), {1}, {2}):
        raise ValueError(f"{name} needs one setting for each of its one or two axes")
    kinds, operands = operation.operand_kinds, node.operands
    if len(kinds) != len(operands) or not all(map(operator.call, kinds, operands)):
        raise ValueError(f"{name} has the wrong operands")


_annotations: Callable[[Any], dict[str, Any]] = functools.cache(
    functools.partial(typing.get_type_hints, include_extras=True)
)


def _has_type(value: Any, annotation: Any) -> bool:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return True
    if origin is Annotated:
        return _has_type(value, parts[0]) and all(is_valid(value) for is_valid in parts[1:])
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
