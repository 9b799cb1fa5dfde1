"""Checks of what users pass to the filters."""

import operator
import os
from typing import Any

import numpy as np

from convlens.capacity import require_memory
from convlens.errors import ArgumentError, DtypeError, ShapeError
from convlens.kernels.plain.windows import Array, Pair, Shape, Slide, output_size

Sizes = int | tuple[int, int]  # one number for both directions, or (down, across)
Padding = str | Sizes

BORDERS = ("reflect", "replicate", "zeros")
MOST_CHANNELS = 4
LARGEST_SIZE = 1 << 16
LARGEST_WINDOW = 2048 * 2048
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B")


def as_numbers(values: Any, name: str) -> Array:
    if isinstance(values, str | os.PathLike):
        raise DtypeError(
            f"The {name} must be an array of numbers, not {values!r}.\n"
            "  convlens.data.read_image reads a file, and filters.parse_kernel reads a kernel."
        )
    if hasattr(values, "getbands") and values.mode not in _PLAIN_MODES:
        # Pillow's other modes hold numbers that are not brightnesses, such as a palette's.
        colours = "RGBA" if values.has_transparency_data else "RGB"
        values = values.convert("L" if values.mode == "1" else colours)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ShapeError(f"The {name} is ragged: its parts must all have one size.") from error
    check_type(array.dtype, name)
    if not array.size:
        raise ShapeError(f"The {name} is empty: its shape is {array.shape}.")
    return array


def check_type(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "buif":
        raise DtypeError(f"The {name} must hold real numbers, not {dtype.name}.")


def as_image(image: Any) -> Array:
    array = as_numbers(image, "image")
    check_shape(array.shape)
    return array


def check_shape(shape: Shape) -> None:
    if not 1 <= len(shape) <= 3 or 0 in shape or (len(shape) == 3 and shape[2] > MOST_CHANNELS):
        raise ShapeError(
            f"Filters take (H, W), (H, W, 1 to 4 channels) or a 1-D signal, not {shape}.\n"
            "  If the channels come first, use np.moveaxis(image, 0, -1)."
        )


def grid(shape: Shape) -> tuple[int, int, int]:
    """The height, width and channels. A signal is one row."""
    if len(shape) == 1:
        return 1, shape[0], 1
    return shape[0], shape[1], shape[2] if len(shape) == 3 else 1


def without_added_axes(size: Pair, shape: Shape) -> Shape:
    """The shape of a result of this height and width, for an input of this shape."""
    return (size[1],) if len(shape) == 1 else (*size, *shape[2:])


def pair(value: Any, name: str, shape: Shape, least: int = 1) -> Pair:
    """(down, across). Nothing moves down a signal, so there the first is `least`."""
    members = tuple(value) if isinstance(value, tuple | list) else (value,)
    try:
        numbers = [operator.index(member) for member in members]
    except TypeError:
        numbers = []
    if not 1 <= len(numbers) <= min(2, len(shape)) or not all(
        least <= number <= LARGEST_SIZE for number in numbers
    ):
        raise ArgumentError(
            f"{name} must be a whole number from {least} to {LARGEST_SIZE:,}, or for an image "
            f"a pair of them, not {value!r}."
        )
    return (least if len(shape) == 1 else numbers[0], numbers[-1])


def make_slide(
    shape: Shape,
    kernel: Pair,
    padding: Padding = "same",
    border: str = "reflect",
    stride: Sizes = 1,
    dilation: Sizes = 1,
) -> Slide:
    """How a kernel of this height and width moves over an image of this shape."""
    check_shape(shape)
    if border not in BORDERS:
        raise ArgumentError(f"border must be one of {', '.join(BORDERS)}, not {border!r}.")
    gaps = pair(dilation, "dilation", shape)
    spans = [gap * (taps - 1) for gap, taps in zip(gaps, kernel, strict=True)]
    if (spans[0] + 1) * (spans[1] + 1) > LARGEST_WINDOW:
        raise ArgumentError(
            f"A window may cover at most {LARGEST_WINDOW:,} pixels, not {spans[0] + 1:,} × "
            f"{spans[1] + 1:,}.\n  Shrink the image, and use a smaller kernel."
        )
    if not isinstance(padding, str):
        widths = [(width, width) for width in pair(padding, "padding", shape, least=0)]
    elif padding == "same":
        widths = [(span // 2, span - span // 2) for span in spans]
    elif padding in ("valid", "full"):
        widths = [(span, span) if padding == "full" else (0, 0) for span in spans]
    else:
        raise ArgumentError(f"padding must be same, valid, full or a number, not {padding!r}.")
    slide = Slide(pair(stride, "stride", shape), tuple(widths), gaps, border)
    height, width, _ = grid(shape)
    if min(output_size((height, width), kernel, slide)) < 1:
        raise ShapeError(
            f"The kernel covers {spans[0] + 1} × {spans[1] + 1} pixels, which do not fit in the "
            f"{height} × {width} image.\n  Use a smaller kernel, or padding='same'."
        )
    require_room(shape, slide, np.dtype(np.float32).itemsize)
    return slide


def require_room(shape: Shape, slide: Slide, value_bytes: float) -> None:
    """Whatever the stride, a filter makes an array about as large as the padded image."""
    height, width, channels = grid(shape)
    height, width = height + sum(slide.padding[0]), width + sum(slide.padding[1])
    require_memory(
        height * width * channels * value_bytes,
        f"An image of {height:,} × {width:,} pixels, padding included,",
        "Use less padding, or a smaller image.",
    )
