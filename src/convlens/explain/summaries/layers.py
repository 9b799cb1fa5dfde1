"""What the summary says of one operation: its name, its cost, and the formula of its shape."""

import math

from convlens.graph.operation import Operation, Shape
from convlens.graph.ops import convolution, pooling
from convlens.graph.ops.joins import Reshape
from convlens.graph.ops.layout import Concatenate
from convlens.graph.ops.products import MatMul
from convlens.graph.windows import Window


def type_name(operation: Operation, output: Shape) -> str:
    """What the operation would be called as a module."""
    return operation.display_name(output)


def multiply_adds(operation: Operation, operands: list[Shape], output: Shape) -> int:
    """Those of convolutions and matrix products. Everything else is small beside them."""
    match operation:
        case convolution.Conv() | convolution.Linear():
            return math.prod(output) * math.prod(operands[1][1:])
        case convolution.ConvTranspose():
            return math.prod(operands[0]) * math.prod(operands[1][1:])
        case MatMul():
            return math.prod(output) * operands[0][-1]
    return 0


def formula(operation: Operation, operands: list[Shape], output: Shape) -> str:
    """Python arithmetic that gives the sizes that changed: one, or the height's and the width's."""
    x = operands[0]
    match operation:
        case convolution.Conv():
            sides = list(map(_slid, x[2:], operation.windows(operands[1])))
        case pooling.Pool():
            sides = list(map(_slid, x[2:], operation.windows()))
        case convolution.ConvTranspose():
            windows = operation.windows(operands[1])
            sides = list(map(_stamped, x[2:], windows, operation.output_padding))
        case pooling.Upsample(scale=tuple(scale)):
            sides = list(map(_scaled, x[2:], scale))
        case Reshape() if len(x) > 2 and output == (x[0], math.prod(x[1:])):
            return " * ".join(map(str, x[1:]))
        case Concatenate(axis=axis) if axis and len(operands) <= 6:
            return " + ".join(str(shape[axis]) for shape in operands)
        case _:
            return ""
    return ", ".join(dict.fromkeys(sides))


def _reach(window: Window) -> str:
    if window.dilation == 1:
        return str(window.kernel)
    return f"({window.dilation} * {window.kernel - 1} + 1)"


def _slid(size: int, window: Window) -> str:
    padding = window.before + window.after
    room = f"{size} + {padding}" if padding else str(size)
    room = f"({room} - {_reach(window)})"
    if not window.ceil_mode:
        return f"{room} // {window.stride} + 1"
    # The last window is dropped if it would start in the padding.
    steps = math.ceil((size + padding - window.reach) / window.stride)
    return f"ceil({room} / {window.stride})" + (" + 1" if window.count(size) > steps else "")


def _stamped(size: int, window: Window, extra: int) -> str:
    text = f"({size} - 1) * {window.stride} + {_reach(window)}"
    if window.before:
        text += f" - {2 * window.before}"
    return f"{text} + {extra}" if extra else text


def _scaled(size: int, factor: float) -> str:
    return f"{size} * {factor:g}" if (size * factor) % 1 == 0 else f"int({size} * {factor})"
