"""What both importers share: a list of calls to convlens's functions becomes a `GraphModule`."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from convlens import nn
from convlens.autograd import Tensor, read
from convlens.errors import ConvlensError, UnsupportedError
from convlens.graph.operation import Shape
from convlens.nn.graph_module import GraphModule, freeze, thaw

Values = dict[Any, Any]


class OperatorCall(NamedTuple):
    """`run` reads its operands from the values so far, and adds its results to them."""

    run: Callable[[Values], None]
    # The module calls that it is inside, outermost first: what tells each apart, and its path.
    calls: tuple[tuple[Any, str], ...] = ()


@contextmanager
def refusing_other_arguments(what: str) -> Iterator[None]:
    """A converter takes only the arguments that it supports, so that none is silently ignored."""
    try:
        yield
    except TypeError as error:
        if isinstance(error, ConvlensError):
            raise
        raise UnsupportedError(f"convlens lacks {what}.") from error


class ImportedModule(nn.Module):
    """Holds one module's tensors. Operators run inside its call, so that they get its path."""

    def __init__(self, description: str = "") -> None:
        super().__init__()
        self._description = description

    def forward(self, work: Callable[[], None]) -> None:
        work()

    def extra_repr(self) -> str:
        return self._description


class ModelBuilder:
    """Builds the imported `model`. That is only ever traced, so it may hold on to every value."""

    def __init__(self, kind: str, forward: Callable[[Tensor], Any]) -> None:
        self.model: nn.Module = type(kind, (nn.Module,), {"forward": staticmethod(forward)})()

    def add_module(self, path: str, kind: str, description: str = "") -> None:
        module = type(kind if kind.isidentifier() else "Module", (ImportedModule,), {})(description)
        owner, name = self.place(path)
        owner.add_module(name, module)

    def add_tensor(self, key: str, tensor: Tensor) -> None:
        owner, name = self.place(key)
        if isinstance(tensor, nn.Parameter):
            owner.register_parameter(name, tensor)
        else:
            owner.register_buffer(name, tensor)

    def place(self, key: str) -> tuple[nn.Module, str]:
        """The module that holds `key`, and its name there. Missing modules are added."""
        *parents, name = key.split(".")
        owner = self.model
        for parent in parents:
            if parent not in owner._modules:
                owner.add_module(parent, type("Module", (ImportedModule,), {})())
            owner = owner._modules[parent]
        return owner, name

    def run(self, operators: Sequence[OperatorCall], values: Values, depth: int = 0) -> None:
        for inner, group in itertools.groupby(operators, lambda i: i.calls[depth : depth + 1]):
            if inner:
                module = getattr(*self.place(inner[0][1]))
                module(lambda inside=tuple(group): self.run(inside, values, depth + 1))
            else:
                for operator in group:
                    operator.run(values)

    def finished(self, input_shape: Shape) -> GraphModule:
        """The same model as a stored graph, which runs as fast as one written in convlens."""
        description, constants = freeze(self.model, input_shape)
        state: Mapping[str, Tensor] = self.model.state_dict()
        return thaw(description, {key: read(value) for key, value in state.items()} | constants)
