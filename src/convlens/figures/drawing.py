"""Drawings made of boxes, labels, lines and pictures, rendered alike as SVG and as pixels.

Matplotlib takes longer to import than these take to draw, and is slow on thousands of labels.
Lengths are in CSS pixels, from the top left.
"""

import html
import importlib.util
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from convlens.figures.style import font_families

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFont import FreeTypeFont

# Text is measured in DejaVu Sans, which is wide, so it also fits in the fonts that stand in.
SVG_FONTS = "DejaVu Sans, Helvetica, Arial, sans-serif"
DASH = 4
SCALE = 2  # image pixels per CSS pixel, for high-density screens
FIRST_WIDE_LETTER = "\u2e80"  # Chinese, Japanese and Korean begin here
_SUPERSAMPLING = 3  # Pillow does not antialias lines
_MEASURED_SIZE = 100
_MIDDLE_OF_DIGITS = 0.36  # above the baseline, as a share of the font's size


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str = "none"
    edge: str = "none"
    is_dashed: bool = False


class Label(NamedTuple):
    x: float
    y: float  # of the text's middle
    text: str
    size: float
    colour: str = "#000000"
    is_bold: bool = False
    anchor: Literal["start", "middle"] = "start"
    tail: str = ""  # follows in bold, in a label that is anchored at its start

    @property
    def width(self) -> float:
        tail = text_width(self.tail, self.size, is_bold=True)
        return text_width(self.text, self.size, self.is_bold) + tail

    @property
    def baseline(self) -> float:
        return self.y + _MIDDLE_OF_DIGITS * self.size


class Polyline(NamedTuple):
    """A line with round ends. Through a single point, it is a dot."""

    x: float
    y: float
    points: tuple[tuple[float, float], ...]  # relative to (x, y)
    colour: str
    width: float
    opacity: float = 1


class Picture(NamedTuple):
    x: float
    y: float
    pixels: Any  # uint8 (H, W, 3), at SCALE


Element = Box | Label | Polyline | Picture


@dataclass
class Drawing:
    width: float = 0
    height: float = 0
    shapes: list[Element] = field(default_factory=list)

    def place(self, other: "Drawing", x: float, y: float) -> None:
        """Draws another drawing at (x, y), and grows to hold it."""
        self.shapes += [shape._replace(x=shape.x + x, y=shape.y + y) for shape in other.shapes]
        self.width = max(self.width, x + other.width)
        self.height = max(self.height, y + other.height)


@lru_cache(maxsize=8192)
def text_width(text: str, size: float, is_bold: bool = False) -> float:
    """With a little to spare, because letters are rounded to whole pixels when drawn."""
    return 1.03 * _font(_MEASURED_SIZE, is_bold).getlength(text) * size / _MEASURED_SIZE


def svg_element(shape: Element) -> str:
    if isinstance(shape, Picture):
        from convlens.figures.inline import png_address

        height, width = (side / SCALE for side in shape.pixels.shape[:2])
        return (
            f'<image x="{shape.x:g}" y="{shape.y:g}" width="{width:g}" height="{height:g}" '
            f'href="{png_address(shape.pixels)}"/>'
        )
    if isinstance(shape, Polyline):
        points = [f"{shape.x + x:g},{shape.y + y:g}" for x, y in shape.points]
        return (
            f'<path d="M{points[0]} L{" ".join(points)}" fill="none" stroke="{shape.colour}" '
            f'stroke-width="{shape.width:g}" opacity="{shape.opacity:g}" stroke-linecap="round" '
            'stroke-linejoin="round"/>'
        )
    if isinstance(shape, Box):
        dashes = f' stroke-dasharray="{DASH}"' if shape.is_dashed else ""
        return (
            f'<rect x="{shape.x:g}" y="{shape.y:g}" width="{shape.width:g}" '
            f'height="{shape.height:g}" fill="{shape.fill}" stroke="{shape.edge}"{dashes}/>'
        )
    weight = ' font-weight="bold"' if shape.is_bold else ""
    tail = f'<tspan font-weight="bold">{html.escape(shape.tail)}</tspan>' if shape.tail else ""
    return (
        f'<text x="{shape.x:g}" y="{shape.baseline:g}" font-size="{shape.size:g}" '
        f'fill="{shape.colour}" text-anchor="{shape.anchor}"{weight}>'
        f"{html.escape(shape.text)}{tail}</text>"
    )


def to_svg(drawing: Drawing) -> str:
    width, height = math.ceil(drawing.width), math.ceil(drawing.height)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{SVG_FONTS}" '
        'style="max-width: 100%; height: auto">'
    )
    shapes = [Box(0, 0, width, height, "#ffffff"), *drawing.shapes]
    return "\n".join([opening, *map(svg_element, shapes), "</svg>"])


def to_image(drawing: Drawing, scale: float) -> "Image":
    from PIL import Image, ImageDraw

    size = math.ceil(drawing.width * scale), math.ceil(drawing.height * scale)
    image = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(image)
    for shape in drawing.shapes:
        if isinstance(shape, Label):
            is_wide = max(shape.text, default="") >= FIRST_WIDE_LETTER
            font = _font(shape.size * scale, shape.is_bold, is_wide)
            anchor = "ls" if shape.anchor == "start" else "ms"
            start = round(shape.x * scale), round(shape.baseline * scale)
            pen.text(start, shape.text, shape.colour, font, anchor)
            if shape.tail:
                end = start[0] + font.getlength(shape.text), start[1]
                pen.text(end, shape.tail, shape.colour, _font(font.size, True), anchor)
        elif isinstance(shape, Picture):
            corner = round(shape.x * scale), round(shape.y * scale)
            image.paste(Image.fromarray(shape.pixels), corner)
        elif isinstance(shape, Polyline):
            _draw_polyline(image, shape, scale)
        else:
            corners = shape.x, shape.y, shape.x + shape.width, shape.y + shape.height
            if shape.fill != "none":
                pen.rectangle([round(value * scale) for value in corners], shape.fill)
            for stroke in _strokes(shape) if shape.edge != "none" else ():
                ends = [round(value * scale) for value in stroke]
                pen.line(ends, shape.edge, max(1, round(scale)))
    return image


def _draw_polyline(image: "Image", line: Polyline, scale: float) -> None:
    from PIL import Image, ImageDraw

    points = [((line.x + x) * scale, (line.y + y) * scale) for x, y in line.points]
    margin, zoom = math.ceil(line.width * scale) + 1, _SUPERSAMPLING
    left, top = (int(min(axis)) - margin for axis in zip(*points, strict=True))
    right, bottom = (int(max(axis)) + margin for axis in zip(*points, strict=True))
    mask = Image.new("L", ((right - left) * zoom, (bottom - top) * zoom))
    zoomed = [((x - left + 0.5) * zoom, (y - top + 0.5) * zoom) for x, y in points]
    width, alpha = round(line.width * scale * zoom), round(255 * line.opacity)
    pen = ImageDraw.Draw(mask)
    pen.line(zoomed, alpha, width)
    for point in zoomed:
        pen.circle(point, (width - 1) / 2, alpha)
    image.paste(line.colour, (left, top), mask.reduce(zoom))


def _strokes(box: Box) -> Iterator[tuple[float, float, float, float]]:
    """The straight pieces of a box's edge."""
    right, bottom = box.x + box.width, box.y + box.height
    dash = DASH if box.is_dashed else math.ceil(max(box.width, box.height))
    for offset in range(0, math.ceil(box.width), 2 * dash):
        for y in (box.y, bottom):
            yield box.x + offset, y, min(right, box.x + offset + dash), y
    for offset in range(0, math.ceil(box.height), 2 * dash):
        for x in (box.x, right):
            yield x, box.y + offset, x, min(bottom, box.y + offset + dash)


@cache
def _font(size: float, is_bold: bool, is_wide: bool = False) -> "FreeTypeFont":
    from PIL import ImageFont

    if is_wide:
        from matplotlib.font_manager import FontProperties, findfont

        return ImageFont.truetype(findfont(FontProperties(family=font_families()[-1:])), size)
    # Matplotlib ships these fonts. Asking it where they are would import it.
    package = importlib.util.find_spec("matplotlib")
    assert package is not None
    name = "DejaVuSans-Bold.ttf" if is_bold else "DejaVuSans.ttf"
    path = Path(str(package.origin)).parent / "mpl-data" / "fonts" / "ttf" / name
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
