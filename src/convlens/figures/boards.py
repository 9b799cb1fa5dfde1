"""A drawing with pictures on it, as PNG, SVG or PDF. It needs no axes, so it is quick to make."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convlens import files
from convlens.figures import drawing, style
from convlens.figures.drawing import Box, Drawing, Label, text_width
from convlens.figures.overlays import Pixels, in_colour
from convlens.figures.saving import checked_path

SCALE = 2  # a picture's pixels to one of the drawing's, for sharp screens
MARGIN = 14
INK, FAINT = "#1a1a1a", "#666666"
FIRST_WIDE_LETTER = "\u2e80"  # Chinese, Japanese and Korean begin here


class Picture(NamedTuple):
    x: float
    y: float
    pixels: Pixels  # SCALE of them to a unit


@dataclass
class Board(Drawing):
    pictures: list[Picture] = field(default_factory=list)

    def place(self, part: Drawing, x: float, y: float) -> None:
        super().place(part, x, y)
        if isinstance(part, Board):
            self.pictures += [one._replace(x=one.x + x, y=one.y + y) for one in part.pictures]


def picture(pixels: Pixels) -> Board:
    height, width = pixels.shape[0] / SCALE, pixels.shape[1] / SCALE
    edge = Box(-0.5, -0.5, width + 0.5, height + 0.5, edge="#d0d0d0")
    return Board(width, height, [edge], [Picture(0, 0, in_colour(pixels))])


def text(words: str, size: float = 12, width: float = 2000, is_bold: bool = False) -> Board:
    """One line, cut short to fit. Small text is grey."""
    words = "".join(letter if letter.isprintable() else " " for letter in words[:300])

    def measured(line: str) -> float:
        wide = sum(letter >= FIRST_WIDE_LETTER for letter in line)
        return text_width(line, size, is_bold) + 0.45 * size * wide

    while len(words) > 1 and measured(words) > width:
        words = words[:-2] + "…"
    label = Label(0, 0.7 * size, words, size, INK if size >= 12 else FAINT, is_bold)
    return Board(measured(words), 1.4 * size, [label])


def column(parts: Sequence[Drawing], gap: float = 2) -> Board:
    board = Board()
    for place, part in enumerate(parts):
        board.place(part, 0, board.height + gap * (place > 0))
    return board


def rows(parts: Sequence[Drawing], gap: float = 12, width: float = 1000) -> Board:
    """Side by side, going on below when a row is full."""
    board, x, y = Board(), 0.0, 0.0
    for part in parts:
        if x and x + part.width > width:
            x, y = 0, board.height + gap
        board.place(part, x, y)
        x += part.width + gap
    return board


def captioned(pixels: Pixels, title: str, *notes: str) -> Board:
    shown = picture(pixels)
    width = max(shown.width, 170)
    lines = [text(note, 10.5, width) for note in notes if note]
    return column([text(title, 12, width, is_bold=True), shown, *lines], 3)


class Shown:
    """A result that draws itself, in a notebook or into a file."""

    remark = ""  # a line for above the picture

    def draw(self) -> Board:
        raise NotImplementedError

    def _page(self) -> Board:
        return column([text(self.remark), self.draw()], 8) if self.remark else self.draw()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture, in the format that the path ends with."""
        path = checked_path(path)
        files.write(path, encoded(self._page(), path.suffix.lower()))

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        board = self._page()
        return encoded(board, ".png"), {"width": round(board.width + 2 * MARGIN)}


def encoded(content: Board, suffix: str) -> bytes:
    from PIL import Image

    board = Board(content.width + 2 * MARGIN, content.height + 2 * MARGIN)
    board.place(content, MARGIN, MARGIN)
    if suffix == ".svg":
        body = drawing.to_svg(board).removesuffix("</svg>")
        return "".join([body, *map(_svg_image, board.pictures), "</svg>"]).encode()
    wide = [x for x in board.shapes if isinstance(x, Label) and _has_wide_letters(x)]
    board.shapes = [shape for shape in board.shapes if shape not in wide]
    image = drawing.to_image(board, SCALE)
    for label in wide:
        _draw_wide_letters(image, label)
    for x, y, pixels in board.pictures:
        image.paste(Image.fromarray(pixels), (round(x * SCALE), round(y * SCALE)))
    return _file_of(image, suffix)


def _has_wide_letters(label: Label) -> bool:
    return max(label.text, default="") >= FIRST_WIDE_LETTER


def _draw_wide_letters(image: Any, label: Label) -> None:
    from matplotlib import font_manager
    from PIL import ImageDraw, ImageFont

    path = font_manager.findfont(font_manager.FontProperties(family=[style.font_families()[-1]]))
    font = ImageFont.truetype(path, label.size * SCALE)
    start = label.x * SCALE, label.baseline * SCALE
    anchor = "ls" if label.anchor == "start" else "ms"
    ImageDraw.Draw(image).text(start, label.text, label.colour, font, anchor)


def _file_of(image: Any, suffix: str) -> bytes:
    name = "JPEG" if suffix == ".jpg" else suffix[1:].upper()
    contents = io.BytesIO()
    image.save(contents, name, quality=92, compress_level=3, resolution=96 * SCALE)
    return contents.getvalue()


def _svg_image(shown: Picture) -> str:
    from PIL import Image

    height, width = np.divide(shown.pixels.shape[:2], SCALE)
    data = base64.b64encode(_file_of(Image.fromarray(shown.pixels), ".png")).decode()
    return (
        f'<image x="{shown.x:g}" y="{shown.y:g}" width="{width:g}" height="{height:g}" '
        f'href="data:image/png;base64,{data}"/>\n'
    )
