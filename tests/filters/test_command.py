"""`convlens filter`, the gallery, and the examples in the docs."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from typer.testing import CliRunner

from convlens import filters
from convlens.cli.app import app
from convlens.cli.filter import KERNEL_HELP
from convlens.filters.pictures import MAGNITUDES

PIXELS = filters.sample_photo()[100:130, 200:240]


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("cup.png")


def run(*words, status=0):
    result = CliRunner().invoke(app, ["filter", *words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def read(name):
    with Image.open(name) as image:
        return np.array(image)


def test_the_scale_follows_the_kernel():
    assert "cup-identity.png" in run("cup.png", "identity")
    assert_array_equal(read("cup-identity.png"), PIXELS)
    for text, scale in (("sharpen", "clip"), ("-1 0 1; -2 0 2", "signed"), ("1 1; 1 1", "stretch")):
        run("cup.png", text, "--out", "out.png")
        response = filters.correlate(PIXELS, filters.parse_kernel(text))
        assert_array_equal(read("out.png"), filters.to_uint8(response, scale))
    run("cup.png", "sobel", "--grey", "--out", "out.png")
    edges = filters.sobel(filters.to_grey(PIXELS))
    assert_array_equal(read("out.png"), filters.to_uint8(edges, "absolute"))


def test_options_reach_the_numbers():
    options = ["--flip", "--padding", "3", "--border", "zeros", "--stride", "2", "--dilation", "2"]
    run("cup.png", "1 2; 3 4", *options, "--out", "new/out.npy")
    kernel = [[1, 2], [3, 4]]
    expected = filters.convolve(PIXELS, kernel, padding=3, border="zeros", stride=2, dilation=2)
    assert_array_equal(np.load("new/out.npy"), expected)


def test_an_input_is_never_overwritten():
    Path("twin.png").hardlink_to("cup.png")
    for words in (
        ("cup.png", "--out", "./cup.png"),
        ("cup.png", "--out", "twin.png"),
        (".", "--out", "."),
    ):
        assert "would be lost" in run(*words, "edge", status=1)
    assert "would be lost" in run("cup.png", "--gallery", "--out", "cup.png", status=1)
    assert_array_equal(read("cup.png"), PIXELS)


def test_a_file_that_was_not_named_is_not_replaced():
    Path("cup-edge.png").write_text("mine")
    assert "already exists" in run("cup.png", "edge", status=1)
    assert Path("cup-edge.png").read_text() == "mine"


def test_a_folder_keeps_its_layout_and_names_its_bad_files():
    Path("in/猫").mkdir(parents=True)
    for name in ("a.png", "a.jpg", "猫/b.JPG"):
        Image.fromarray(PIXELS).save(f"in/{name}")
    Path("in/notes.txt").write_text("not an image")
    Path("in/.hidden.png").write_text("clutter")
    assert "3 of 3" in run("in", "box")
    written = {path.as_posix() for path in Path("in-box").rglob("*.*")}
    assert written == {"in-box/a.png.png", "in-box/a.jpg.png", "in-box/猫/b.JPG.png"}
    Path("in/a.jpg").unlink()
    Path("in/0.png").write_text("broken")
    output = run("in", "box", "--out", "again", status=1)
    assert "2 of 3" in output
    assert Path("again/猫/b.png").exists()
    assert "0.png" in output


def test_the_gallery_has_every_filter():
    figure = filters.gallery(np.zeros((1000, 10)), "$x$")
    words = {text.get_text() for text in figure.axes[0].texts}
    assert {*filters.KERNELS, *MAGNITUDES, "1/16", "$x$, reduced to 5 × 480"} <= words
    assert all(name in KERNEL_HELP for name in (*filters.KERNELS, *MAGNITUDES))
    run("sample", "--gallery")
    assert read("coffee-gallery.png").std() > 20


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cup.png"], "KERNEL or --gallery"),
        (["cup.png", "edge", "--gallery"], "KERNEL or --gallery"),
        (["cup.png", "--galery"], "no option --galery"),
        (["cup.png", "blurry"], "no kernel"),
        (["nothing.png", "edge"], "does not exist"),
        (["cup.png", "edge", "--out", "out.doc"], ".png"),
        (["cup.png", "edge", "--scale", "big"], "stretch"),
        (["cup.png", "sobel", "--stride", "2"], "cannot apply"),
        ([".", "edge", "--out", "out.png"], "must name a folder"),
    ],
)
def test_mistakes_write_nothing(words, message):
    assert message in run(*words, status=1)
    assert [path.name for path in Path().iterdir()] == ["cup.png"]


def test_the_examples_in_the_docs_run():
    page = (Path(__file__).resolve().parents[2] / "docs" / "filters.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    outcome = doctest.testmod(filters.linear)
    assert outcome.attempted
    assert not outcome.failed
