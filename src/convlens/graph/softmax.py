"""Scores to probabilities. These know their shape, so a net that ends in one is still fused."""

from typing import Any, ClassVar

import numpy as np

from convlens.graph.operation import Array, Operation, Shape


class Softmax(Operation):
    keeps_output: ClassVar[bool] = True

    axis: int

    def shape(self, x: Shape) -> Shape:
        return x

    def forward(self, x: Array) -> Any:
        powers = np.asarray(_below_peak(x, self.axis))
        np.exp(powers, out=powers)
        powers *= 1 / powers.sum(self.axis, keepdims=True)
        return powers

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Any:
        return output * (grad - (grad * output).sum(self.axis, keepdims=True))


class LogSoftmax(Operation):
    keeps_output: ClassVar[bool] = True

    axis: int

    def shape(self, x: Shape) -> Shape:
        return x

    def forward(self, x: Array) -> Any:
        shifted = _below_peak(x, self.axis)
        return shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Any:
        return grad - np.exp(output) * grad.sum(self.axis, keepdims=True)


def _below_peak(x: Array, axis: int) -> Any:
    """Scores shifted so that the largest is 0, and `exp` cannot overflow."""
    return np.subtract(x, x.max(axis, keepdims=True, initial=-np.inf), order="C")
