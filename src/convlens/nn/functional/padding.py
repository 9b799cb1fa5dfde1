"""Padding, as a function."""

from __future__ import annotations

from collections.abc import Sequence

from convlens.autograd import Tensor, apply
from convlens.errors import ArgumentError, ShapeError
from convlens.graph.ops.padding import Pad
from convlens.nn.arguments import LARGEST_SIZE, choice, integer, shape_of

__all__ = ["pad"]


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Adds cells from the last axis backwards: `pad` is (left, right, top, bottom, …)."""
    shape = shape_of("pad", input)
    choice("pad", "mode", mode, ("constant", "reflect", "replicate", "circular"))
    if not isinstance(pad, Sequence) or not pad or len(pad) % 2 or len(pad) > 2 * len(shape):
        raise ArgumentError(
            f"pad got {pad} for shape {shape}.\n"
            "  Give two numbers for each padded axis, last axis first: (left, right, top, bottom)."
        )
    if value and mode != "constant":
        raise ArgumentError(f"pad got a value with mode={mode!r}.\n  Only 'constant' takes one.")
    sides = [integer("pad", "a width", side, -LARGEST_SIZE, LARGEST_SIZE) for side in pad]
    sides += [0] * (2 * len(shape) - len(sides))
    widths = tuple(zip(sides[::2], sides[1::2], strict=True))[::-1]
    for size, width in zip(shape, widths, strict=True):
        if any(width):
            _check_room(size, width, mode)
    return apply(Pad(widths, mode, float(value or 0)), input)


def _check_room(size: int, width: tuple[int, int], mode: str) -> None:
    if sum(min(side, 0) for side in width) < -size:
        raise ShapeError(f"pad cannot remove {width} cells from a side of {size}.")
    if mode == "circular" and min(width) < 0:
        raise ArgumentError("pad cannot remove cells in circular mode.\n  Slice the tensor first.")
    room = {"reflect": size - 1, "circular": size, "replicate": size and LARGEST_SIZE}
    if max(width) > room.get(mode, LARGEST_SIZE):
        raise ShapeError(
            f"pad cannot add {max(width)} cells of {mode} padding to a side of {size}.\n"
            "  Use less padding, or mode='constant'."
        )
