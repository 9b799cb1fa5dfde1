"""Reads photos as `predict` does, and keeps each original, to draw on."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from convlens import nn
from convlens.data import Preprocessing, read_batches
from convlens.data.imaging import fitting, handwriting, images
from convlens.data.reading import Reading
from convlens.data.strokes import box_around
from convlens.errors import ArgumentError
from convlens.explain.inputs import Inputs, ModelInfo
from convlens.figures.overlays import WHOLE, Frame, Photo, stretched_to_bytes
from convlens.graph.operation import Array, Shape

MAX_PIXELS = 2**22  # of a photo that a bare model gets at its own size


def read_photos(net: ModelInfo, given: Any) -> Inputs:
    is_list = isinstance(given, list | tuple)
    sources = list(given) if is_list else [given]
    if not sources:
        raise ArgumentError("No images were given.")
    preprocessing = net.preprocessing_for(lambda: _own_shape(net, sources[0]))
    fitted: list[Array] = []
    origins: list[tuple[Any, bool]] = []  # each image's source if it is alone in it, and if redrawn
    notices: list[str] = []
    for source in sources:
        batches = list(read_batches(source, preprocessing))
        pixels = [image for batch in batches for image in batch.images]
        told = [notice for batch in batches for notice in batch.notices]
        is_redrawn = any(fitting.CENTRED in text or fitting.INVERTED in text for text in told)
        origins += [(source if len(pixels) == 1 else None, is_redrawn)] * len(pixels)
        fitted += pixels
        notices += told

    def photos() -> list[Photo]:
        pairs = zip(origins, fitted, strict=True)
        return [_photo(*origin, seen, preprocessing) for origin, seen in pairs]

    is_batch = is_list or len(fitted) > 1 or getattr(given, "ndim", 0) == 4
    return Inputs(net, preprocessing(np.stack(fitted)), is_batch, photos, notices)


def _original(source: Any, reading: Reading | None = None) -> Array | None:
    """(H, W, 1 or 3), if the source is one picture."""
    if isinstance(source, Image.Image):
        pixels = np.asarray(images.to_picture(source, "image", reading).image)
    elif isinstance(source, str | os.PathLike):
        is_picture = Path(source).suffix.lower() not in (".csv", ".npy", ".npz", ".zip")
        if Path(source).is_dir() or not is_picture:
            return None
        pixels = np.asarray(images.read_picture(source, reading).image)
    elif isinstance(source, np.ndarray):
        pixels = source[0] if source.ndim == 4 else source
        if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[2] > 4:
            pixels = pixels.transpose(1, 2, 0)
        if reading and reading.value_range and pixels.dtype != np.uint8:
            pixels = reading.value_range.to_pixels(pixels)
    else:
        return None
    if pixels.ndim not in (2, 3) or min(pixels.shape[:2]) < 2:
        return None
    return stretched_to_bytes(np.atleast_3d(pixels)[..., :3])


def _own_shape(net: ModelInfo, source: Any) -> Shape:
    pixels = _original(source)
    if pixels is None or math.prod(pixels.shape[:2]) > MAX_PIXELS:
        raise ArgumentError(
            "A bare model does not say what size of image it takes, so give it one small image "
            "or a float tensor.\n  For anything else, make a run of it with convlens.save_run."
        )
    first = next((part for part in net.model.modules() if isinstance(part, nn.Conv2d)), None)
    return (first.in_channels if first else pixels.shape[2], *pixels.shape[:2])


def _photo(source: Any, is_redrawn: bool, seen: Array, preprocessing: Preprocessing) -> Photo:
    original, crop = _original(source, preprocessing.reading()), preprocessing.crop
    if original is None:
        return Photo(seen)
    if is_redrawn:
        return Photo(original, _frame_of_drawing(original, seen))
    # An array that already has the input's size is taken as it is.
    is_untouched = isinstance(source, np.ndarray) and original.shape[:2] == seen.shape[:2]
    if crop is None or is_untouched:
        return Photo(original)
    sides, inner = np.array(original.shape[:2]), np.array(seen.shape[:2])
    zoomed = sides * ((inner / crop.share).astype(int) / sides).max()
    height, width = inner / zoomed
    return Photo(original, Frame((1 - height) / 2, (1 - width) / 2, height, width))


def _frame_of_drawing(original: Array, seen: Array) -> Frame:
    """Where the model's input lies in a photo whose handwritten sign was cropped and centred."""
    grey = Image.fromarray(original.squeeze()).convert("L")
    grey.thumbnail((handwriting.WORKING_SIDE, handwriting.WORKING_SIDE))
    page = np.asarray(grey, np.float32)
    ink = handwriting.find_ink(page if handwriting.has_light_ground(grey) else 255 - page)
    if ink is None:
        return WHOLE
    sign = handwriting.main_sign(ink)
    strokes = box_around(seen[..., 0] > seen.max() / 2)
    scale = max(sign.shape) / max(side.stop - side.start for side in strokes)
    middle = _corner_of(sign, ink) + np.divide(sign.shape, 2)
    corner = middle - scale * np.array([(side.start + side.stop) / 2 for side in strokes])
    top, left = corner / page.shape
    height, width = scale * np.divide(seen.shape[:2], page.shape)
    return Frame(top, left, height, width)


def _corner_of(part: Array, whole: Array) -> Array:
    """Where a cut-out lies: the place of the least squared difference, weighed by its ink."""

    def correlated(image: Array, kernel: Array) -> Array:
        spectra = np.fft.rfft2(image.astype(float)) * np.fft.rfft2(kernel, whole.shape).conj()
        return np.fft.irfft2(spectra, whole.shape)

    misfit = correlated(whole**2, part) - 2 * correlated(whole, part**2)
    return np.array(np.unravel_index(misfit.argmin(), misfit.shape))
