"""A kernel is `function(arguments, start, stop)`: it does the work items from `start` to `stop`.

Its arguments are a named tuple. `Fixed` fields come first and are compiled in, and each other field
is passed as one 64-bit word. A pointer may be None only if its type says so.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import typing
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlens.errors import ShapeError
from convlens.kernels.language import Floats, Ints, Longs
from convlens.kernels.runtime import cache, sources

NATIVE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
Arguments = TypeVar("Arguments")
_first_byte = ctypes.c_char.from_buffer


class Kernel(Generic[Arguments]):
    """Decorates a function in the kernel language. It is compiled when first needed."""

    def __init__(self, function: Callable[[Arguments, int, int], None]) -> None:
        sources.register(function)
        self.function = function
        self._compiled: dict[tuple[Any, ...], Any] = {}

    @functools.cached_property
    def layout(self) -> Layout:
        return _layout(next(iter(typing.get_type_hints(self.function).values())))

    def native(self, *fixed: Any) -> Any:
        """The function compiled for these values of its fixed fields. It releases the GIL."""
        if fixed not in self._compiled:
            symbol = "-".join(map(_symbol_part, (self.function, *fixed)))
            build = functools.partial(self._build, fixed, symbol)
            is_cacheable = all(map(sources.is_unchanged, filter(callable, (self.function, *fixed))))
            self._compiled[fixed] = NATIVE(cache.address(symbol, build, is_cacheable))
        return self._compiled[fixed]

    def bind(self, arguments: Arguments) -> tuple[Any, Sequence[Any]]:
        """The compiled function for these arguments, and the values to pass at run time."""
        layout, values = self.layout, cast("tuple[Any, ...]", arguments)
        if type(arguments) is not layout.arguments:
            expected, given = layout.arguments.__name__, type(arguments).__name__
            raise TypeError(f"{self.function.__name__} takes {expected}, not {given}.")
        count = len(layout.fixed)
        return self.native(*values[:count]), values[count:]

    def run(self, arguments: Arguments, items: int) -> None:
        """Does all the items now, on this thread. Pointers must be arrays."""
        native, values = self.bind(arguments)
        native(self.layout.pack(values), 0, items)

    def _build(self, values: tuple[Any, ...], symbol: str, machine: Any) -> bytes:
        from convlens.kernels.compiler.build import object_code

        pairs = zip(self.layout.fixed, values, strict=True)
        fixed = {name: value if callable(value) else int(value) for name, value in pairs}
        return object_code(self.function, self.layout.words, fixed, symbol, machine)


class Layout:
    """How a named tuple of arguments is passed. The runner's bare `Longs` has no fields."""

    def __init__(self, arguments: type) -> None:
        kinds = typing.get_type_hints(arguments, include_extras=True)
        self.arguments = arguments
        self.fixed = [name for name in kinds if typing.get_origin(kinds[name]) is typing.Annotated]
        self._names = list(kinds)[len(self.fixed) :]
        assert not set(self.fixed) & set(self._names), "fixed fields must come first"
        unions = {name: typing.get_args(kinds[name]) or (kinds[name],) for name in self._names}
        self._optional = {name for name, union in unions.items() if type(None) in union}
        self.words = {name: union[0] for name, union in unions.items()}  # each field's type
        formats = ["d" if kind is float else "q" for kind in self.words.values()]
        self._pack = struct.Struct("".join(formats)).pack

    def pack(self, values: Sequence[Any]) -> bytes:
        """The run-time fields as words. An array becomes its address, and None a null pointer."""
        words = list(values)
        for index, value in enumerate(values):
            if isinstance(value, np.ndarray):
                words[index] = address(value)
            elif value is None:
                if (name := self._names[index]) not in self._optional:
                    raise TypeError(f"{self.arguments.__name__}.{name} must not be None.")
                words[index] = 0
        return self._pack(*words)


_layout = functools.cache(Layout)


def _symbol_part(value: Any) -> str:
    if callable(value):
        return f"{value.__module__.removeprefix('convlens.kernels.')}.{value.__name__}"
    return str(int(value))


def address(array: NDArray[Any]) -> int:
    """The address of a contiguous array's data."""
    try:
        return ctypes.addressof(_first_byte(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only or empty; this way is five times as slow
        assert array.flags.c_contiguous
        return array.ctypes.data


def function_address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def floats(values: ArrayLike) -> Floats:
    """An array as a pointer argument. Contiguous float32 is not copied, so it can be an output."""
    return cast(Floats, np.ascontiguousarray(values, np.float32))


def longs(values: ArrayLike) -> Longs:
    return cast(Longs, np.ascontiguousarray(values, np.int64))


def ints(values: ArrayLike) -> Ints:
    return cast(Ints, np.ascontiguousarray(values, np.int32))


def offset_table(offsets: Any) -> Ints:
    """`ints`, for offsets that may be too large for 32 bits."""
    offsets = np.asarray(offsets)
    if offsets.size and np.abs(offsets).max() >= 2**31:
        raise ShapeError(
            "One image's feature maps, or one layer's weights, would take more than 8 GB.\n"
            "  Use smaller images or fewer channels."
        )
    return ints(offsets)
