"""A kernel is `function(arguments, start, stop)`: it does the items from `start` up to `stop`."""

from __future__ import annotations

import ctypes
import functools
import struct
import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.errors import ShapeError
from convlens.kernels import language
from convlens.kernels.runtime import cache, sources

NATIVE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_first_byte = ctypes.c_char.from_buffer


class Kernel:
    """Decorates a function in the kernel language. It is compiled when first needed."""

    def __init__(self, function: Callable[[Any, int, int], None]) -> None:
        sources.note(function)
        self.function = function
        self._compiled: dict[tuple[Any, ...], Any] = {}

    @functools.cached_property
    def arguments(self) -> Any:
        """The named tuple that it takes, or Longs."""
        return next(iter(typing.get_type_hints(self.function).values()))

    @functools.cached_property
    def words(self) -> dict[str, Any]:
        """The types of the fields that are passed at run time, in order."""
        return _fields(self.arguments)[0]

    def native(self, **fixed: Any) -> Any:
        """The compiled function, which releases the GIL."""
        key = tuple(fixed.values())
        if key not in self._compiled:
            symbol = "-".join(map(_spelling, (self.function, *key)))
            build = functools.partial(self._build, fixed, symbol)
            is_known = all(map(sources.is_known, filter(callable, (self.function, *key))))
            self._compiled[key] = NATIVE(cache.address(symbol, build, is_known))
        return self._compiled[key]

    def address(self, fields: dict[str, Any]) -> int:
        """Where the copy that is compiled for these fields' fixed values is."""
        fixed = {name: fields[name] for name in _fields(self.arguments)[1]}
        return int(ctypes.cast(self.native(**fixed), ctypes.c_void_p).value or 0)

    @functools.cached_property
    def packing(self) -> struct.Struct:
        """Packs the run-time fields, with addresses for pointers."""
        return struct.Struct("".join("d" if kind is float else "q" for kind in self.words.values()))

    def _build(self, fixed: dict[str, Any], symbol: str, machine: Any) -> bytes:
        from convlens.kernels.compiler.build import object_code

        words = None if self.arguments is language.Longs else self.words
        plain = {name: value if callable(value) else int(value) for name, value in fixed.items()}
        return object_code(self.function, words, plain, symbol, machine)


def _spelling(value: Any) -> str:
    if callable(value):
        return f"{value.__module__.removeprefix('convlens.kernels.')}.{value.__name__}"
    return str(int(value))


def address(array: NDArray[Any]) -> int:
    """Where a contiguous array's values are."""
    try:
        return ctypes.addressof(_first_byte(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only or empty; this way is five times as slow
        assert array.flags.c_contiguous
        return array.ctypes.data


def table(offsets: Any) -> NDArray[np.int32]:
    """Offsets as a kernel's Ints."""
    offsets = np.asarray(offsets).reshape(-1)
    if offsets.size and np.abs(offsets).max() >= 2**31:
        raise ShapeError(
            "One image's feature maps, or one layer's weights, would take more than 8 GB.\n"
            "  Use smaller images or fewer channels."
        )
    return offsets.astype(np.int32)


@functools.cache
def _fields(arguments: type) -> tuple[dict[str, Any], list[str]]:
    kinds = typing.get_type_hints(arguments, include_extras=True)
    fixed = [name for name, kind in kinds.items() if typing.get_origin(kind) is typing.Annotated]
    return {name: kind for name, kind in kinds.items() if name not in fixed}, fixed
