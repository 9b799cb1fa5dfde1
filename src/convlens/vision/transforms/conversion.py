"""Between pictures and tensors, and from pixel values to a network's input."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.autograd import Tensor, overwrite, read, wrap
from convlens.errors import ArgumentError, DtypeError, ShapeError
from convlens.graph.operation import Array
from convlens.vision.transforms.base import Transform
from convlens.vision.transforms.batch import LazyBatch
from convlens.vision.transforms.images import is_pil_image, to_picture

__all__ = ["Normalize", "ToPILImage", "ToTensor"]

WHITE = np.float32(255)


class ToTensor(Transform, built_in=True):
    """Converts a PIL image or an array to a tensor with its channels first.

    uint8 pixels are divided by 255, and become float32. Other types keep their values.

    Shape:
        Input: a PIL image, or an (H, W, C) or (H, W) array
        Output: (C, H, W)

    Example:
        >>> from convlens import transforms
        >>> transforms.ToTensor()(np.array([[0, 51, 255]], np.uint8))
        tensor([[[0.0000, 0.2000, 1.0000]]])
    """

    takes_arrays = makes_tensor = True

    def apply(self, image: Any, draws: Any) -> Tensor:
        if is_pil_image(image):
            image = np.asarray(image.convert("L") if image.mode == "1" else image)
        elif not isinstance(image, np.ndarray):
            raise DtypeError(
                f"ToTensor takes a PIL image or a NumPy array but got a {type(image).__name__}.\n"
                "  Leave ToTensor out where the image is a tensor already."
            )
        planes = _with_channels_last(self, image).transpose(2, 0, 1)
        if planes.dtype != np.uint8:
            return wrap(planes.copy())
        scaled = planes.astype(np.float32, order="C")
        scaled /= WHITE
        return wrap(scaled)

    def apply_to_batch(self, batch: LazyBatch, draws: Array) -> LazyBatch:
        batch.values, batch.is_tensor = batch.values / WHITE, True
        return batch


class ToPILImage(Transform, built_in=True):
    """Converts a tensor or an array to a PIL image.

    Floating-point pixels are multiplied by 255, and become uint8.

    Args:
        mode: Pillow's mode for the image. By default it follows from the channels.

    Shape:
        Input: a (C, H, W) tensor, or an (H, W, C) array, with up to 4 channels

    Example:
        >>> from convlens import transforms
        >>> image = transforms.ToPILImage()(convlens.rand(3, 40, 60))
        >>> image.mode, image.size
        ('RGB', (60, 40))
    """

    takes_arrays = True
    batches_pil_images = False

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def apply(self, image: Any, draws: Any) -> Any:
        from PIL import Image

        if isinstance(image, Tensor):
            image = read(image)
            image = image.transpose(1, 2, 0) if image.ndim == 3 else image
        elif not isinstance(image, np.ndarray):
            raise DtypeError(
                f"ToPILImage takes a tensor or a NumPy array but got a {type(image).__name__}.\n"
                "  Leave ToPILImage out where the image is a PIL image already."
            )
        pixels = _with_channels_last(self, image)
        if pixels.shape[2] > 4:
            raise ShapeError(
                f"ToPILImage takes up to 4 channels but got {pixels.shape[2]}.\n"
                "  A tensor must be (C, H, W), and an array (H, W, C)."
            )
        if pixels.dtype.kind == "f" and self.mode != "F":
            pixels = (pixels * 255).astype(np.uint8)
        try:
            picture = to_picture(pixels.copy())
        except TypeError:
            raise DtypeError(
                f"ToPILImage cannot show pixels of {pixels.dtype}.\n  Convert them to uint8."
            ) from None
        if self.mode is None or self.mode == picture.mode:
            return picture
        if not Image.getmodebands(self.mode) == pixels.shape[2] > 1:
            raise ArgumentError(
                f"These pixels make an image of mode {picture.mode}, not {self.mode}.\n"
                f'  Leave out the mode, and call .convert("{self.mode}") on the result.'
            )
        return Image.frombytes(self.mode, picture.size, picture.tobytes())


class Normalize(Transform, built_in=True):
    """Standardises each channel of a floating-point tensor.

        y[c] = (x[c] - mean[c]) / std[c]

    Args:
        mean: One mean for each channel, or one for all.
        std: One standard deviation for each channel, or one for all.
        inplace: Write the result into the input.

    Shape:
        (..., C, H, W), and the output has the same.

    Example:
        >>> from convlens import transforms
        >>> transforms.Normalize((0.5,), (0.25,))(convlens.tensor([[[0.0, 0.5, 1.0]]]))
        tensor([[[-2.,  0.,  2.]]])
    """

    batches_pil_images = False
    batches_tensors = True

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        if not np.all(np.asarray(std, np.float32)):
            raise ArgumentError(f"Normalize would divide by zero, as std is {std}.")
        self.mean = mean
        self.std = std
        self.inplace = inplace

    def apply(self, image: Any, draws: Any) -> Tensor:
        if not isinstance(image, Tensor) or image.dtype.kind != "f":
            found = f"one of {image.dtype}" if isinstance(image, Tensor) else "a PIL image"
            raise DtypeError(
                f"Normalize takes a floating-point tensor but got {found}.\n"
                "  Put transforms.ToTensor() before it, or use x.float() / 255."
            )
        return overwrite(image, self._normalized) if self.inplace else self._normalized(image)

    def apply_to_batch(self, batch: LazyBatch, draws: Array) -> LazyBatch:
        mean, std = self._statistics(len(batch.values), batch.values.dtype)
        batch.values = (batch.values - mean[:, 0]) / std[:, 0]
        return batch

    def _normalized(self, image: Tensor) -> Tensor:
        shape = image.shape
        if len(shape) < 3:
            raise ShapeError(
                f"Normalize expects a (C, H, W) image but got {tuple(shape)}.\n"
                "  Add the channel axis with x.unsqueeze(0)."
            )
        mean, std = self._statistics(shape[-3], image.dtype)
        if image.requires_grad or len(shape) > 3:  # a batch may be inside a model's forward
            return (image - wrap(mean)) / wrap(std)
        return wrap((read(image) - mean) / std)

    def _statistics(self, channels: int, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        mean = np.array(self.mean, dtype).reshape(-1, 1, 1)
        std = np.array(self.std, dtype).reshape(-1, 1, 1)
        if len(mean) not in (1, channels) or len(std) not in (1, channels):
            raise ShapeError(
                f"Normalize has {len(mean)} mean(s) and {len(std)} deviation(s), but the image "
                f"has {channels} channel(s).\n"
                "  Give one of each for every channel: Normalize((0.5,), (0.5,)) for grey images."
            )
        return mean, std


def _with_channels_last(transform: Transform, pixels: Array) -> Array:
    if pixels.ndim not in (2, 3):
        raise ShapeError(
            f"{type(transform).__name__} takes one image, of 2 or 3 axes, but got {pixels.shape}.\n"
            "  Take one image from a batch with x[0], or reshape a flat one."
        )
    return pixels if pixels.ndim == 3 else pixels[..., None]
