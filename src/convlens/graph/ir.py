"""A forward pass as data: what the engine, the summary, a saved run and the exporters read."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from convlens.graph.operation import Array, Operation, Shape


class Ref(NamedTuple):
    """Names a value: an "input" or a "node" by its index, or a model's "tensor" by its name."""

    kind: str
    key: Any = 0


INPUT = Ref("input")
CONSTANT = "constant:"  # begins the name of each tensor that is not in the state dict


class Call(NamedTuple):
    """One call of a module. The first is the model itself, whose path is empty."""

    path: str
    parent: int | None


class CompositeCall(NamedTuple):
    """One call of a `Composite` operation. Every node of its decomposition has the same one."""

    name: str  # the operation's display name
    number: int  # tells it from the other calls in its graph


class Node(NamedTuple):
    """One operation on its operands. An operand is a `Ref`, a Python number or None."""

    operation: Operation
    operands: tuple[Any, ...]
    call: int = 0  # the innermost module call that made it
    follows_grad: bool = True
    # Most in-place operations become ordinary nodes. This is set where a view, or the model's own
    # state, must see the write.
    writes: Ref | None = None
    composite: CompositeCall | None = None

    def display_name(self, output: Shape) -> str:
        return self.composite.name if self.composite else self.operation.display_name(output)

    def reads(self) -> list[Ref]:
        return [value for value in (*self.operands, self.writes) if isinstance(value, Ref)]


class Graph(NamedTuple):
    """Nodes in the order in which they run."""

    nodes: list[Node]
    calls: list[Call]
    output: Any  # a Ref, or a tuple, list or dict of them

    def callers(self, call: int | None) -> list[int]:
        """A call and those that it is inside, outermost first."""
        chain = []
        while call is not None:
            chain.append(call)
            call = self.calls[call].parent
        return chain[::-1]

    def by_operation(self, indexes: Iterable[int]) -> list[list[int]]:
        """These nodes, each in a list of its own, except that a composite's are together."""

        def key(index: int) -> Any:
            node = self.nodes[index]
            return index if node.composite is None else (node.call, node.composite)

        return [list(members) for _, members in itertools.groupby(indexes, key)]

    def memory_of(self, ref: Ref | None) -> list[Ref]:
        """A value, then the one that it is a view of, and so on."""
        chain = [] if ref is None else [ref]
        while chain and chain[-1].kind == "node" and self.nodes[chain[-1].key].operation.is_view:
            chain.append(self.nodes[chain[-1].key].operands[0])
        return chain


class ValueInfo(NamedTuple):
    """What the engine knows of a value before it is computed."""

    shape: Shape
    needs_grad: bool
    channels_last: bool = False  # the engine takes its last axis for the channels, not axis 1


class Subgraph(NamedTuple):
    """The nodes that one plan runs. The last gives its output."""

    nodes: tuple[Node, ...]
    inputs: tuple[ValueInfo, ...]
    results: tuple[ValueInfo, ...]  # one for each node


class Traced(NamedTuple):
    """A graph, and what was seen when it was traced on one input."""

    graph: Graph
    shapes: dict[Ref, Shape]
    dtypes: dict[Ref, np.dtype[Any]]
    constants: dict[str, Array]
    # Why another input might take another path. Each reason continues "The model …".
    data_dependence: list[str]


def map_output(function: Callable[[Any], Any], output: Any) -> Any:
    """A model's output with `function` applied to each single value in it."""
    if isinstance(output, dict):
        return {key: map_output(function, value) for key, value in output.items()}
    if isinstance(output, list):
        return [map_output(function, value) for value in output]
    if isinstance(output, tuple) and not isinstance(output, Ref):
        return tuple(map_output(function, value) for value in output)
    return function(output)


def output_refs(output: Any) -> list[Ref]:
    values: list[Any] = []
    map_output(values.append, output)
    return [value for value in values if isinstance(value, Ref)]


class Detach(Operation):
    """The same memory. Its node never follows gradients."""

    is_view: ClassVar[bool] = True

    def forward(self, x: Array) -> Array:
        return x[...]


class Full(Operation):
    """One value in every cell, as from `zeros_like`. Unlike an array, it can follow the batch."""

    sizes: Shape
    dtype: str

    def forward(self, value: float) -> Array:
        return np.full(self.sizes, value, self.dtype)
