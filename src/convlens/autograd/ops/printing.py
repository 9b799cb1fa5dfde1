"""Prints tensors in PyTorch's layout, so that a tutorial's output looks the same."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from convlens.autograd.recording import read
from convlens.autograd.tensor import Tensor
from convlens.errors import ArgumentError
from convlens.graph.operation import Array

_PREFIX = "tensor("


@dataclasses.dataclass
class _Settings:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Settings(),
    "short": _Settings(precision=2, edgeitems=2),
    "full": _Settings(threshold=np.inf),
}
_settings = _Settings()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets the decimals, the size above which only the edges are shown, and the line's width."""
    if profile is not None:
        if profile not in _PROFILES:
            raise ArgumentError(f"profile is one of {list(_PROFILES)}, not {profile!r}.")
        vars(_settings).update(vars(_PROFILES[profile]))
    given = vars(_Settings(precision, threshold, edgeitems, linewidth))  # type: ignore[arg-type]
    vars(_settings).update({name: value for name, value in given.items() if value is not None})
    _settings.sci_mode = sci_mode


def describe(tensor: Tensor) -> str:
    array = read(tensor, as_value=False)
    suffixes = []
    if array.size == 0 and array.ndim != 1:
        suffixes.append(f"size={array.shape}")
    if array.dtype.name not in (("float32", "int64", "bool") if array.size else ("float32",)):
        suffixes.append(f"dtype=torch.{array.dtype}")
    if tensor.grad_fn is not None:
        suffixes.append(f"grad_fn={tensor.grad_fn!r}")
    elif tensor.requires_grad:
        suffixes.append("requires_grad=True")
    text = _PREFIX + (_cells(array) if array.size else "[]")
    for suffix in suffixes:
        last_line = text.rpartition("\n")[2]
        fits = len(last_line) + len(suffix) + 4 <= _settings.linewidth
        text += (", " if fits else ",\n" + " " * len(_PREFIX)) + suffix
    return text + ")"


def formatted(tensor: Tensor, spec: str) -> str:
    """A single number formats as a number, as in f"{loss:.4f}"."""
    if tensor._shape == () or (spec and tensor.numel() == 1):
        return format(read(tensor, as_value=False).item(), spec)
    return object.__format__(tensor, spec)


def _cells(array: Array) -> str:
    edge = _settings.edgeitems
    is_elided = [array.size > _settings.threshold and size > 2 * edge for size in array.shape]
    for axis in np.flatnonzero(is_elided):
        array = array.take([*range(edge), *range(-edge, 0)], axis)
    write, width = _number_style(array)

    def block(values: Any, axis: int) -> str:
        if axis == array.ndim:
            return write(values).rjust(width)
        indent = " " * (len(_PREFIX) + axis + 1)
        parts = [block(part, axis + 1) for part in values]
        is_row = axis == array.ndim - 1
        if is_elided[axis]:
            parts.insert(edge, " ..." if is_row else "...")
        if is_row:
            count = max(1, (_settings.linewidth - len(indent) + 1) // (width + 2))
            parts = [", ".join(parts[at : at + count]) for at in range(0, len(parts), count)]
        gap = "\n" * max(array.ndim - axis - 1, 1)
        return "[" + f",{gap}{indent}".join(parts) + "]"

    return block(array.tolist(), 0)


def _number_style(array: Array) -> tuple[Callable[[Any], str], int]:
    """How to write one number, and the width that lines them all up."""
    if array.dtype.kind != "f":
        return str, max(len(str(value)) for value in array.ravel().tolist())
    nonzero = array[np.isfinite(array) & (array != 0)].astype(np.float64)
    sizes = np.abs(nonzero)
    is_scientific = _settings.sci_mode
    if is_scientific is None:
        is_scientific = bool(sizes.size) and (
            sizes.max() > 1000 * sizes.min() or sizes.max() > 1e8 or sizes.min() < 1e-4
        )
    if is_scientific:
        spec = f".{_settings.precision}e"
    elif np.all(nonzero == np.rint(nonzero)):
        spec = "#.0f"
    else:
        spec = f".{_settings.precision}f"
    width = max((len(format(value, spec)) for value in nonzero.tolist()), default=1)
    return lambda value: format(value, spec), width
