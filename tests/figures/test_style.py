import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from PIL import Image

from convlens.errors import ArgumentError
from convlens.figures import new_figure, save, style, styled


def figure_with(text):
    with styled():
        figure = new_figure(3, 1)
        figure.text(0.1, 0.4, text)
    return figure


def test_dollars_stay_text(tmp_path):
    widths = []
    for text in (r"$\oops^$", r"\oops^"):
        save(figure_with(text), tmp_path / "a.png")
        with Image.open(tmp_path / "a.png") as image:
            widths.append(np.ptp(np.nonzero(np.asarray(image.convert("L")) < 128)[1]))
    assert widths[0] > widths[1] + 10


def test_chinese_is_drawn_where_a_font_has_it_and_else_reported(tmp_path, monkeypatch):
    if len(style.font_families()) > 1:
        assert save(figure_with("猫 crème"), tmp_path / "a.png") == []
    monkeypatch.setattr(style, "font_families", lambda: ["DejaVu Sans"])
    assert "Noto Sans CJK" in save(figure_with("狗"), tmp_path / "a.png")[0]


def test_the_users_settings_are_left_alone(tmp_path):
    keys = ("font.family", "text.parse_math", "axes.prop_cycle")
    before = [matplotlib.rcParams[key] for key in keys]
    save(figure_with("a"), tmp_path / "new folder" / "a.svg")
    assert [matplotlib.rcParams[key] for key in keys] == before


def test_pyplot_is_never_imported(tmp_path):
    script = (
        "import sys; from convlens.figures import new_figure, save;"
        "save(new_figure(1, 1), sys.argv[1]); print('matplotlib.pyplot' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.png"]
    assert subprocess.check_output(command, text=True).strip() == "False"


@pytest.mark.parametrize("name", ["a.docx", "file/a.png"])
def test_a_path_that_cannot_be_written(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(ArgumentError, match=name[-5:]):
        save(figure_with("a"), tmp_path / name)
