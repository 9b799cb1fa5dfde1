"""The shape and type of an operation's result, without computing it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.graph.ir import Full
from convlens.graph.operation import Array, Operation, Shape


def meta_array(shape: Shape, dtype: Any = np.float32, value: float = 0) -> Array:
    """A read-only array whose cells all share one place in memory."""
    return np.broadcast_to(np.array(value, dtype), shape)


def infer(operation: Operation, operands: Sequence[Any]) -> Array:
    """A meta array like the result. Operands are arrays, Python numbers or None."""
    if isinstance(operation, Full):  # its value is kept, because it may be an index
        return meta_array(operation.sizes, operation.dtype, operands[0])
    shape = operation.result_shape(*[None if x is None else np.shape(x) for x in operands])
    if shape is not None:
        return meta_array(shape, operation.result_dtype(*operands))
    # Views cost nothing on meta arrays, and the other operations left are rare or small.
    result = operation.run([_without_values(x) for x in operands], [False] * len(operands)).value
    return meta_array(result.shape, result.dtype)


def _without_values(operand: Any) -> Any:
    """Indices and masks keep their values, which can decide the shape."""
    is_float = isinstance(operand, np.ndarray) and operand.dtype.kind == "f"
    return meta_array(operand.shape, operand.dtype) if is_float else operand
