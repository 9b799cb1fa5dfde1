"""Bringing one image to the shape that is wanted."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from convlens.data.fingerprints import fingerprints
from convlens.data.imaging import handwriting
from convlens.data.imaging.images import Picture
from convlens.data.reading import Crop, Reading
from convlens.data.store import Pixels
from convlens.data.strokes import Strokes, has_dark_background, measure

INVERTED = "inverted, cropped and centred, as the model knows light strokes on a dark ground"
CENTRED = "cropped and centred, as the model's training images were"
BLANK = "no strokes were found, so the label means little"


class Fitted(NamedTuple):
    pixels: Pixels  # (H, W, C)
    remark: str | None = None


def least_side(size: tuple[int, int]) -> int:
    """How far a decoder may reduce an image that is meant for `size`.

    It depends on nothing else, so a file has the same fingerprint in training and in evaluation.
    """
    return max(2 * max(size), handwriting.WORKING_SIDE // 2)


def fit(image: Image.Image, size: tuple[int, int], reading: Reading) -> Fitted:
    """Stretch an L or RGB image to (H, W). Nothing is cropped, since the subject may be anywhere.

    The image keeps its own channels while `reading` has not settled them. Only published
    weights that expect it get the middle alone.
    """
    height, width = size
    if reading.crop:
        image = _middle(image, size, reading.crop)
    resized = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
    if reading.channels:
        resized = resized.convert("L" if reading.channels == 1 else "RGB")
    pixels = np.asarray(resized).reshape(height, width, -1)
    if reading.strokes is None or _is_like(pixels, reading.strokes, image.size == resized.size):
        return Fitted(pixels)
    if int(fingerprints(pixels[None])[0]) in reading.trained_on:
        return Fitted(pixels)
    redrawn = handwriting.redraw(image, reading.strokes, size)
    if redrawn is None:
        return Fitted(pixels, BLANK)
    drawing, was_inverted = redrawn
    return Fitted(drawing[..., None], INVERTED if was_inverted else CENTRED)


def fit_picture(picture: Picture, size: tuple[int, int], reading: Reading) -> Fitted:
    fitted = fit(picture.image, size, reading)
    remarks = filter(None, (picture.remark, fitted.remark))
    return fitted._replace(remark="; ".join(remarks) or None)


def _middle(image: Image.Image, size: tuple[int, int], crop: Crop) -> Image.Image:
    height, width = size
    if max(image.size) > 8 * min(image.size):  # zoomed whole, a long strip could fill the memory
        image = _centred(image, *(min(side, 8 * min(image.size)) for side in image.size))
    zoom = max(int(height / crop.share) / image.height, int(width / crop.share) / image.width)
    across, down = (int(side * zoom + 1e-9) for side in image.size)
    zoomed = image.resize((across, down), Image.Resampling[crop.interpolation.upper()])
    return _centred(zoomed, width, height)


def _centred(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def _is_like(pixels: Pixels, typical: Strokes, has_own_size: bool) -> bool:
    drawing = measure(pixels[..., 0])
    if drawing is None or not has_dark_background(pixels[..., 0]):
        return False
    return typical.shares_centre(drawing) if has_own_size else typical.resembles(drawing)
