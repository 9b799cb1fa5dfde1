"""Finds the logits of a traced model: its output, or the input of its final softmax or sigmoid."""

import math
from typing import Literal, NamedTuple

from convlens.graph.ir import Ref, Traced, output_refs
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.softmax import LogSoftmax, Softmax


class FinalActivation(NamedTuple):
    function: Literal["softmax", "log_softmax", "sigmoid"] | None  # None: the output is the logits
    logits: Ref


def final_activation(traced: Traced) -> FinalActivation:
    """What the model's first output ends in. It must return a tensor.

    Views that keep every cell, such as `squeeze(1)`, may follow the activation.
    """
    output = ref = output_refs(traced.graph.output)[0]
    size = math.prod(traced.shapes[output])
    while ref.kind == "node":
        node = traced.graph.nodes[ref.key]
        ref = node.operands[0]
        match node.operation:
            case LogSoftmax():
                return FinalActivation("log_softmax", ref)
            case Softmax():
                return FinalActivation("softmax", ref)
            case Activation(function="sigmoid"):
                return FinalActivation("sigmoid", ref)
        if not node.operation.is_view or math.prod(traced.shapes[ref]) != size:
            break
    return FinalActivation(None, output)
