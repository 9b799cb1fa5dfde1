"""Elementwise operations on two operands, with broadcasting. The operands have one type."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from convlens.graph.operation import Array, Operation, Outcome, Shape


class Product(Operation):
    """An operation in which each operand's gradient reads only the other operands."""

    keeps_operands = True

    def run(self, operands: Sequence[Any], wanted: Sequence[bool]) -> Outcome:
        value, pullback, reads = super().run(operands, wanted)
        return Outcome(value, pullback, [i for i in reads if sum(wanted) > wanted[i]])


class Subtract(Operation):
    is_elementwise = True

    def forward(self, a: Any, b: Any) -> Any:
        return a - b

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return -grad if position else grad


class Multiply(Product):
    is_elementwise = True

    def shape(self, a: Shape, b: Shape) -> Shape | None:
        """The engine takes equal shapes, and images times one number for each channel."""
        for images, scales in ((a, b), (b, a)):
            by_channel = [(*batch, *images[1:2], 1, 1) for batch in (images[:1], (1,), ())]
            if images == scales or (len(images) == 4 and scales in by_channel):
                return images
        return None

    def forward(self, a: Any, b: Any) -> Any:
        return a * b

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return grad * (a if position else b)


class Divide(Operation):
    is_elementwise = True
    keeps_operands = True

    def forward(self, a: Any, b: Any) -> Any:
        return a / b

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return -grad * (a / b / b) if position else grad / b

    def run(self, operands: Sequence[Any], wanted: Sequence[bool]) -> Outcome:
        value, pullback, reads = super().run(operands, wanted)
        return Outcome(value, pullback, reads if wanted[1] else reads[1:])


class Quotient(Operation):
    """Division rounded to a whole number."""

    is_elementwise = True

    rounding: str = "floor"  # or "trunc"

    def forward(self, a: Any, b: Any) -> Any:
        _refuse_integer_zero(a, b)
        if self.rounding == "floor":
            return np.floor_divide(a, b)
        if np.result_type(a, b).kind == "f":
            return np.trunc(a / b)
        return (a - np.fmod(a, b)) // b

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return np.zeros_like(grad)


class Remainder(Operation):
    is_elementwise = True
    keeps_operands = True

    def forward(self, a: Any, b: Any) -> Any:
        _refuse_integer_zero(a, b)
        return np.remainder(a, b)

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return -grad * np.floor_divide(a, b) if position else grad


class Power(Operation):
    is_elementwise = True
    keeps_operands = True

    def forward(self, a: Any, b: Any) -> Any:
        return a**b

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        if position == 0:
            return np.where(b == 0, 0, grad * b * a ** (b - 1))
        return np.where((a == 0) & (b >= 0), 0, grad * a**b * np.log(a))


class Maximum(Operation):
    """The larger of two cells. In a tie each gets half of the gradient."""

    is_elementwise = True
    keeps_operands = True

    def forward(self, a: Any, b: Any) -> Any:
        return np.maximum(a, b)

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return _share_of_larger(grad, b, a) if position else _share_of_larger(grad, a, b)


class Minimum(Operation):
    is_elementwise = True
    keeps_operands = True

    def forward(self, a: Any, b: Any) -> Any:
        return np.minimum(a, b)

    def gradient(self, position: int, grad: Array, output: Array, a: Any, b: Any) -> Any:
        return _share_of_larger(grad, a, b) if position else _share_of_larger(grad, b, a)


class Clamp(Operation):
    """Operands: x, and its lower and upper bounds, either of which may be None."""

    is_elementwise = True
    keeps_operands = True

    def forward(self, x: Array, low: Any, high: Any) -> Any:
        raised = x if low is None else np.maximum(x, low)
        return raised if high is None else np.minimum(raised, high)

    def gradient(self, position: int, grad: Array, output: Array, *operands: Any) -> Any:
        x, low, high = operands
        low = -np.inf if low is None else low
        high = np.inf if high is None else high
        if position == 0:
            chosen = (x >= low) & (x <= high)
        elif position == 1:
            chosen = (x < low) & (low < high)
        else:
            chosen = (x > high) | (high < low)
        return np.where(chosen, grad, 0)


class Where(Operation):
    """Operands: a condition, the values where it holds, and those where it does not."""

    is_elementwise = True

    def forward(self, condition: Array, a: Any, b: Any) -> Any:
        return np.where(condition, a, b)

    def gradient(self, position: int, grad: Array, output: Array, *operands: Any) -> Any:
        condition = operands[0]
        return np.where(condition, grad, 0) if position == 1 else np.where(condition, 0, grad)

    def run(self, operands: Sequence[Any], wanted: Sequence[bool]) -> Outcome:
        return super().run(operands, wanted)._replace(reads=[0])


PREDICATES = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
}


class Predicate(Operation):
    """One of `PREDICATES`: a comparison, a test or a logical operator. It has no gradient."""

    is_elementwise = True

    function: Annotated[str, lambda name: name in PREDICATES]

    def forward(self, *operands: Any) -> Any:
        return PREDICATES[self.function](*operands)

    def display_name(self, output: Shape) -> str:
        return self.function.title()


def _share_of_larger(grad: Array, own: Any, other: Any) -> Any:
    return np.where(own < other, 0, np.where(own == other, grad / 2, grad))


def _refuse_integer_zero(a: Any, b: Any) -> None:
    if np.result_type(a, b).kind != "f" and not np.all(b):
        raise ZeroDivisionError("An integer tensor was divided by zero.")
