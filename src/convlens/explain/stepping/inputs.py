"""Typed text, arrays, tensors and images as checked numbers."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from convlens import filters
from convlens.errors import ArgumentError, ShapeError
from convlens.explain.stepping.example import Numbers
from convlens.nn.arguments import sizes

PATCH_SIDE = 6
MAX_NUMBERS = 10_000


def numbers(value: Any, name: str) -> Numbers:
    """Text is rows with ; between them, and | between channels. A list of texts is stacked."""
    if isinstance(value, list | tuple) and value and all(isinstance(item, str) for item in value):
        value = [_with_channels(numbers(text, name)) for text in value]
    elif isinstance(value, str):
        value = _typed(value, name)
    elif hasattr(value, "detach"):
        value = value.detach().numpy()
    try:
        array = np.asarray(value)
    except ValueError:
        raise ShapeError(
            f"The parts of the {name} differ in size.\n"
            "  Give all rows one length, and all channels and kernels one shape."
        ) from None
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise ArgumentError(f'The {name} must be numbers, such as [[1, 2], [3, 4]] or "1 2; 3 4".')
    if array.size > MAX_NUMBERS:
        raise ArgumentError(
            f"The {name} has {array.size:,} numbers, too many to write out.\n"
            f"  Use a small part of it. For a patch of an image, give size={PATCH_SIDE}."
        )
    if not (np.abs(array.astype(np.float64)) <= np.finfo(np.float32).max).all():
        raise ArgumentError(f"The {name} holds NaN, infinity or a number too large for float32.")
    # By way of its digits, float32's 0.1 becomes 0.1 and not 0.10000000149.
    return (array.astype(str) if array.dtype == np.float32 else array).astype(np.float64)


def image_file(value: Any) -> Path | None:
    """The file that an input names, if it names one."""
    if isinstance(value, str) and value != "sample" and value.strip():
        is_typed = re.search(r"\d", value) and not re.search(r"\.[A-Za-z]{2}\w*$", value)
        return None if is_typed else Path(value)
    return Path(value) if isinstance(value, os.PathLike) else None


def is_image(value: Any) -> bool:
    is_sample = isinstance(value, str) and value == "sample"
    return is_sample or image_file(value) is not None or hasattr(value, "getpixel")


def patch(image: Any, at: Any, size: Any, in_colour: bool) -> tuple[Any, str]:
    """Pixels as (H, W) or (3, H, W), by default from the middle, and where they are from."""
    if path := image_file(image):
        from convlens.data import read_image

        image = read_image(path)
    elif isinstance(image, str):
        if image != "sample":
            raise ArgumentError("at and size cut a patch from an image, but the input is typed.")
        image = filters.sample_photo()
    elif hasattr(image, "getpixel"):
        from convlens.data.imaging.images import decode

        image = decode(image)
    pixels = np.asarray(image)
    if not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ShapeError(f"A patch is cut from (H, W) or (H, W, 3), not from {pixels.shape}.")
    rows, columns = pixels.shape[:2]
    default = min(rows, PATCH_SIDE), min(columns, PATCH_SIDE)
    height, width = default if size is None else sizes("steps", "size", size, 2)
    middle = max(0, (rows - height) // 2), max(0, (columns - width) // 2)
    top, left = middle if at is None else sizes("steps", "at", at, 2, least=0)
    if top + height > rows or left + width > columns:
        raise ArgumentError(
            f"A {height}×{width} patch at row {top}, column {left} does not fit in an image of "
            f"{rows} rows and {columns} columns.\n  Move it, or make it smaller."
        )
    pixels = pixels[top : top + height, left : left + width]
    origin = f"from row {top}, column {left} of the image"
    if in_colour and pixels.ndim == 3 and pixels.shape[2] >= 3:
        return pixels[..., :3].transpose(2, 0, 1), f"the red, green and blue {origin}"
    return filters.to_grey(pixels), f"the grey levels {origin}"


def with_axes(array: Numbers, count: int, name: str, shapes: str) -> Numbers:
    """With axes of length 1 added at the front, or taken from it, to make `count`."""
    if array.ndim == 0 or any(size != 1 for size in array.shape[:-count]):
        raise ShapeError(f"The {name} has the shape {array.shape}.\n  Give it as {shapes}.")
    return array.reshape(((1,) * count + array.shape)[-count:])


def _typed(text: str, name: str) -> Any:
    if not all(part.strip() for part in text.split("|")):
        raise ArgumentError(f'The {name}, or a channel of it, is empty.\n  Type it as "1 2; 3 4".')
    channels = [filters.parse_kernel(part) for part in text.split("|")]
    return channels if len(channels) > 1 else channels[0]


def _with_channels(array: Numbers) -> Numbers:
    return array[None] if array.ndim == 2 else array
