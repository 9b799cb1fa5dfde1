"""The named kernels, typed kernels, and the sample photo."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

import numpy as np

from convlens.errors import ArgumentError
from convlens.kernels.plain.windows import Array

PHOTO = Path(__file__).parent / "photo" / "coffee.jpg"


def _kernel(rows: list[list[int]], divisor: int = 1) -> Array:
    kernel = np.array(rows, np.float32) / divisor
    kernel.flags.writeable = False
    return kernel


KERNELS: Mapping[str, Array] = MappingProxyType(
    {
        "identity": _kernel([[0, 0, 0], [0, 1, 0], [0, 0, 0]]),
        "edge": _kernel([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]]),
        "sharpen": _kernel([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]),
        "emboss": _kernel([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]),
        "box": _kernel([[1, 1, 1], [1, 1, 1], [1, 1, 1]], 9),
        "gaussian": _kernel([[1, 2, 1], [2, 4, 2], [1, 2, 1]], 16),
        "laplacian": _kernel([[0, 1, 0], [1, -4, 1], [0, 1, 0]]),
        "sobel_x": _kernel([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]),
        "sobel_y": _kernel([[-1, -2, -1], [0, 0, 0], [1, 2, 1]]),
        "prewitt_x": _kernel([[-1, 0, 1], [-1, 0, 1], [-1, 0, 1]]),
        "prewitt_y": _kernel([[-1, -1, -1], [0, 0, 0], [1, 1, 1]]),
        "scharr_x": _kernel([[-3, 0, 3], [-10, 0, 10], [-3, 0, 3]]),
        "scharr_y": _kernel([[-3, -10, -3], [0, 0, 0], [3, 10, 3]]),
    }
)


def normal_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def parse_kernel(text: str) -> Array:
    """A name in KERNELS, or typed numbers such as "1 0; 0 -1", as a 2-D float32 array.

    Rows end at a semicolon, a line's end or a closing bracket. Fractions such as 1/9 are numbers.
    """
    name = normal_name(text)
    if name in KERNELS:
        return KERNELS[name].copy()
    if not re.search(r"\d", text):
        raise ArgumentError(
            f"There is no kernel called {text!r}.\n"
            f'  Type its numbers, as in "1 0; 0 -1", or choose from {", ".join(KERNELS)}.'
        )
    if re.search(r"\[[^\]]*\[[^\]]*\[|\][\s,]*\][\s,;]*\[", text):
        raise ArgumentError(
            f"{text!r} has more than rows and columns in its brackets.\n"
            '  Type one table, as in "[[1, 0], [0, -1]]". In steps, put | between channels.'
        )
    lines = re.split(r"[;\n\]]", text.replace("−", "-"))
    rows = [words for line in lines if (words := re.findall(r"[^\s,\[]+", line))]
    lengths = [len(row) for row in rows]
    if len(set(lengths)) > 1:
        raise ArgumentError(
            f"The rows of {text!r} have {', '.join(map(str, lengths))} numbers.\n"
            '  Give every row the same length, as in "1 0; 0 -1".'
        )
    return np.array([[_number(word) for word in row] for row in rows], np.float32)


def _number(word: str) -> float:
    above, is_fraction, below = word.partition("/")
    try:
        value = float(above) / float(below if is_fraction else 1)
    except (ValueError, ZeroDivisionError):
        value = float("nan")
    if not abs(value) <= float(np.finfo(np.float32).max):
        raise ArgumentError(f"{word!r} is not a usable number. Write one such as -2, 0.5 or 1/9.")
    return value


def sample_photo() -> Array:
    """A cup of coffee, as (320, 480, 3) uint8. CC0, by Rachel Michetti."""
    from PIL import Image

    with Image.open(PHOTO) as photo:
        return np.array(photo)
