"""Arrays as the page takes them, and the page's requests as checked values."""

import base64
import math
from typing import Any

import numpy as np

from convlens.data.store import Pixels
from convlens.errors import ArgumentError
from convlens.figures.scales import signed_limit
from convlens.graph.operation import Array

Json = dict[str, Any]
ZERO_LEVEL = 127  # shades run from 0 to 254, and 255 is for what is not a number


def as_text(values: Pixels) -> str:
    return base64.b64encode(np.ascontiguousarray(values).data).decode()


def pack_picture(pixels: Pixels) -> Json:
    """uint8 (H, W, C)."""
    return {"shape": list(pixels.shape), "bytes": as_text(pixels)}


def unpack_picture(packed: Any) -> Pixels:
    try:
        flat = np.frombuffer(base64.b64decode(packed["bytes"], validate=True), np.uint8)
        height, width, channels = packed["shape"]
        if min(height, width) < 1 or channels not in (1, 3):
            raise ValueError
        return flat.reshape(height, width, channels)
    except (KeyError, TypeError, ValueError):
        raise ArgumentError("A picture is a shape, (H, W, 1 or 3), and as many bytes.") from None


def pack_shades(values: Array, limit: Any = None) -> Json:
    """Signed values as places on the colour scale, which ends at ±limit: a number or an array."""
    limit = signed_limit(values) if limit is None else limit
    levels = np.clip(values * np.float32(ZERO_LEVEL / limit), -ZERO_LEVEL, ZERO_LEVEL) + ZERO_LEVEL
    shades = np.rint(np.nan_to_num(levels, nan=255)).astype(np.uint8)
    return {"shape": list(values.shape), "bytes": as_text(shades)}


def plain(values: Any) -> Any:
    """A number or an array for JSON, with float32's digits. What is not finite is None."""
    if np.ndim(values):
        return [plain(value) for value in values]
    return float(f"{values:.7g}") if math.isfinite(values) else None


def whole(value: Any, name: str, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ArgumentError(f"The {name} must be a whole number from {least} to {most}.")
    return value


def rows_of(value: Any, name: str, length: int) -> list[list[Any]]:
    is_table = isinstance(value, list) and all(isinstance(row, list) for row in value)
    if not is_table or any(len(row) != length for row in value):
        raise ArgumentError(f"The {name} must be a list of lists, each of {length} numbers.")
    return value
