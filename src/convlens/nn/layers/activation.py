"""Activation functions, as layers."""

from __future__ import annotations

from convlens.autograd import Tensor
from convlens.errors import ArgumentError
from convlens.nn.arguments import choice, real
from convlens.nn.functional import activation
from convlens.nn.module import Module

__all__ = ["GELU", "LeakyReLU", "LogSoftmax", "ReLU", "SiLU", "Sigmoid", "Softmax", "Tanh"]


class _MaybeInPlace(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        if isinstance(inplace, Tensor):
            name = type(self).__name__
            raise ArgumentError(
                f"nn.{name}(x) makes a layer, and does not apply one.\n"
                f"  Write nn.{name}()(x) or F.{name.lower()}(x)."
            )
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class ReLU(_MaybeInPlace):
    """max(x, 0)."""

    def forward(self, input: Tensor) -> Tensor:
        return activation.relu(input, self.inplace)


class SiLU(_MaybeInPlace):
    """x * sigmoid(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return activation.silu(input, self.inplace)


class LeakyReLU(_MaybeInPlace):
    """x where it is positive, and `negative_slope` * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        real("LeakyReLU", "negative_slope", negative_slope)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return activation.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return self._settings("negative_slope") + (", inplace=True" if self.inplace else "")


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Tensor) -> Tensor:
        return activation.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return activation.tanh(input)


class GELU(Module):
    """x times the chance that a standard normal value is below x."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = choice("GELU", "approximate", approximate, ("none", "tanh"))

    def forward(self, input: Tensor) -> Tensor:
        return activation.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class _AlongAxis(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return self._settings("dim")


class Softmax(_AlongAxis):
    """Scores to probabilities. `CrossEntropyLoss` does this itself, so leave it out there."""

    def forward(self, input: Tensor) -> Tensor:
        return activation.softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    """Scores to the log-probabilities that `NLLLoss` takes."""

    def forward(self, input: Tensor) -> Tensor:
        return activation.log_softmax(input, self.dim)
