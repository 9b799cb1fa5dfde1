"""Modules that hold other modules."""

from __future__ import annotations

import itertools
import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from convlens.errors import UnsupportedError
from convlens.nn.module import Module

__all__ = ["ModuleDict", "ModuleList", "Sequential"]


class _ListLike(Module):
    """Children that behave as a list."""

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._children.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._sliced(dict(list(self._children.items())[index]))
        return self._children[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def __add__(self, modules: Iterable[Module]) -> Any:
        return self._sliced({}).extend(self).extend(modules)

    def append(self, module: Module) -> Self:
        # A slice keeps its names, so the next number may be taken.
        names = map(str, itertools.count(len(self)))
        self.add_module(next(name for name in names if name not in self._children), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        modules = list(self.append(module))
        modules.pop()
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        module = self[key]
        del self[key]
        return module

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{type(self).__name__} has {len(self)} layers, and none at {index}.")
        return list(self._children)[index]

    def _renumber(self, modules: list[Module]) -> None:
        self._modules.clear()
        self.extend(modules)

    def _sliced(self, children: dict[str, Module]) -> _ListLike:
        raise NotImplementedError


class Sequential(_ListLike):
    """Runs layers in order, each on the output of the one before.

    It can be indexed, sliced and changed like a list.

    Args:
        layers: The layers, or one dictionary that names them.

    Example:
        >>> model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten())
        >>> model(convlens.ones(8, 1, 5, 5)).shape
        torch.Size([8, 36])
        >>> model[1]
        ReLU()
    """

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            self._modules.update(layers[0])
        else:
            self.extend(layers)

    def forward(self, input: Any) -> Any:
        # One name for every value, so that none is held and the engine can fuse them away.
        for layer in self._children.values():
            input = layer(input)
        return input

    def _sliced(self, children: dict[str, Module]) -> Sequential:
        return Sequential(children)


class ModuleList(_ListLike):
    """A list whose layers are registered, so that they are trained and saved.

    It cannot be called: loop over it in `forward`.

    Args:
        modules: The layers to start with.

    Example:
        >>> layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        >>> list(layers.state_dict())
        ['0.weight', '0.bias', '1.weight', '1.bias']
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(
            "ModuleList only holds layers, and cannot be called.\n"
            "  Loop over it in forward, or use nn.Sequential."
        )

    def _sliced(self, children: dict[str, Module]) -> ModuleList:
        return ModuleList(children.values())

    def _child_lines(self) -> list[str]:
        lines, first = [], 0
        for text, repeats in itertools.groupby(map(repr, self)):
            count = len(list(repeats))
            span = f"({first}-{first + count - 1}): {count} x" if count > 1 else f"({first}):"
            lines.append(f"{span} {text}")
            first += count
        return lines


class ModuleDict(Module):
    """A dictionary whose layers are registered, so that they are trained and saved.

    Args:
        modules: The layers by name: a dictionary, or (name, layer) pairs.

    Example:
        >>> heads = nn.ModuleDict({"digit": nn.Linear(4, 10), "parity": nn.Linear(4, 2)})
        >>> heads["parity"](convlens.ones(8, 4)).shape
        torch.Size([8, 2])
    """

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Any:
        return self._children[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[str]:
        return iter(self._children)

    def keys(self) -> KeysView[str]:
        return self._children.keys()

    def values(self) -> ValuesView[Module]:
        return self._children.values()

    def items(self) -> ItemsView[str, Module]:
        return self._children.items()

    def update(self, modules: Any) -> None:
        self._modules.update(modules)

    def pop(self, key: str) -> Module:
        return self._modules.pop(key)

    def clear(self) -> None:
        self._modules.clear()
