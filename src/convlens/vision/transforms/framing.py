"""Transforms that move pixels without mixing them: flips, padding and crops."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np

from convlens.autograd import Tensor, wrap
from convlens.errors import ArgumentError, ShapeError
from convlens.graph.operation import Array
from convlens.nn.arguments import choice
from convlens.vision.transforms import images
from convlens.vision.transforms.base import Transform
from convlens.vision.transforms.batch import LazyBatch
from convlens.vision.transforms.images import Fill, Size

__all__ = ["CenterCrop", "Pad", "RandomCrop", "RandomHorizontalFlip", "RandomVerticalFlip"]

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, padding: Any) -> Margins:
        """From one number, two (across and down) or four."""
        sides = np.ravel(padding).tolist()
        if len(sides) not in (1, 2, 4):
            raise ArgumentError(
                f"padding is one number, (across, down) or (left, top, right, bottom), "
                f"but got {padding!r}."
            )
        return cls(*map(int, sides * (4 // len(sides))))


class Framing(Transform):
    """Its `apply` takes a `LazyBatch` as well as an image, and then each draw is a column."""

    batches_tensors = True

    def apply_to_batch(self, batch: LazyBatch, draws: Array) -> LazyBatch:
        return self.apply(batch, draws.T[:, :, None])


class _RandomFlip(Framing):
    draw_count = 1
    _is_vertical: ClassVar[bool]

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def apply(self, image: Any, draws: Any) -> Any:
        return flip(image, draws[0] < self.p, vertical=self._is_vertical)


class RandomHorizontalFlip(_RandomFlip, built_in=True):
    """Mirrors an image from left to right, at random.

    Args:
        p: The probability of flipping.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The size stays the same.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.tensor([[[1, 2], [3, 4]]])
        >>> transforms.RandomHorizontalFlip(p=1.0)(image)
        tensor([[[2, 1],
                 [4, 3]]])
    """

    _is_vertical = False


class RandomVerticalFlip(_RandomFlip, built_in=True):
    """Mirrors an image from top to bottom, at random.

    Args:
        p: The probability of flipping.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The size stays the same.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.tensor([[[1, 2], [3, 4]]])
        >>> transforms.RandomVerticalFlip(p=1.0)(image)
        tensor([[[3, 4],
                 [1, 2]]])
    """

    _is_vertical = True


class Pad(Framing, built_in=True):
    """Adds a border to an image.

    Args:
        padding: One width, (left and right, top and bottom), or (left, top, right, bottom). A
            negative width crops.
        fill: The value of new pixels: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".

    Shape:
        A PIL image or a (..., C, H, W) tensor. It grows to (top + H + bottom, left + W + right).

    Example:
        >>> from convlens import transforms
        >>> image = convlens.tensor([[[1, 2], [3, 4]]])
        >>> transforms.Pad((1, 0), fill=9)(image)
        tensor([[[9, 1, 2, 9],
                 [9, 3, 4, 9]]])
    """

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        Margins.of(padding)
        self.padding = padding
        self.fill = fill
        self.padding_mode = choice(type(self).__name__, "padding_mode", padding_mode, PADDING_MODES)

    def apply(self, image: Any, draws: Any) -> Any:
        return pad(image, Margins.of(self.padding), self.fill, self.padding_mode)


class CenterCrop(Framing, built_in=True):
    """Crops the middle of an image. One that is too small gets a black border.

    Args:
        size: (height, width), or one number for a square.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The output has the given size.

    Example:
        >>> from convlens import transforms
        >>> transforms.CenterCrop(2)(convlens.arange(16).view(1, 4, 4))
        tensor([[[ 5,  6],
                 [ 9, 10]]])
    """

    def __init__(self, size: Size) -> None:
        self.size = images.height_and_width(size)

    def apply(self, image: Any, draws: Any) -> Any:
        down, across = _spare(image, self.size)
        if min(down, across) < 0:
            rows, columns = max(-down, 0), max(-across, 0)
            margins = Margins(columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2)
            image = pad(image, margins, 0, "constant")
        return crop(image, round(max(down, 0) / 2), round(max(across, 0) / 2), self.size)


class RandomCrop(Framing, built_in=True):
    """Crops an image at a random position, after optional padding.

    Args:
        size: (height, width), or one number for a square.
        padding: The border to add first, as for `Pad`.
        pad_if_needed: Pad an image that is smaller than `size`, which is otherwise an error.
        fill: The value of new pixels: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".

    Shape:
        A PIL image or a (..., C, H, W) tensor. The output has the given size.

    Example:
        >>> from convlens import transforms
        >>> transforms.RandomCrop(32, padding=4)(convlens.rand(3, 32, 32)).shape
        torch.Size([3, 32, 32])
    """

    draw_count = 2

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size = images.height_and_width(size)
        self.padding = padding
        self.pad_if_needed = pad_if_needed
        self.fill = fill
        self.padding_mode = choice(type(self).__name__, "padding_mode", padding_mode, PADDING_MODES)

    def apply(self, image: Any, draws: Any) -> Any:
        if self.padding is not None:
            image = pad(image, Margins.of(self.padding), self.fill, self.padding_mode)
        down, across = _spare(image, self.size)
        if min(down, across) < 0:
            if not self.pad_if_needed:
                raise ShapeError(
                    f"RandomCrop cannot cut {self.size} from an image of {_size(image)}.\n"
                    "  Resize the image first, or pass pad_if_needed=True."
                )
            margins = Margins.of((max(-across, 0), max(-down, 0)))
            image = pad(image, margins, self.fill, self.padding_mode)
            down, across = _spare(image, self.size)
        return crop(
            image, np.intp(draws[0] * (down + 1)), np.intp(draws[1] * (across + 1)), self.size
        )


def flip(image: Any, is_flipped: Any, *, vertical: bool) -> Any:
    if isinstance(image, LazyBatch):
        if vertical:
            image.rows = np.where(is_flipped, image.rows[:, ::-1], image.rows)
        else:
            image.columns = np.where(is_flipped, image.columns[:, ::-1], image.columns)
        return image
    if isinstance(image, Tensor):
        planes = images.planes_of(image)
        return wrap(np.flip(planes, -2 if vertical else -1).copy()) if is_flipped else image
    from PIL.Image import Transpose

    mirror = Transpose.FLIP_TOP_BOTTOM if vertical else Transpose.FLIP_LEFT_RIGHT
    return image.transpose(mirror) if is_flipped else image


def crop(image: Any, top: Any, left: Any, size: tuple[int, int]) -> Any:
    height, width = size
    if isinstance(image, LazyBatch):
        image.rows = _window(image.rows, top, height)
        image.columns = _window(image.columns, left, width)
        return image
    if isinstance(image, Tensor):
        return wrap(images.planes_of(image)[..., top : top + height, left : left + width].copy())
    left, top = int(left), int(top)  # Pillow takes no NumPy integers
    return image.crop((left, top, left + width, top + height))


def pad(image: Any, margins: Margins, fill: Fill, mode: str) -> Any:
    height, width = _size(image)
    rows = _padded_positions(height, margins.top, margins.bottom, mode)
    columns = _padded_positions(width, margins.left, margins.right, mode)
    if isinstance(image, LazyBatch):
        blank = image.add_fill(fill)
        image.rows = np.where(rows < 0, blank, image.rows.take(rows, axis=1))
        image.columns = np.where(columns < 0, blank, image.columns.take(columns, axis=1))
        return image
    if isinstance(image, Tensor):
        planes = images.planes_of(image).take(rows, axis=-2).take(columns, axis=-1)
        is_border = (rows < 0)[:, None] | (columns < 0)
        np.copyto(planes, images.plane_fill(fill, planes), "unsafe", is_border)
        return wrap(planes)
    padded = image.crop((0, 0, len(columns), len(rows)))  # keeps the mode and the palette
    if mode == "constant":
        padded.paste(images.picture_fill(fill, image), (0, 0, *padded.size))
        padded.paste(image, (margins.left, margins.top))
    else:
        pixels = np.asarray(image).take(rows, axis=0).take(columns, axis=1)
        padded.frombytes(images.to_picture(pixels).tobytes())
    return padded


@functools.lru_cache(maxsize=256)
def _padded_positions(length: int, before: int, after: int, mode: Any) -> Array:
    """Where each position of a padded axis is read from, with -1 for the fill."""
    kept = np.arange(max(-before, 0), length + min(after, 0))
    if len(kept) == 0:
        raise ShapeError(f"Padding by {before} and {after} leaves nothing of {length} pixels.")
    return np.pad(kept + 1, (max(before, 0), max(after, 0)), mode) - 1


def _window(positions: Array, start: Any, length: int) -> Array:
    """`length` of each image's positions, from one start for all or a column of starts."""
    first = np.arange(0, positions.size, positions.shape[1])[:, None] + start
    return positions.take(first + np.arange(length))


def _size(image: Any) -> tuple[int, int]:
    return image.size if isinstance(image, LazyBatch) else images.size_of(image)


def _spare(image: Any, size: tuple[int, int]) -> tuple[int, int]:
    """By how many rows and columns the image is larger than `size`."""
    height, width = _size(image)
    return height - size[0], width - size[1]
