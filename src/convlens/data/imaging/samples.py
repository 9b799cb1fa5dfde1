"""The values that a deep image file stores, where Pillow alone would narrow or misread them."""

import sys
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from convlens.data import limits

Tag = ExifTags.Base
SIGNED = 2
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def tag(image: Image.Image, number: int) -> tuple[int, ...]:
    """A TIFF tag's values. Empty for other formats."""
    return tuple(np.ravel(getattr(image, "tag_v2", {}).get(number, ())).tolist())


def deep_values(image: Image.Image) -> NDArray[Any] | None:
    """(H, W, C), or None for an 8-bit image. Colour is deep only until Pillow has loaded it."""
    is_signed = SIGNED in tag(image, Tag.SampleFormat)
    if image.mode.startswith(("I", "F")) or (image.mode == "L" and is_signed):
        values = np.asarray(image)[..., None]
        if image.mode == "L":
            return values.view(np.int8)
        is_unsigned = image.mode == "I" and tag(image, Tag.BitsPerSample) == (32,) and not is_signed
        return values.view(np.uint32) if is_unsigned else values
    if image.mode not in ("RGB", "RGBA"):
        return None
    if image.format in ("PNG", "TIFF") and ";16" in raw_mode(image):
        return _deep_colours(image)
    return _deep_ppm(image) if image.format == "PPM" else None


def raw_mode(image: Any) -> str:
    """Pillow's name for how the pixels are stored. Empty once they are loaded."""
    arguments = image.tile[0].args if getattr(image, "tile", None) else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _deep_ppm(image: Any) -> NDArray[np.uint16] | None:
    """Scaled so that the header's largest value is 65535, as Pillow scales a grey one."""
    if not image.tile or image.tile[0].codec_name != "ppm" or image.tile[0].args[-1] < 256:
        return None
    image.fp.seek(image.tile[0].offset)
    values = np.frombuffer(image.fp.read(6 * image.width * image.height), ">u2")
    widened = np.minimum(np.rint(values * (65535 / image.tile[0].args[-1])), 65535)
    return np.asarray(widened, np.uint16).reshape(image.height, image.width, 3)


def _deep_colours(image: Any) -> NDArray[np.uint16]:
    """Pillow keeps each sample's high byte. Told the opposite byte order, it keeps the low one."""

    def decoded(mode: str) -> NDArray[np.uint8]:
        again: Any = Image.open(image.fp, formats=[image.format])
        again.tile = [
            tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
            for tile in again.tile
        ]
        return np.asarray(again)

    stored = raw_mode(image)
    if stored == "LA;16B":  # its four bytes fit one RGBA pixel
        return decoded("RGBA").view(">u2").astype(np.uint16)
    is_little = stored[-1] == "L" or (stored[-1] == "N" and sys.byteorder == "little")
    low = decoded(stored[:-1].replace("RGBa", "RGBA") + ("B" if is_little else "L"))
    return np.asarray(decoded(stored.replace("RGBa", "RGBA")) * np.uint16(256) + low, np.uint16)


def is_beyond_pillow(image: Image.Image) -> bool:
    """It opens 16-bit colour that is stored in planes, but gives noise or the high bytes."""
    is_planar = tag(image, Tag.PlanarConfiguration) == (2,) and len(image.getbands()) > 1
    return is_planar and max(tag(image, Tag.BitsPerSample)) > 8


def read_tiff(stream: IO[bytes]) -> NDArray[Any]:
    """The first page as (H, W, C), for the kinds that Pillow lacks, such as float colour."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream) as tiff:
        page = tiff.pages.first
        if max(page.imagelength * page.imagewidth, page.size // 3) > limits.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        planes, _, height, width, _ = page.shaped
        return np.asarray(np.concatenate(page.asarray().reshape(planes, height, width, -1), axis=2))
