"""Class probabilities from a classifier's outputs, which may or may not be logits."""

from typing import Literal

import numpy as np

from convlens.errors import RunError
from convlens.graph.ir import Traced
from convlens.graph.logits import final_activation
from convlens.graph.operation import Array
from convlens.graph.ops.convolution import Linear
from convlens.graph.ops.softmax import Softmax

OutputKind = Literal["logits", "probabilities", "unknown"]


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


def probabilities(outputs: Array, kind: OutputKind) -> Array:
    """The softmax of each row of (N, classes), unless the rows are probabilities already.

    A model can normalise by hand in endless ways, as an ensemble that averages its members'
    probabilities does. Only then do the values decide.
    """
    if kind == "unknown":
        sums_to_one = np.allclose(outputs.sum(axis=1), 1, rtol=0, atol=1e-5)
        kind = "probabilities" if sums_to_one and outputs.min() >= 0 else "logits"
    return outputs if kind == "probabilities" else Softmax(1).forward(outputs)


def require_finite(outputs: Array) -> Array:
    if not np.isfinite(outputs).all():
        raise RunError(
            "The model's outputs are not finite numbers.\n  Check the input for NaN. If training "
            "diverged, train again with a lower learning rate."
        )
    return outputs
