"""One image file as upright 8-bit grey or RGB pixels."""

import importlib.util
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from convlens.data import limits
from convlens.data.files import File, existing_path
from convlens.data.store import Pixels
from convlens.errors import DataError

# Pillow knows more formats, but hands some of them to other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "HEIF")
HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
TOO_LARGE = f"it has more than {limits.MAX_IMAGE_PIXELS:,} pixels, which is the limit"

# Pillow's own limit is below what the largest phone cameras take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.MAX_IMAGE_PIXELS)

# Pillow's format readers warn of odd metadata, which does not touch the pixels. The filter is set
# once, since `catch_warnings` is not safe on threads, and comes last, so the user's own ones win.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin", append=True)


class BadImageError(Exception):
    """Holds the reason alone, for a caller that lists many files."""


def read_image(path: str | os.PathLike[str]) -> Pixels:
    """An image as upright uint8, (H, W) if it is stored as grey and (H, W, 3) otherwise.

    What is transparent becomes white.
    """
    try:
        with opened(File.at(existing_path(path))) as image:
            return np.array(decode(image))
    except BadImageError as error:
        raise DataError(f"{path} cannot be read: {error}.") from error


@contextmanager
def opened(file: File) -> Iterator[Image.Image]:
    """The image with only its header read. Any failure to decode it becomes a BadImageError."""
    start = b""
    try:
        with file.opener() as stream:
            start = stream.read(12)
            stream.seek(0)
            with Image.open(stream, formats=_formats(start[4:] in HEIF_BRANDS)) as image:
                if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                    raise BadImageError(TOO_LARGE)
                yield image
    except BadImageError:
        raise
    except Image.DecompressionBombError as error:
        raise BadImageError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadImageError(_why_unknown(start)) from error
    except Exception as error:  # Pillow's decoders raise nearly every kind on damaged files
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise BadImageError(reason) from error


@cache
def _formats(with_heif: bool) -> tuple[str, ...]:
    if with_heif and importlib.util.find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def _why_unknown(start: bytes) -> str:
    if not start:
        return "it is empty"
    if start[4:] in HEIF_BRANDS and "HEIF" not in Image.OPEN:
        return 'HEIC needs an extra: pip install "convlens[heif]"'
    return "it is not a PNG, JPEG, BMP, GIF, TIFF, WebP or HEIC image"


def upright_size(image: Image.Image) -> tuple[int, int]:
    """(H, W), from the header alone."""
    # Pillow turns a TIFF by itself, and has to decode a PNG to find its EXIF.
    is_turned = image.format != "TIFF" and "exif" in image.info and _orientation(image) >= 5
    return (image.width, image.height) if is_turned else (image.height, image.width)


def decode(image: Image.Image, least_side: int | None = None) -> Image.Image:
    """Upright, in mode L or RGB. A JPEG may come out reduced, but not below `least_side`."""
    if least_side:
        image.draft(None, (least_side, least_side))
    clear_grey = _transparent_grey(image)
    image.load()
    turn = TO_UPRIGHT.get(_orientation(image))
    plain = to_plain_mode(image, clear_grey)
    return plain if turn is None else plain.transpose(turn)


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, OSError):  # viewers show a photo with broken EXIF as stored
        return 1
    return orientation if isinstance(orientation, int) and orientation in TO_UPRIGHT else 1


def _transparent_grey(image: Image.Image) -> int | None:
    """Pillow widens a PNG's 2 and 4-bit greys to 8 bits, but not the one marked transparent."""
    level = image.info.get("transparency")
    if not isinstance(level, int) or not image.mode.startswith(("L", "I")):
        return None
    stored_as = [tile[3] for tile in getattr(image, "tile", [])]
    step = 85 if "L;2" in stored_as else 17 if "L;4" in stored_as else 1
    return level * step if level * step <= 255 else level


def to_plain_mode(image: Image.Image, clear_grey: int | None = None) -> Image.Image:
    """Any of Pillow's modes as L or RGB."""
    if image.mode.startswith(("I", "F")) or (image.mode == "L" and clear_grey is not None):
        grey = _to_eight_bits(image)
        if clear_grey is None:
            return grey
        return _on_ground(grey, Image.fromarray(np.asarray(image) != clear_grey).convert("L"))
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        with_alpha = image.convert(f"{mode}A")
        return _on_ground(with_alpha.convert(mode), with_alpha.getchannel("A"))
    return image if image.mode == mode else image.convert(mode)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    # 32-bit images declare no range, so they get the narrowest usual one that holds them.
    whites = {"L": [255], "I": [255, 65535], "F": [1, 255, 65535]}.get(image.mode, [65535])
    if image.mode == "I" and image.format in ("PNG", "PPM"):
        whites = [65535]
    white = next((white for white in whites if high <= white), high)
    black = min(low, 0)
    if black < 0:
        white = max(high, 0)
    return Image.fromarray(np.rint((values - black) * (255 / (white - black))).astype(np.uint8))


def _on_ground(colours: Image.Image, alpha: Image.Image) -> Image.Image:
    """On white, unless the drawing itself is white and would vanish."""
    on_white = Image.composite(colours, Image.new(colours.mode, colours.size, "white"), alpha)
    if np.asarray(on_white).min() < 250 or not alpha.getbbox():
        return on_white
    return Image.composite(colours, Image.new(colours.mode, colours.size, "black"), alpha)
