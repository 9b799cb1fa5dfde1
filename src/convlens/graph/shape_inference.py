"""The shape and type of an operation's result, without computing it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.graph.ir import Full
from convlens.graph.operation import Array, Layer, Operation, Shape
from convlens.graph.ops import arithmetic, elementwise, indexing, layout
from convlens.graph.ops.joins import Add
from convlens.graph.ops.padding import Pad
from convlens.graph.ops.products import MatMul
from convlens.graph.ops.reductions import Reduction
from convlens.graph.ops.softmax import LogSoftmax, Softmax


def meta_array(shape: Shape, dtype: Any = np.float32, value: float = 0) -> Array:
    """A read-only array whose cells all share one place in memory."""
    return np.broadcast_to(np.array(value, dtype), shape)


def is_cell_by_cell(operation: Operation) -> bool:
    """Whether each cell of the result comes from the same cell of each broadcast operand."""
    family = type(operation).__module__
    return isinstance(operation, Add) or family in (arithmetic.__name__, elementwise.__name__)


def infer(operation: Operation, operands: Sequence[Any]) -> Array:
    """A hollow array like the result. Operands are arrays, Python numbers or None."""
    shapes: list[Any] = [None if x is None else np.shape(x) for x in operands]
    if isinstance(operation, Layer) and type(operation).forward is Operation.forward:
        return meta_array(operation.shape(*shapes))  # it has only float32 kernels
    if isinstance(operation, Layer | Softmax | LogSoftmax):
        return meta_array(operation.shape(*shapes), _dtype_on_one_cell(operation, operands))
    if isinstance(operation, Full):
        return meta_array(operation.sizes, operation.dtype, operands[0])
    shape = _computed_shape(operation, shapes)
    if shape is not None:
        return meta_array(shape, _dtype_on_one_cell(operation, operands))
    shape = _moved_shape(operation, shapes)
    if shape is not None:
        return meta_array(shape, operands[0].dtype)
    # Views cost nothing on hollow arrays, and the other operations left are rare or small.
    result = _run(operation, [_without_values(operand) for operand in operands])
    return meta_array(result.shape, result.dtype)


def _computed_shape(operation: Operation, shapes: list[Any]) -> Shape | None:
    if is_cell_by_cell(operation):
        return np.broadcast_shapes(*[shape for shape in shapes if shape is not None])
    if isinstance(operation, Reduction):
        kept = [1 if axis in operation.axes else size for axis, size in enumerate(shapes[0])]
        dropped = () if operation.keepdim else operation.axes
        return tuple(size for axis, size in enumerate(kept) if axis not in dropped)
    if isinstance(operation, MatMul) and min(map(len, shapes)) > 1:
        a, b = shapes
        return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
    return None


def _moved_shape(operation: Operation, shapes: list[Any]) -> Shape | None:
    first = shapes[0]
    match operation:
        case Pad(widths=widths):
            return tuple(size + sum(sides) for size, sides in zip(first, widths, strict=True))
        case layout.Concatenate(axis=axis):
            return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])
        case layout.Stack(axis=axis):
            return (*first[:axis], len(shapes), *first[axis:])
        case layout.Tile(counts=counts):
            return tuple(size * count for size, count in zip(first, counts, strict=True))
        case layout.Flip() | layout.Roll() | indexing.Put() | indexing.Scatter():
            return first
    return None


def _dtype_on_one_cell(operation: Operation, operands: Sequence[Any]) -> np.dtype[Any]:
    cells = [np.ones((1,) * x.ndim, x.dtype) if isinstance(x, np.ndarray) else x for x in operands]
    return _run(operation, cells).dtype


def _run(operation: Operation, operands: list[Any]) -> Array:
    return operation.run(operands, [False] * len(operands)).value


def _without_values(operand: Any) -> Any:
    """Indices and masks keep their values, which can decide the shape."""
    is_float = isinstance(operand, np.ndarray) and operand.dtype.kind == "f"
    return meta_array(operand.shape, operand.dtype) if is_float else operand
