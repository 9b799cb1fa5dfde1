"""Scores to probabilities. These know their shape, so a net that ends in one is still fused."""

from typing import Any

import numpy as np

from convlens.graph.dependence import (
    mixing,
)
from convlens.graph.operation import Array, Dependence, Operation, Shape
from convlens.kernels.kernel import floats
from convlens.kernels.layers import losses
from convlens.kernels.runtime import cpu

_MANY_SCORES = 4096  # fewer are not worth a kernel


class SoftmaxBase(Operation):
    keeps_output = True

    axis: int

    def shape(self, x: Shape) -> Shape:
        return x

    result_shape = shape

    def dependence(self, position: int, operands: list[Shape], output: Shape) -> Dependence:
        return mixing(output, [self.axis])


class Softmax(SoftmaxBase):
    def forward(self, x: Array) -> Any:
        if _suits_kernel(x, self.axis):
            return _forward_kernel(False, x)
        powers = np.exp(_minus_max(x, self.axis))
        return powers / powers.sum(self.axis, keepdims=True)

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Any:
        if _suits_kernel(output, self.axis):
            return _backward_kernel(False, output, grad)
        return output * (grad - (grad * output).sum(self.axis, keepdims=True))


class LogSoftmax(SoftmaxBase):
    def forward(self, x: Array) -> Any:
        if _suits_kernel(x, self.axis):
            return _forward_kernel(True, x)
        shifted = _minus_max(x, self.axis)
        return shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Any:
        if _suits_kernel(output, self.axis):
            return _backward_kernel(True, output, grad)
        return grad - np.exp(output) * grad.sum(self.axis, keepdims=True)


def _suits_kernel(x: Array, axis: int) -> bool:
    return x.size >= _MANY_SCORES and axis == x.ndim - 1 and x.dtype == np.float32


def _forward_kernel(is_log: bool, x: Array) -> Array:
    output, lanes, classes = np.empty(x.shape, np.float32), cpu.vector_unit().lanes, x.shape[-1]
    arguments = losses.Softmax(lanes, is_log, classes, floats(x), floats(output))
    losses.softmax.run(arguments, x.size // classes)
    return output


def _backward_kernel(is_log: bool, y: Array, grad: Array) -> Array:
    dx, lanes, classes = np.empty(y.shape, np.float32), cpu.vector_unit().lanes, y.shape[-1]
    arrays = floats(y), floats(np.broadcast_to(grad, y.shape)), floats(dx)
    arguments = losses.SoftmaxBackward(lanes, is_log, classes, *arrays)
    losses.softmax_backward.run(arguments, y.size // classes)
    return dx


def _minus_max(x: Array, axis: int) -> Any:
    """Scores shifted so that the largest is 0, and `exp` cannot overflow."""
    return np.subtract(x, x.max(axis, keepdims=True, initial=-np.inf), order="C")
