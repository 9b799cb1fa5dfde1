"""A batch of images as one picture."""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from convlens import files
from convlens.autograd import Tensor, read, wrap
from convlens.errors import ArgumentError, DtypeError, ShapeError
from convlens.graph.operation import Array
from convlens.vision.collate import default_collate
from convlens.vision.transforms.images import to_picture

__all__ = ["make_grid", "save_image"]


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lays out a batch of images as one image.

    Args:
        tensor: The batch, or a list of images of one size.
        nrow: The number of images in each row.
        padding: The gap between images, in pixels.
        normalize: Rescale the values to run from 0 to 1.
        value_range: The values that become 0 and 1. By default, the smallest and the largest.
        scale_each: Normalise each image by itself.
        pad_value: The value of the gaps.

    Shape:
        Input: (N, C, H, W). Grey images are repeated to three channels.
        Output: (C, rows * (H + padding) + padding, columns * (W + padding) + padding)

    Example:
        >>> convlens.utils.make_grid(convlens.rand(6, 1, 28, 28), nrow=3).shape
        torch.Size([3, 62, 92])
    """
    if nrow < 1 or padding < 0:
        raise ArgumentError(f"make_grid needs nrow ≥ 1 and padding ≥ 0, not {nrow} and {padding}.")
    images = _colour_images(tensor)
    if normalize and scale_each:
        images = np.stack([_stretched(image, value_range) for image in images])
    elif normalize:
        images = _stretched(images, value_range)
    count, channels, height, width = images.shape
    if count == 1:
        return wrap(images[0].copy())

    columns = min(nrow, count)
    rows = math.ceil(count / columns)
    down, across = height + padding, width + padding
    shape = (channels, rows * down + padding, columns * across + padding)
    grid = np.full(shape, pad_value, images.dtype)
    for position, image in enumerate(images):
        row, column = divmod(position, columns)
        top, left = padding + row * down, padding + column * across
        grid[:, top : top + height, left : left + width] = image
    return wrap(grid)


def save_image(
    tensor: Tensor | Sequence[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **layout: Any,
) -> None:
    """Writes an image, or a batch as a grid, to a file. 0 is black and 1 is white.

    Args:
        tensor: (C, H, W), (N, C, H, W), or a list of images.
        fp: A path, or a file that is open for writing bytes.
        format: Pillow's name for the format. By default, the path's suffix decides.
        layout: The options of `make_grid`.

    Example:
        >>> convlens.utils.save_image(convlens.rand(6, 3, 28, 28), "grid.png", nrow=3)
        >>> convlens.data.read_image("grid.png").shape
        (62, 92, 3)
    """
    grid = read(make_grid(tensor, **layout)).transpose(1, 2, 0)
    pixels = np.clip(grid * np.float32(255) + 0.5, 0, 255).astype(np.uint8)
    if not isinstance(fp, str | os.PathLike):
        to_picture(pixels).save(fp, format=format)
        return
    encoded = io.BytesIO()
    encoded.name = os.fspath(fp)  # Pillow takes the format from its ending
    to_picture(pixels).save(encoded, format=format)
    files.write_whole({Path(fp): encoded.getvalue()})


def _colour_images(tensor: Tensor | Sequence[Tensor]) -> Array:
    batch = default_collate(tensor) if isinstance(tensor, list | tuple) and tensor else tensor
    if not isinstance(batch, Tensor):
        raise DtypeError(
            f"make_grid takes a tensor or a list of them but got a {type(tensor).__name__}.\n"
            "  Convert it with torch.tensor(x)."
        )
    images = read(batch)
    if not 2 <= images.ndim <= 4 or images.size == 0:
        raise ShapeError(
            f"make_grid expects (N, C, H, W) images but got {images.shape}.\n"
            "  Reshape flat images first, as with x.view(-1, 1, 28, 28)."
        )
    images = images.reshape((1,) * (4 - images.ndim) + images.shape)
    return images.repeat(3, axis=1) if images.shape[1] == 1 else images


def _stretched(images: Array, value_range: tuple[float, float] | None) -> Array:
    low, high = value_range or (float(images.min()), float(images.max()))
    images = images if images.dtype.kind == "f" else images.astype(np.float32)
    return (np.clip(images, low, high) - low) / max(high - low, 1e-5)
