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
    """Pads the last axes of a tensor.

    Args:
        pad: Two widths for each padded axis, last axis first: (left, right, top, bottom, ...). A
            negative width crops.
        mode: "constant", "reflect", "replicate" or "circular".
        value: The value of a constant border. By default, 0.

    Shape:
        Each padded axis grows by the sum of its two widths.

    Example:
        >>> x = convlens.tensor([[1.0, 2.0, 3.0]])
        >>> F.pad(x, (1, 2))
        tensor([[0., 1., 2., 3., 0., 0.]])
        >>> F.pad(x, (1, 2), mode="circular")
        tensor([[3., 1., 2., 3., 1., 2.]])
    """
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
