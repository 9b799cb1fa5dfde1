"""Class probabilities from a classifier's outputs, which may or may not be logits."""

from typing import Literal, NamedTuple

import numpy as np

from convlens.errors import RunError
from convlens.graph.ir import Traced
from convlens.graph.logits import final_activation
from convlens.graph.operation import Array
from convlens.graph.ops.convolution import Linear
from convlens.graph.ops.softmax import Softmax

OutputKind = Literal["logits", "probabilities", "unknown"]
SMALLEST_PROBABILITY = 1e-30  # stands in for 0, which has no logarithm


def output_kind(traced: Traced) -> OutputKind:
    """What a classifier returns, as far as its graph shows. Log-probabilities count as logits."""
    function, logits = final_activation(traced)
    softmaxes = [
        node.operation for node in traced.graph.nodes if isinstance(node.operation, Softmax)
    ]
    if function == "softmax":
        return "probabilities" if softmaxes[-1].axis in (1, -1) else "unknown"
    last = traced.graph.nodes[logits.key].operation if logits.kind == "node" else None
    ends_in_linear = function is None and isinstance(last, Linear) and not softmaxes
    return "logits" if ends_in_linear or function == "log_softmax" else "unknown"


class Calibration(NamedTuple):
    """Temperature scaling: an image's logits are divided by one number, so their order stays.

    There is one temperature, or one for each class. An image then gets their mean, weighted by its
    uncalibrated probabilities.
    """

    temperatures: tuple[float, ...]

    def temperature_of(self, logits: Array) -> Array:
        """(N, 1), for (N, classes) logits."""
        if len(self.temperatures) == 1:
            return np.full((len(logits), 1), self.temperatures[0])
        return np.sum(Softmax(1).forward(logits) * self.temperatures, axis=1, keepdims=True)


def probabilities(
    outputs: Array, kind: OutputKind, calibration: Calibration | None = None
) -> Array:
    """The softmax of each row of (N, classes), unless the rows are probabilities already."""
    if calibration is None:
        return outputs if are_probabilities(outputs, kind) else Softmax(1).forward(outputs)
    logits = as_logits(outputs, kind)
    return Softmax(1).forward(logits / calibration.temperature_of(logits))


def are_probabilities(outputs: Array, kind: OutputKind) -> bool:
    """A model can normalise by hand in endless ways, as an ensemble that averages its members'
    probabilities does. Only then do the values decide.
    """
    if kind != "unknown":
        return kind == "probabilities"
    return bool(np.allclose(outputs.sum(axis=1), 1, rtol=0, atol=1e-5) and outputs.min() >= 0)


def as_logits(outputs: Array, kind: OutputKind) -> Array:
    if are_probabilities(outputs, kind):
        return np.asarray(np.log(np.maximum(outputs, SMALLEST_PROBABILITY)))
    return outputs


def probability_text(probability: float) -> str:
    """No prediction is certain, so none is rounded to 100% or to 0%."""
    text = f"{probability:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


def require_finite(outputs: Array) -> Array:
    if not np.isfinite(outputs).all():
        raise RunError(
            "The model's outputs are not finite numbers.\n  Check the input for NaN. If training "
            "diverged, train again with a lower learning rate."
        )
    return outputs
