"""Activation functions, as layers."""

from __future__ import annotations

from convlens.autograd import Tensor
from convlens.errors import ArgumentError
from convlens.nn.arguments import choice, real
from convlens.nn.functional import activation
from convlens.nn.module import Module

__all__ = [
    "ELU",
    "GELU",
    "Hardsigmoid",
    "Hardswish",
    "LeakyReLU",
    "LogSoftmax",
    "ReLU",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
]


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
    """The rectified linear unit.

        y = max(x, 0)

    Args:
        inplace: Write the result into the input.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.ReLU()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([0., 0., 2.])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.relu(input, self.inplace)


class SiLU(_MaybeInPlace):
    """The sigmoid linear unit, also called swish.

        y = x * sigmoid(x)

    Args:
        inplace: Write the result into the input.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.SiLU()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([-0.2384,  0.0000,  1.7616])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.silu(input, self.inplace)


class LeakyReLU(_MaybeInPlace):
    """A ReLU that lets a small gradient through for negative inputs.

        y = x if x > 0, else negative_slope * x

    Args:
        negative_slope: The slope for negative inputs.
        inplace: Write the result into the input.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.LeakyReLU()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([-0.0200,  0.0000,  2.0000])
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        real("LeakyReLU", "negative_slope", negative_slope)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return activation.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return self._settings("negative_slope") + (", inplace=True" if self.inplace else "")


class ELU(_MaybeInPlace):
    """The exponential linear unit, which levels off smoothly for negative inputs.

        y = x if x > 0, else alpha * (exp(x) - 1)

    Args:
        alpha: Very negative inputs give -alpha.
        inplace: Write the result into the input.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.ELU()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([-0.8647,  0.0000,  2.0000])
    """

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        real("ELU", "alpha", alpha)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return activation.elu(input, self.alpha, self.inplace)

    def extra_repr(self) -> str:
        return self._settings("alpha") + (", inplace=True" if self.inplace else "")


class Hardsigmoid(_MaybeInPlace):
    """A sigmoid made of three straight lines.

        y = clamp(x / 6 + 1 / 2, 0, 1)

    Args:
        inplace: Write the result into the input.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.Hardsigmoid()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([0.1667, 0.5000, 0.8333])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.hardsigmoid(input, self.inplace)


class Hardswish(_MaybeInPlace):
    """MobileNetV3's cheaper SiLU.

        y = x * hardsigmoid(x)

    Args:
        inplace: Write the result into the input.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.Hardswish()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([-0.3333,  0.0000,  1.6667])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.hardswish(input, self.inplace)


class Sigmoid(Module):
    """The logistic function, which maps any number to between 0 and 1.

        y = 1 / (1 + exp(-x))

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.Sigmoid()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([0.1192, 0.5000, 0.8808])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent, which maps any number to between -1 and 1.

        y = (exp(x) - exp(-x)) / (exp(x) + exp(-x))

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.Tanh()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([-0.9640,  0.0000,  0.9640])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.tanh(input)


class GELU(Module):
    """The Gaussian error linear unit.

        y = x * Φ(x)

    Φ is the cumulative distribution function of the standard normal distribution.

    Args:
        approximate: "none" for the exact formula, or "tanh" for an approximation of Φ by tanh.

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.GELU()(convlens.tensor([-2.0, 0.0, 2.0]))
        tensor([-0.0455,  0.0000,  1.9545])
    """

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
    """Turns logits into probabilities that sum to 1 along one axis.

        y[i] = exp(x[i]) / sum_j exp(x[j])

    `CrossEntropyLoss` does this itself, so leave it out of a model that is trained with that loss.

    Args:
        dim: The axis to normalise over: 1 for logits of shape (N, classes).

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.Softmax(dim=1)(convlens.tensor([[1.0, 2.0, 3.0]]))
        tensor([[0.0900, 0.2447, 0.6652]])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    """Turns logits into the log-probabilities that `NLLLoss` takes.

        y[i] = x[i] - log(sum_j exp(x[j]))

    Unlike `log(softmax(x))`, it stays finite where a probability rounds to zero.

    Args:
        dim: The axis to normalise over: 1 for logits of shape (N, classes).

    Shape:
        Any shape, and the output has the same.

    Example:
        >>> nn.LogSoftmax(dim=1)(convlens.tensor([[1.0, 2.0, 3.0]]))
        tensor([[-2.4076, -1.4076, -0.4076]])
    """

    def forward(self, input: Tensor) -> Tensor:
        return activation.log_softmax(input, self.dim)
