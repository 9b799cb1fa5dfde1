"""Pictures as `data:` addresses, which let a page hold them within itself."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_PIXELS_LOSSLESS = 64 * 64
LONGEST_SIDE = 256


def address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def png_address(pixels: NDArray[np.uint8]) -> str:
    """For (H, W, 1 or 3) pixels, of which every one is kept."""
    return _encoded(as_image(pixels), "png")


def photo_address(pixels: NDArray[np.uint8]) -> str:
    """A small image stays exact. A large one becomes a thumbnail, a fraction of the bytes."""
    picture = as_image(pixels)
    if picture.width * picture.height <= MAX_PIXELS_LOSSLESS:
        return _encoded(picture, "png")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return _encoded(picture, "jpeg")


def as_image(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def _encoded(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=85)
    return address(content.getvalue(), kind)
