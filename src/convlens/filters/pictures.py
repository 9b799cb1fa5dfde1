"""Shows filter responses as pictures."""

from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.errors import ShapeError
from convlens.filters.arguments import as_image
from convlens.filters.catalog import KERNELS
from convlens.filters.display import to_grey, to_uint8
from convlens.filters.edges import edge_map, sobel
from convlens.filters.linear import correlate
from convlens.kernels.plain.windows import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAGNITUDES = {"sobel": sobel, "edge_map": edge_map}
GALLERY_SIDE = 480  # on a larger image, a 3 × 3 kernel's effect is too fine to see in a panel


def scale_for(kernel: Array) -> str:
    """The scale of `to_uint8` that suits this kernel's responses."""
    total, slack = float(kernel.sum(dtype=np.float64)), 0.01
    if abs(total) <= slack * np.abs(kernel).max():
        return "signed"
    return "clip" if abs(total - 1) <= 2 * slack else "stretch"


def gallery(image: Any, title: str = "Filters") -> "Figure":
    """Every named filter on one sheet. A large image is reduced first."""
    from PIL import Image

    from convlens.figures.gallery import Panel, draw_gallery

    pixels = as_image(image)
    if pixels.ndim == 1:
        raise ShapeError("A gallery needs an image, not a 1-D signal.")
    pixels = pixels[..., :3] if pixels.ndim == 3 and pixels.shape[2] >= 3 else to_grey(pixels)
    picture = Image.fromarray(pixels if pixels.dtype == np.uint8 else to_uint8(pixels))
    if max(picture.size) > GALLERY_SIDE:
        picture.thumbnail((GALLERY_SIDE, GALLERY_SIDE))
        title += f", reduced to {picture.width} × {picture.height}"
    pixels, grey = np.asarray(picture), to_grey(picture)

    pictures, responses = [Panel("original", pixels)], []
    for name, kernel in KERNELS.items():
        if scale_for(kernel) == "signed":
            responses.append(Panel(name, correlate(grey, kernel), kernel, is_signed=True))
        else:
            pictures.append(Panel(name, to_uint8(correlate(pixels, kernel), "clip"), kernel))
    magnitudes = [Panel(name, function(grey)) for name, function in MAGNITUDES.items()]
    return draw_gallery(pictures + magnitudes + responses, title)
