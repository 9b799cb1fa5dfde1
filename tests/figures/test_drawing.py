from xml.etree import ElementTree

import numpy as np

from convlens.figures.drawing import Box, Drawing, Label, to_image, to_svg


def test_text_stays_text():
    svg = to_svg(Drawing(90, 20, [Label(0, 10, "<b> & $x$", 12, tail=" <i>")]))
    assert "".join(ElementTree.fromstring(svg).itertext()).strip() == "<b> & $x$ <i>"


def test_a_placed_part_moves_and_makes_room():
    page = Drawing()
    page.place(Drawing(10, 10, [Box(0, 0, 10, 10, "#ff0000")]), 20, 5)
    image = to_image(page, scale=2)
    assert image.size == (60, 30)
    assert image.getpixel((50, 20)) == (255, 0, 0)
    assert image.getpixel((30, 20)) == (255, 255, 255)


def test_a_label_is_no_wider_than_it_says():
    label = Label(0, 15, "1×0.0625 + " * 12, 21, tail="= −4")
    for scale in (0.75, 1, 1.37, 2):
        pixels = np.asarray(to_image(Drawing(2000, 30, [label]), scale).convert("L"))
        right = np.flatnonzero((pixels < 255).any(axis=0)).max()
        assert 0.9 * label.width < right / scale <= label.width
