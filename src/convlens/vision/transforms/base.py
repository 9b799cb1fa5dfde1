"""What transforms share, how they are chained, and how a chain runs on a whole batch."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from convlens.autograd import Tensor, wrap
from convlens.autograd.random import default_generator
from convlens.errors import ArgumentError, DtypeError
from convlens.graph.operation import Array
from convlens.vision.transforms.batch import LazyBatch
from convlens.vision.transforms.images import is_pil_image, to_picture

__all__ = ["Compose", "Lambda"]


class Transform:
    """A change to one image.

    A random transform uses a fixed count of uniform numbers for each image, its `draws`. So a
    batch can draw them all at once, and get just what its images would have got one by one.
    """

    _is_built_in: ClassVar[bool] = False
    draw_count: ClassVar[int] = 0
    takes_arrays: ClassVar[bool] = False
    makes_tensor: ClassVar[bool] = False
    batches_pil_images = True  # `apply_to_batch` works before ToTensor
    batches_tensors = False  # and after it

    def __init_subclass__(cls, built_in: bool = False) -> None:
        # Not inherited: a user's subclass may do anything, so it is applied image by image.
        cls._is_built_in = built_in

    def __call__(self, image: Any) -> Any:
        return self.forward(image)

    def forward(self, image: Any) -> Any:
        if not (self.takes_arrays or isinstance(image, Tensor) or is_pil_image(image)):
            raise DtypeError(
                f"{type(self).__name__} takes a PIL image or a tensor but got a "
                f"{type(image).__name__}.\n  Put transforms.ToTensor() or ToPILImage() before it."
            )
        draws = default_generator.numbers.random(self.draw_count) if self.draw_count else ()
        return self.apply(image, draws)

    def apply(self, image: Any, draws: Any) -> Any:
        raise NotImplementedError

    def apply_to_batch(self, batch: LazyBatch, draws: Array) -> LazyBatch:
        """`draws` has a row for each image. With no better way, Pillow takes them in turn."""
        pictures = map(self.apply, map(to_picture, batch.pixels()), draws.tolist())
        return LazyBatch.of(np.array([np.atleast_3d(np.asarray(picture)) for picture in pictures]))

    def __repr__(self) -> str:
        settings = []
        for name in inspect.signature(type(self)).parameters:
            if hasattr(self, name):
                value = getattr(self, name)
                settings.append(f"{name}={value.value if isinstance(value, enum.Enum) else value}")
        return f"{type(self).__name__}({', '.join(settings)})"


class Compose:
    """Applies transforms one after another.

    Args:
        transforms: The transforms, or any functions of one image, in order.

    Example:
        >>> from convlens import transforms
        >>> transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])
        >>> transform(np.array([[0, 255]], np.uint8))
        tensor([[[-1.,  1.]]])
    """

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        for step in transforms:
            if isinstance(step, type) and issubclass(step, Transform):
                raise ArgumentError(
                    f"Compose got the class {step.__name__}, not a transform made from it.\n"
                    f"  Write transforms.{step.__name__}(), with the brackets."
                )
        self.transforms = transforms

    def __call__(self, image: Any) -> Any:
        for step in self.transforms:
            image = step(image)
        return image

    def __repr__(self) -> str:
        lines = [line for step in self.transforms for line in repr(step).splitlines()]
        return "\n    ".join([f"{type(self).__name__}(", *lines]) + "\n)"


class Lambda:
    """Makes a transform of any function.

    Args:
        lambd: A function of one image.

    Example:
        >>> from convlens import transforms
        >>> transforms.Lambda(lambda image: 1 - image)(convlens.tensor([[[0.0, 0.25]]]))
        tensor([[[1.0000, 0.7500]]])
    """

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        self.lambd = lambd

    def __call__(self, image: Any) -> Any:
        return self.lambd(image)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def between(limits: Sequence[float], draw: float) -> float:
    """A uniform draw from 0 to 1, moved into a range."""
    return float(limits[0] + (limits[1] - limits[0]) * draw)


def transform_batch(transform: Any, pixels: Array, indices: Array) -> Tensor | None:
    """The transformed `pixels[indices]`, or None if they have to be done one by one."""
    steps = _steps(transform)
    if not (_are_plain_images(pixels) and _can_batch(steps)):
        return None
    chosen = pixels[indices]
    batch = LazyBatch.of(chosen if chosen.ndim == 4 else chosen[..., None])
    draws = default_generator.numbers.random((len(indices), sum(s.draw_count for s in steps)))
    for step in steps:
        batch = step.apply_to_batch(batch, draws[:, : step.draw_count])
        draws = draws[:, step.draw_count :]
    return wrap(batch.planes())


def _steps(transform: Any) -> list[Any]:
    if type(transform) is Compose:
        return [step for part in transform.transforms for step in _steps(part)]
    return [transform]


def _are_plain_images(pixels: Any) -> bool:
    return (
        isinstance(pixels, np.ndarray)
        and pixels.dtype == np.uint8
        and (pixels.ndim == 3 or pixels.shape[3:] == (3,))
    )


def _can_batch(steps: Sequence[Any]) -> bool:
    is_tensor = False
    for step in steps:
        if not (isinstance(step, Transform) and step._is_built_in):
            return False
        if not (step.batches_tensors if is_tensor else step.batches_pil_images):
            return False
        is_tensor |= step.makes_tensor
    return is_tensor
