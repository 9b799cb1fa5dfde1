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


class Instruction(NamedTuple):
    """`run` reads its operands from the values so far, and adds its results to them."""

    run: Callable[[Values], None]
    # The module calls that it is inside, outermost first: what tells each apart, and its path.
    calls: tuple[tuple[Any, str], ...] = ()


@contextmanager
def refusing_other_arguments(what: str) -> Iterator[None]:
    """A row takes only the arguments that it follows, so no other can be ignored."""
    try:
        yield
    except TypeError as error:
        if isinstance(error, ConvlensError):
            raise
        raise UnsupportedError(f"convlens lacks {what}.") from error


class Shell(nn.Module):
    """Holds one module's tensors, and puts its name on the work that it is given."""

    def __init__(self, description: str = "") -> None:
        super().__init__()
        self._description = description

    def forward(self, work: Callable[[], None]) -> None:
        work()

    def extra_repr(self) -> str:
        return self._description


class Draft:
    """Builds the imported `model`. That is only ever traced, so it may hold on to every value."""

    def __init__(self, kind: str, forward: Callable[[Tensor], Any]) -> None:
        self.model: nn.Module = type(kind, (nn.Module,), {"forward": staticmethod(forward)})()

    def add_shell(self, path: str, kind: str, description: str = "") -> None:
        shell = type(kind if kind.isidentifier() else "Module", (Shell,), {})(description)
        owner, name = self.place(path)
        owner.add_module(name, shell)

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
                owner.add_module(parent, type("Module", (Shell,), {})())
            owner = owner._modules[parent]
        return owner, name

    def run(self, instructions: Sequence[Instruction], values: Values, depth: int = 0) -> None:
        for inner, group in itertools.groupby(instructions, lambda i: i.calls[depth : depth + 1]):
            if inner:
                shell = getattr(*self.place(inner[0][1]))
                shell(lambda inside=tuple(group): self.run(inside, values, depth + 1))
            else:
                for instruction in group:
                    instruction.run(values)

    def finished(self, input_shape: Shape) -> GraphModule:
        """The same model as a stored graph, which runs as fast as one written in convlens."""
        description, constants = freeze(self.model, input_shape)
        state: Mapping[str, Tensor] = self.model.state_dict()
        return thaw(description, {key: read(value) for key, value in state.items()} | constants)
