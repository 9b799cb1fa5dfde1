"""One hand-made kernel on one grey image."""

from fractions import Fraction
from functools import cache

import numpy as np

from convlens import filters
from convlens.data.store import Pixels
from convlens.errors import ArgumentError
from convlens.explorer.packing import Json, pack_picture, pack_shades, plain, unpack_picture, whole
from convlens.figures.inline import as_image
from convlens.graph.operation import Array
from convlens.graph.windows import Window

MAX_KERNEL = 7
MAX_SIDE = 256
PHOTO_SIZE = (144, 96)


def presets() -> dict[str, list[list[str]]]:
    """The named kernels as text to edit, with fractions where they read better."""
    return {
        name: [[str(Fraction(x).limit_denominator(99)) for x in row] for row in kernel.tolist()]
        for name, kernel in filters.KERNELS.items()
    }


@cache
def _shipped(name: str) -> Pixels:
    if name == "photo":
        return np.asarray(as_image(filters.sample_photo()).convert("L").resize(PHOTO_SIZE))
    square = np.zeros((8, 8), np.uint8)
    square[2:6, 2:6] = 255
    return square


def apply(request: Json) -> Json:
    """The filtered image, and the arithmetic of the window at one place in it."""
    source = request.get("image")
    is_shipped = source in ("photo", "square")
    image = _shipped(str(source)) if is_shipped else filters.to_grey(unpack_picture(source))
    if max(image.shape) > MAX_SIDE:
        smaller = as_image(image[..., None])
        smaller.thumbnail((MAX_SIDE, MAX_SIDE))
        image = np.asarray(smaller)
    kernel = filters.parse_kernel(str(request.get("kernel")))
    if max(kernel.shape) > MAX_KERNEL:
        raise ArgumentError(f"A kernel here has at most {MAX_KERNEL} rows and columns.")
    stride = whole(request.get("stride", 1), "stride", 1, 8)
    padding = whole(request.get("padding", 0), "padding", 0, 8)
    dilation = whole(request.get("dilation", 1), "dilation", 1, 8)
    with np.errstate(all="ignore"):
        output = filters.correlate(
            image, kernel, padding=padding, border="zeros", stride=stride, dilation=dilation
        )

    place = whole(request.get("place", 0), "place", 0, 2**31) % output.size
    y, x = divmod(place, output.shape[1])
    down, across = (Window(size, stride, padding, padding, dilation) for size in kernel.shape)
    rows, columns = np.add(down.taps(y), padding), np.add(across.taps(x), padding)
    padded = np.pad(image, padding)
    return {
        "input": pack_picture(padded[..., None]),
        "padding": padding,
        "size": list(output.shape),
        **_drawn(output, float(kernel.sum(dtype=np.float64))),
        "formulas": [_formula(down, image.shape[0]), _formula(across, image.shape[1])],
        "cell": [y, x],
        "rows": rows.tolist(),
        "columns": columns.tolist(),
        "window": padded[np.ix_(rows, columns)].tolist(),
        "kernel": plain(kernel),
        "value": plain(output[y, x]),
    }


def _drawn(output: Array, gain: float) -> Json:
    """A blur or a sharpening is still a picture. What an edge kernel gives has a sign."""
    if gain > 1e-4:
        return {"picture": pack_picture(filters.to_uint8(output / gain, "clip")[..., None])}
    return {"shades": pack_shades(output)}


def _formula(window: Window, size: int) -> str:
    room = f"{size} + 2 × {window.before} − {window.dilation} × ({window.kernel} − 1) − 1"
    return f"⌊({room}) ÷ {window.stride}⌋ + 1 = {window.count(size)}"
