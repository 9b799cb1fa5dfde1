"""NumPy operations that the engine also has kernels for, so that they fuse with their layers."""

import math
from typing import Any

import numpy as np

from convlens.graph.operation import Array, Operation, Shape


class Add(Operation):
    is_elementwise = True

    def shape(self, a: Shape, b: Shape) -> Shape | None:
        return a if a == b else None

    def forward(self, a: Any, b: Any) -> Any:
        return a + b

    def gradient(self, position: int, grad: Array, output: Array, *operands: Any) -> Array:
        return grad


class Reshape(Operation):
    """The same cells in the same order. `sizes` has no -1: the caller has worked it out."""

    is_reshape = True
    is_view = True

    sizes: Shape

    def shape(self, x: Shape) -> Shape | None:
        flattens_images = len(x) in (2, 3, 4) and self.sizes == (x[0], math.prod(x[1:]))
        return self.sizes if flattens_images else None

    def forward(self, x: Array) -> Array:
        return np.reshape(x, self.sizes)

    def gradient(self, position: int, grad: Array, output: Array, x: Array) -> Array:
        return grad.reshape(x.shape)

    def size_formula(self, operands: list[Shape], output: Shape) -> list[str]:
        (x,) = operands
        flattens = len(x) > 2 and output == (x[0], math.prod(x[1:]))
        return [" * ".join(map(str, x[1:]))] if flattens else []
