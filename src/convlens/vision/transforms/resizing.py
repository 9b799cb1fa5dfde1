"""Transforms that scale an image."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.autograd import Tensor, wrap
from convlens.errors import ArgumentError, UnsupportedError
from convlens.graph.operation import Array
from convlens.vision.transforms import images
from convlens.vision.transforms.base import Transform, between
from convlens.vision.transforms.batch import LazyBatch
from convlens.vision.transforms.framing import crop
from convlens.vision.transforms.images import InterpolationMode, Size

__all__ = ["RandomResizedCrop", "Resize"]

CROP_ATTEMPTS = 10


class Resize(Transform, built_in=True):
    """Scales an image.

    Args:
        size: (height, width). One number sets the shorter side, and keeps the aspect ratio.
        interpolation: An `InterpolationMode`.
        max_size: A limit on the longer side, when `size` is one number.
        antialias: Smooth a tensor when shrinking it. PIL images are always smoothed.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The output has the given size.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.rand(3, 40, 60)
        >>> transforms.Resize(20)(image).shape
        torch.Size([3, 20, 30])
        >>> transforms.Resize((20, 20))(image).shape
        torch.Size([3, 20, 20])
    """

    def __init__(
        self,
        size: Size,
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        shorter = images.height_and_width(size)[0]
        if max_size is not None and (np.size(size) == 2 or max_size <= shorter):
            raise ArgumentError("Resize's max_size needs a size that is one smaller number.")
        self.size = size
        self.interpolation = images.interpolation_mode(interpolation)
        self.max_size = max_size
        self.antialias = antialias

    def apply(self, image: Any, draws: Any) -> Any:
        size = self._new_size(*images.size_of(image))
        return resize(image, size, self.interpolation, bool(self.antialias))

    def apply_to_batch(self, batch: LazyBatch, draws: Array) -> LazyBatch:
        size = self._new_size(*batch.size)
        if not _strips_are_exact(batch.size, size, self.interpolation):
            return super().apply_to_batch(batch, draws)
        return LazyBatch.of(_resize_in_strips(batch.pixels(), size, self.interpolation))

    def _new_size(self, height: int, width: int) -> tuple[int, int]:
        size = images.height_and_width(self.size)
        if np.size(self.size) == 2:
            return size
        shorter = size[0]
        longer = int(shorter * max(height, width) / min(height, width))
        if self.max_size is not None and longer > self.max_size:
            shorter, longer = int(self.max_size * shorter / longer), self.max_size
        return (longer, shorter) if width <= height else (shorter, longer)


class RandomResizedCrop(Transform, built_in=True):
    """Crops a region of random area and aspect ratio, and scales it to `size`.

    Args:
        size: (height, width), or one number for a square.
        scale: The range of the region's area, as a share of the image's.
        ratio: The range of the region's width over its height.
        interpolation: An `InterpolationMode`.
        antialias: Smooth a tensor when shrinking it. PIL images are always smoothed.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The output has the given size.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.rand(3, 40, 60)
        >>> transforms.RandomResizedCrop(24, scale=(0.5, 1.0))(image).shape
        torch.Size([3, 24, 24])
    """

    draw_count = 2 + 2 * CROP_ATTEMPTS

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        if np.size(scale) != 2 or np.size(ratio) != 2 or min(scale) < 0 or min(ratio) <= 0:
            raise ArgumentError(
                f"scale and ratio are positive (least, most) pairs, but got {scale} and {ratio}."
            )
        self.size = images.height_and_width(size)
        self.scale = scale
        self.ratio = ratio
        self.interpolation = images.interpolation_mode(interpolation)
        self.antialias = antialias

    def apply(self, image: Any, draws: Any) -> Any:
        region = crop(image, *self._draw_region(*images.size_of(image), draws))
        return resize(region, self.size, self.interpolation, bool(self.antialias))

    def _draw_region(self, height: int, width: int, draws: Any) -> tuple[int, int, tuple[int, int]]:
        """Its top, left and size."""
        log_ratio = [math.log(limit) for limit in self.ratio]
        for area_draw, ratio_draw in zip(draws[2::2], draws[3::2], strict=True):
            area = height * width * between(self.scale, area_draw)
            ratio = math.exp(between(log_ratio, ratio_draw))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = draws[0] * (height - rows + 1), draws[1] * (width - columns + 1)
                return int(top), int(left), (rows, columns)
        # Nothing fitted: take as much of the middle as the ratio allows.
        rows = min(height, round(width / min(self.ratio)))
        columns = min(width, round(height * max(self.ratio)))
        return (height - rows) // 2, (width - columns) // 2, (rows, columns)


def resize(image: Any, size: tuple[int, int], mode: InterpolationMode, antialias: bool) -> Any:
    if not isinstance(image, Tensor):
        return image.resize(size[::-1], images.PILLOW_FILTERS[mode])
    planes = original = images.planes_of(image)
    for length in reversed(size):
        positions, weights = _taps(planes.shape[-1], length, mode, antialias)
        planes = np.einsum("...xt,xt->...x", planes[..., positions], weights).swapaxes(-1, -2)
    return wrap(images.rounded_to(original.dtype, planes))


def _resize_pixels(pixels: Array, size: tuple[int, int], mode: InterpolationMode) -> Array:
    return np.asarray(resize(images.to_picture(pixels), size, mode, antialias=True))


def _resize_in_strips(pixels: Array, size: tuple[int, int], mode: InterpolationMode) -> Array:
    """Scales all the images across as one tall strip, and then down as one wide strip."""
    count, height, width, channels = pixels.shape
    new_height, new_width = size
    tall = _resize_pixels(pixels.reshape(-1, width, channels), (count * height, new_width), mode)
    wide = tall.reshape(count, height, -1).swapaxes(0, 1).reshape(height, -1, channels)
    wide = _resize_pixels(wide, (new_height, count * new_width), mode)
    return wide.reshape(new_height, count, new_width, channels).swapaxes(0, 1)


@functools.lru_cache(maxsize=256)
def _strips_are_exact(old: tuple[int, int], new: tuple[int, int], mode: InterpolationMode) -> bool:
    """Pillow rounds between its two passes, whose order depends on its version and the sizes."""
    noise = np.random.default_rng(0).integers(0, 256, (1, *old, 3), np.uint8)
    whole = _resize_pixels(noise[0], new, mode)
    return np.array_equal(_resize_in_strips(noise, new, mode)[0], whole)


@functools.lru_cache(maxsize=256)
def _taps(old: int, new: int, mode: InterpolationMode, antialias: bool) -> tuple[Array, Array]:
    """For each new pixel along an axis, the old pixels that it mixes and their weights."""
    step = np.float32(old) / np.float32(new)  # in float32, so that ties fall as PyTorch's do
    edges = np.arange(new, dtype=np.float32)[:, None]
    if mode in (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT):
        nearest = (edges if mode is InterpolationMode.NEAREST else edges + 0.5) * step
        return nearest.astype(np.intp).clip(0, old - 1), np.ones((new, 1), np.float32)
    if mode not in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
        raise UnsupportedError(
            f"convlens lacks {mode.value} interpolation for tensors.\n  Resize before ToTensor."
        )

    stretch = max(float(step), 1) if antialias else 1
    reach = math.ceil(stretch * (1 if mode is InterpolationMode.BILINEAR else 2))
    centres = (edges + 0.5) * step - 0.5
    positions = np.floor(centres).astype(np.intp) + np.arange(1 - reach, 1 + reach)
    distances = np.abs(positions - centres) / stretch
    if mode is InterpolationMode.BILINEAR:
        weights = np.maximum(1 - distances, 0)
    else:
        weights = _cubic(distances, slope=-0.5 if antialias else -0.75)
    if antialias:  # pixels past the edge are left out; otherwise the edge repeats
        weights *= (positions >= 0) & (positions < old)
        weights /= weights.sum(axis=1, keepdims=True)
    return positions.clip(0, old - 1), weights.astype(np.float32)


def _cubic(distance: Array, slope: float) -> Array:
    """Keys's kernel, which has this slope at a distance of 1."""
    near = (slope + 2) * distance**3 - (slope + 3) * distance**2 + 1
    far = slope * (distance - 1) * (distance - 2) ** 2
    return np.select([distance <= 1, distance < 2], [near, far])
