"""What transforms need to know of their two kinds of image: PIL pictures and tensors."""

from __future__ import annotations

import enum
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.autograd import Tensor, read, recording
from convlens.errors import ArgumentError, ShapeError, UnsupportedError
from convlens.graph.operation import Array

__all__ = ["InterpolationMode"]

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

Size = int | Sequence[int]
Fill = float | Sequence[float]


class InterpolationMode(enum.Enum):
    """How a transform computes values between pixels.

    BOX, HAMMING and LANCZOS are for resizing PIL images only.

    Example:
        >>> from convlens import transforms
        >>> resize = transforms.Resize((1, 4), transforms.InterpolationMode.NEAREST)
        >>> resize(convlens.tensor([[[1, 2]]]))
        tensor([[[1, 1, 2, 2]]])
    """

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


PILLOW_FILTERS = {
    InterpolationMode.NEAREST: 0,
    InterpolationMode.LANCZOS: 1,
    InterpolationMode.BILINEAR: 2,
    InterpolationMode.BICUBIC: 3,
    InterpolationMode.BOX: 4,
    InterpolationMode.HAMMING: 5,
    InterpolationMode.NEAREST_EXACT: 0,
}


def interpolation_mode(value: InterpolationMode | int) -> InterpolationMode:
    """Older lessons pass Pillow's numbers."""
    for mode, number in PILLOW_FILTERS.items():
        if value in (mode, number):
            return mode
    raise ArgumentError(
        f"{value!r} is not an interpolation.\n  Use one like transforms.InterpolationMode.BILINEAR."
    )


def is_pil_image(image: Any) -> bool:
    # Nobody holds a PIL image before PIL has been imported.
    return "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image)


def to_picture(pixels: Array) -> Picture:
    """(H, W) or (H, W, C) pixels as a PIL image."""
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def planes_of(tensor: Tensor) -> Array:
    """A tensor's (..., H, W) array, for a transform that gradients cannot pass through."""
    if tensor.requires_grad and recording.state.grad_enabled:
        raise UnsupportedError(
            "Of convlens's transforms only Normalize passes gradients, and this image needs them.\n"
            "  Transform image.detach(), or use slicing, flip and F.interpolate."
        )
    planes = read(tensor)
    if planes.ndim < 2:
        raise ShapeError(
            f"A transform expects a (C, H, W) image but got {planes.shape}.\n"
            "  Reshape a flat image first, as with x.view(1, 28, 28)."
        )
    return planes


def size_of(image: Picture | Tensor) -> tuple[int, int]:
    """Height and width."""
    if isinstance(image, Tensor):
        height, width = planes_of(image).shape[-2:]
        return height, width
    return image.height, image.width


def height_and_width(size: Any) -> tuple[int, int]:
    """A size given as one number or two."""
    sides = np.ravel(size).tolist()
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise ArgumentError(f"A size is one positive number, or (height, width), but got {size!r}.")
    return int(sides[0]), int(sides[-1])


def channel_fill(fill: Fill | None, channels: int) -> Array:
    """One fill value for each channel."""
    values = np.array(0 if fill is None else fill, np.float64, ndmin=1)
    if len(values) not in (1, channels):
        raise ArgumentError(
            f"fill={fill} does not suit an image with {channels} channel(s).\n"
            "  Give one number, or one for each channel."
        )
    return values.repeat(channels // len(values))


def plane_fill(fill: Fill | None, planes: Array) -> Array:
    """The fill, shaped to broadcast over (..., C, H, W) or (H, W) planes."""
    if planes.ndim == 2:
        return channel_fill(fill, 1)
    return channel_fill(fill, planes.shape[-3]).reshape(-1, 1, 1)


def picture_fill(fill: Fill | None, picture: Picture) -> Any:
    """The fill as Pillow wants it."""
    values = channel_fill(fill, len(picture.getbands()))
    colour = values.tolist() if picture.mode == "F" else values.astype(int).tolist()
    return colour[0] if len(colour) == 1 else tuple(colour)


def rounded_to(dtype: np.dtype[Any], values: Array) -> Array:
    """Computed values in an image's own type."""
    if dtype.kind in "ui":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, order="C")
