"""Transforms that change an image's colours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.autograd import Tensor, wrap
from convlens.errors import ArgumentError, ShapeError
from convlens.graph.operation import Array
from convlens.vision.transforms import images
from convlens.vision.transforms.base import Transform, between
from convlens.vision.transforms.batch import LazyBatch

__all__ = ["ColorJitter", "Grayscale"]

Amount = float | Sequence[float]
ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue")


class Grayscale(Transform, built_in=True):
    """Converts an image to grey.

        grey = 0.299 * red + 0.587 * green + 0.114 * blue

    Args:
        num_output_channels: 1, or 3 for three equal channels.

    Shape:
        A PIL image or a (..., 3, H, W) tensor. The output has `num_output_channels`.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.rand(3, 40, 60)
        >>> transforms.Grayscale()(image).shape
        torch.Size([1, 40, 60])
    """

    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ArgumentError(f"Grayscale makes 1 or 3 channels, not {num_output_channels}.")
        self.num_output_channels = num_output_channels

    def apply(self, image: Any, draws: Any) -> Any:
        if isinstance(image, Tensor):
            return wrap(_grey(_colour_planes(image)).repeat(self.num_output_channels, axis=-3))
        grey = image.convert("L")
        return grey if self.num_output_channels == 1 else grey.convert("RGB")

    def apply_to_batch(self, batch: LazyBatch, draws: Array) -> LazyBatch:
        pixels = batch.pixels()
        strip = self.apply(images.to_picture(np.concatenate(pixels)), draws)
        return LazyBatch.of(np.array(strip).reshape(*pixels.shape[:3], -1))


class ColorJitter(Transform, built_in=True):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness, contrast, saturation: A number b draws a factor from max(0, 1 - b) to 1 + b. A
            pair gives the range itself.
        hue: A number h draws a shift from -h to h, in turns of the colour wheel, up to 0.5. A pair
            gives the range itself.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The size stays the same.

    Example:
        >>> from convlens import transforms
        >>> transforms.ColorJitter(brightness=(2, 2))(convlens.tensor([[[0.1, 0.3, 0.8]]]))
        tensor([[[0.2000, 0.6000, 1.0000]]])
    """

    draw_count = 2 * len(ADJUSTMENTS)

    def __init__(
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> None:
        self.brightness = _limits("brightness", brightness)
        self.contrast = _limits("contrast", contrast)
        self.saturation = _limits("saturation", saturation)
        self.hue = _limits("hue", hue)

    def apply(self, image: Any, draws: Any) -> Any:
        adjust = _adjust_tensor if isinstance(image, Tensor) else _adjust_picture
        for _, name, draw in sorted(zip(draws[::2], ADJUSTMENTS, draws[1::2], strict=True)):
            limits = getattr(self, name)
            if limits is not None:
                image = adjust(image, name, between(limits, draw))
        return image


def _limits(name: str, amount: Any) -> tuple[float, float] | None:
    """The range that a factor is drawn from, or None if it changes nothing."""
    neutral, least, most = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, math.inf)
    limits = amount if np.ndim(amount) else (max(neutral - amount, least), neutral + amount)
    if len(limits) != 2 or not least <= limits[0] <= limits[1] <= most:
        raise ArgumentError(
            f"ColorJitter cannot change {name} by {amount}.\n"
            f"  Give a positive number or a (least, most) pair, within {least:g} to {most:g}."
        )
    return None if limits[0] == limits[1] == neutral else (float(limits[0]), float(limits[1]))


def _adjust_picture(picture: Any, name: str, factor: float) -> Any:
    from PIL import Image, ImageEnhance

    if name != "hue":
        enhancers: dict[str, Any] = {
            "brightness": ImageEnhance.Brightness,
            "contrast": ImageEnhance.Contrast,
            "saturation": ImageEnhance.Color,
        }
        return enhancers[name](picture).enhance(factor)
    if picture.mode in ("1", "L", "I", "F"):
        return picture
    hsv = np.array(picture.convert("HSV"))
    hsv[..., 0] += int(factor * 255) % 256  # wraps around, as hue does
    return Image.frombytes("HSV", picture.size, hsv.tobytes()).convert(picture.mode)


def _adjust_tensor(image: Tensor, name: str, factor: float) -> Tensor:
    planes = _colour_planes(image)
    if planes.shape[-3] == 1 and name in ("saturation", "hue"):
        return image
    white = 1 if planes.dtype.kind == "f" else np.iinfo(planes.dtype).max
    values = planes if planes.dtype.kind == "f" else planes.astype(np.float32)
    if name == "hue":
        turned = _turn_hue(values / white, factor)
        return wrap((turned if white == 1 else turned * (white + 0.999)).astype(planes.dtype))

    # The other three move the image towards or away from a duller one.
    dull: Any = 0
    if name == "saturation":
        dull = _grey(planes).astype(values.dtype)
    elif name == "contrast":
        dull = _grey(planes).mean(axis=(-2, -1), keepdims=True, dtype=values.dtype)
    return wrap(np.clip(factor * values + (1 - factor) * dull, 0, white).astype(planes.dtype))


def _turn_hue(planes: Array, turns: float) -> Array:
    red, green, blue = np.split(planes, 3, axis=-3)
    brightest = planes.max(axis=-3, keepdims=True)
    chroma = brightest - planes.min(axis=-3, keepdims=True)
    # Hue in sixths of a turn: red is at 0, green at 2 and blue at 4.
    sixths = np.select(
        [red == brightest, green == brightest],
        [green - blue, blue - red + 2 * chroma],
        red - green + 4 * chroma,
    ) / np.where(chroma == 0, 1, chroma)
    primaries = np.array([0, 2, 4], planes.dtype)[:, None, None]
    distance = np.abs((sixths + 6 * turns - primaries + 3) % 6 - 3)
    return brightest - chroma * np.clip(distance - 1, 0, 1)


def _grey(planes: Array) -> Array:
    if planes.shape[-3] == 1:
        return planes
    values = planes if planes.dtype.kind == "f" else planes.astype(np.float32)
    red, green, blue = np.split(values, 3, axis=-3)
    return (0.2989 * red + 0.587 * green + 0.114 * blue).astype(planes.dtype)


def _colour_planes(image: Tensor) -> Array:
    planes = images.planes_of(image)
    if planes.ndim < 3 or planes.shape[-3] not in (1, 3):
        raise ShapeError(
            f"A colour transform expects (C, H, W) with 1 or 3 channels but got {planes.shape}.\n"
            "  Add a missing channel axis with x.unsqueeze(0), or move it with x.permute(2, 0, 1)."
        )
    return planes
