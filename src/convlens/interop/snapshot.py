"""What both exporters read: a model's graph, for any batch size, and its numbers."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import Any

from convlens import nn
from convlens.autograd import read
from convlens.errors import UnsupportedError
from convlens.graph.ir import Graph, Node
from convlens.graph.operation import Array, Operation, Shape
from convlens.models.user_file import require_module
from convlens.nn.freezing import freeze, stored_graph

Description = dict[str, Any]


def snapshot(model: nn.Module, input_shape: Shape) -> tuple[Description, dict[str, Array]]:
    """The model as `freeze` describes it, and every array that its graphs name."""
    description, constants = freeze(require_module(model, "The model"), input_shape)
    state = {key: read(tensor) for key, tensor in model.state_dict().items()}
    return description, state | constants


@dataclasses.dataclass(frozen=True)
class PerBatch:
    """A whole number that follows the batch size: factor × batch + offset."""

    factor: int
    offset: int


def free_graph(description: Description, training: bool) -> Graph:
    """The graph with a `PerBatch` in place of each number that follows the batch size."""

    def symbolic(at_two: Any, at_three: Any) -> Any:
        if isinstance(at_two, int):
            factor = at_three - at_two
            return PerBatch(factor, at_two - 2 * factor) if factor else at_two
        return _rebuilt(symbolic, at_two, at_three)

    return symbolic(*[stored_graph(description, training, batch) for batch in (2, 3)])


def at_batch(value: Any, batch: Any) -> Any:
    """A free graph, or a part of one, for one batch size."""
    if isinstance(value, PerBatch):
        return value.factor * batch + value.offset
    return _rebuilt(lambda part: at_batch(part, batch), value)


def follows_batch(value: Any) -> bool:
    return bool(at_batch(value, 2) != at_batch(value, 3))


def _rebuilt(change: Callable[..., Any], *values: Any) -> Any:
    """The first value, with each part replaced by `change` of that part in all the values."""
    first = values[0]
    if isinstance(first, Operation):
        return type(first)(**_rebuilt(change, *map(vars, values)))
    if isinstance(first, dict):
        return {key: change(*[value[key] for value in values]) for key in first}
    if isinstance(first, Graph | Node):
        return type(first)(*map(change, *values))
    return type(first)(map(change, *values)) if type(first) in (list, tuple) else first


def require_known(used: Iterable[str], known: Collection[str], problem: str, repair: str) -> None:
    """Names every operation that a table lacks, all in one message."""
    if missing := sorted({name for name in used if name not in known}):
        raise UnsupportedError(f"{problem}: {', '.join(missing)}.\n  {repair}")
