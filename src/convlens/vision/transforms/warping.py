"""Transforms that rotate, shift and shear an image."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convlens.autograd import Tensor, wrap
from convlens.errors import ArgumentError, UnsupportedError
from convlens.graph.operation import Array
from convlens.vision.transforms import images
from convlens.vision.transforms.base import Transform, between
from convlens.vision.transforms.images import Fill, InterpolationMode

__all__ = ["RandomAffine", "RandomRotation"]

Point = Sequence[float]  # (x, y), from the image's top left corner


class Affine(NamedTuple):
    """A shear, a rotation and a scaling about a centre, and then a shift. Angles are in degrees."""

    clockwise: float
    shift: Point = (0, 0)
    scale: float = 1
    shear: Point = (0, 0)

    def inverse(self, centre: Point) -> Array:
        """The 2×3 matrix that takes (x, y, 1) in the result to where it came from."""
        turn = math.radians(self.clockwise)
        across, down = (math.tan(math.radians(angle)) for angle in self.shear)
        inverse_rotation = [[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]]
        inverse_shear = np.array([[1 + across * down, across], [down, 1]])
        linear = inverse_shear @ inverse_rotation / self.scale
        return np.column_stack([linear, centre - linear @ np.add(centre, self.shift)])


class RandomRotation(Transform, built_in=True):
    """Rotates an image anticlockwise by a random angle.

    Args:
        degrees: The range of angles: (min, max), or one number for ±degrees.
        interpolation: An `InterpolationMode`.
        expand: Enlarge the output to hold the whole rotated image.
        center: The (x, y) to rotate about, from the top left corner. By default, the middle.
        fill: The value of new pixels: one number, or one for each channel.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The size stays the same, unless `expand` is set.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.tensor([[[1, 2], [3, 4]]])
        >>> transforms.RandomRotation((90, 90))(image)
        tensor([[[2, 4],
                 [1, 3]]])
    """

    draw_count = 1

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Point | None = None,
        fill: Fill = 0,
    ) -> None:
        self.degrees = _angles("degrees", degrees)
        self.interpolation = images.interpolation_mode(interpolation)
        self.expand = expand
        self.center = _plain(center)
        self.fill = fill
        self.batches_pil_images = not expand  # each angle would give its own size

    def apply(self, image: Any, draws: Any) -> Any:
        angle = between(self.degrees, draws[0])
        if not isinstance(image, Tensor):
            resample = images.PILLOW_FILTERS[self.interpolation]
            colour = images.picture_fill(self.fill, image)
            return image.rotate(angle, resample, self.expand, self.center, fillcolor=colour)
        height, width = size = images.size_of(image)
        matrix = Affine(-angle).inverse(self.center or (width / 2, height / 2))
        if self.expand:
            corners = matrix @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
            corners = corners.round(4)  # so that a quarter turn gains no pixel
            new_width, new_height = np.ceil(corners.max(axis=1)) - np.floor(corners.min(axis=1))
            matrix[:, 2] -= matrix[:, :2] @ [(new_width - width) / 2, (new_height - height) / 2]
            size = int(new_height), int(new_width)
        return _warped(image, matrix, size, self.interpolation, self.fill)


class RandomAffine(Transform, built_in=True):
    """Rotates, shifts, scales and shears an image by random amounts.

    Args:
        degrees: The range of angles: (min, max), or one number for ±degrees.
        translate: The largest shift, as shares of the (width, height).
        scale: The range of the scale factor, (min, max).
        shear: The range of angles along x, given as `degrees` is; or four numbers, for x and then
            y.
        interpolation: An `InterpolationMode`.
        fill: The value of new pixels: one number, or one for each channel.
        center: The (x, y) to rotate about, from the top left corner. By default, the middle.

    Shape:
        A PIL image or a (..., C, H, W) tensor. The size stays the same.

    Example:
        >>> from convlens import transforms
        >>> image = convlens.rand(3, 40, 60)
        >>> transforms.RandomAffine(15, translate=(0.1, 0.1), scale=(0.9, 1.1))(image).shape
        torch.Size([3, 40, 60])
    """

    draw_count = 6

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Point | None = None,
    ) -> None:
        if translate is not None and not (
            np.size(translate) == 2 and 0 <= min(translate) <= max(translate) <= 1
        ):
            raise ArgumentError(f"translate is two shares from 0 to 1, but got {translate}.")
        if scale is not None and not (np.size(scale) == 2 and min(scale) > 0):
            raise ArgumentError(f"scale is a positive (least, most) pair, but got {scale}.")
        self.degrees = _angles("degrees", degrees)
        self.translate = _plain(translate)
        self.scale = _plain(scale)
        self.shear = None if shear is None else _angles("shear", shear, counts=(2, 4))
        self.interpolation = images.interpolation_mode(interpolation)
        self.fill = fill
        self.center = _plain(center)

    def apply(self, image: Any, draws: Any) -> Any:
        height, width = size = images.size_of(image)
        affine = self._draw_affine(height, width, draws)
        matrix = affine.inverse(self.center or (width / 2, height / 2))
        if isinstance(image, Tensor):
            return _warped(image, matrix, size, self.interpolation, self.fill)
        from PIL import Image

        return image.transform(
            image.size,
            Image.Transform.AFFINE,
            matrix.ravel().tolist(),
            images.PILLOW_FILTERS[self.interpolation],
            fillcolor=images.picture_fill(self.fill, image),
        )

    def _draw_affine(self, height: int, width: int, draws: Any) -> Affine:
        across, down = self.translate or (0, 0)
        shear = [*(self.shear or (0, 0)), 0, 0]
        return Affine(
            clockwise=between(self.degrees, draws[0]),
            shift=(
                round(width * between((-across, across), draws[1])),
                round(height * between((-down, down), draws[2])),
            ),
            scale=between(self.scale or (1, 1), draws[3]),
            shear=(between(shear[:2], draws[4]), between(shear[2:4], draws[5])),
        )


def _warped(
    image: Tensor, matrix: Array, size: tuple[int, int], mode: InterpolationMode, fill: Fill
) -> Tensor:
    planes = images.planes_of(image)
    height, width = planes.shape[-2:]
    # A pixel's middle lies half a unit past its index.
    down, across = np.arange(size[0])[:, None] + 0.5, np.arange(size[1]) + 0.5
    x, y = (row[0] * across + row[1] * down + row[2] - 0.5 for row in matrix)
    mixed: Any = 0
    covered: Any = 0
    taps = itertools.product(_neighbours(y, height, mode), _neighbours(x, width, mode))
    for (rows, row_weights), (columns, column_weights) in taps:
        weights = row_weights * column_weights
        mixed = mixed + planes[..., rows, columns] * weights
        covered = covered + weights
    # As in torchvision, a pixel that is partly outside fades twice.
    result = mixed * covered + images.plane_fill(fill, planes) * (1 - covered)
    return wrap(images.rounded_to(planes.dtype, result))


def _neighbours(position: Array, length: int, mode: InterpolationMode) -> list[tuple[Array, Array]]:
    """The pixels to mix along one axis, and their weights, which are zero outside the image."""
    taps: list[tuple[Array, Any]]
    if mode is InterpolationMode.NEAREST:
        taps = [(np.rint(position), 1.0)]
    elif mode is InterpolationMode.BILINEAR:
        before = np.floor(position)
        taps = [(before, before + 1 - position), (before + 1, position - before)]
    else:
        raise UnsupportedError(
            f"Tensors are rotated with nearest or bilinear interpolation, not {mode.value}.\n"
            "  Put this transform before ToTensor."
        )
    return [
        (index.clip(0, length - 1).astype(np.intp), weight * ((index >= 0) & (index < length)))
        for index, weight in taps
    ]


def _angles(name: str, value: Any, counts: Sequence[int] = (2,)) -> list[float]:
    if np.ndim(value) == 0 and value >= 0:
        return [float(-value), float(value)]
    if np.size(value) not in counts:
        raise ArgumentError(f"{name} is a positive angle or a (least, most) pair, but got {value}.")
    return [float(angle) for angle in value]


def _plain(pair: Sequence[float] | None) -> tuple[float, ...] | None:
    """An array or a tensor as a tuple, which has a truth value and suits Pillow."""
    return None if pair is None else tuple(np.ravel(pair).tolist())
