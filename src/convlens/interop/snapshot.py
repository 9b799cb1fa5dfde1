"""What both exporters read: a model's graph, for any batch size, and its numbers."""

from collections.abc import Collection, Iterable
from typing import Any

from convlens import nn
from convlens.autograd import read
from convlens.errors import UnsupportedError
from convlens.graph import stored
from convlens.graph.operation import Array, Shape
from convlens.graph.traced import Graph
from convlens.models.user_file import require_module
from convlens.nn.freezing import MODES, EvaluationOnlyError, freeze

Description = dict[str, Any]


def snapshot(model: nn.Module, input_shape: Shape) -> tuple[Description, dict[str, Array]]:
    """The model as `freeze` describes it, and every array that its graphs name."""
    description, constants = freeze(require_module(model, "The model"), input_shape)
    state = {key: read(tensor) for key, tensor in model.state_dict().items()}
    return description, state | constants


def graph_of(description: Description, training: bool, batch: int) -> Graph:
    form = description["graphs"][MODES[training]]
    if "refused" in form:
        raise EvaluationOnlyError(form["refused"])
    return stored.decode(form, batch, description["modules"], description["tensors"])


def require_known(used: Iterable[str], known: Collection[str], problem: str, repair: str) -> None:
    """Names every operation that a table lacks, so that one message tells the whole story."""
    if missing := sorted({name for name in used if name not in known}):
        raise UnsupportedError(f"{problem}: {', '.join(missing)}.\n  {repair}")
