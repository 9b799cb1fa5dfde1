"""Preprocessing says which region of a photo the model's input shows."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from convlens.data import Preprocessing, load
from convlens.data.imaging.fitting import fit
from convlens.data.reading import Crop
from convlens.figures.overlays import Photo


@pytest.mark.parametrize("seed", range(6))
def test_a_redrawn_sign_lands_on_its_own_strokes(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(400, 1100, 2).tolist()
    left, top = random.integers(30, 220, 2).tolist()
    photo = Image.new("L", (width, height), 230)
    ImageDraw.Draw(photo).line([(left, top), (left + 90, top), (left + 30, top + 140)], 20, 12)
    reading = Preprocessing.from_images(load("sample").train.images).reading()
    fitted = fit(photo, (28, 28), reading)
    drawn = Photo(np.asarray(photo)[..., None], fitted.frame).aligned(fitted.pixels[..., 0]) > 100
    ink = np.asarray(photo) < 128
    assert drawn[ink].mean() > 0.9
    assert drawn.sum() < 2.5 * ink.sum()


@pytest.mark.parametrize("size", [(300, 200), (90, 250), (2000, 100)])
def test_a_centre_crop_gives_the_box_that_it_kept(size):
    ramps = np.meshgrid(*(np.linspace(0, 255, side) for side in size))
    photo = Image.fromarray(np.dstack([*ramps, ramps[0]]).round().astype(np.uint8))
    cropping = Preprocessing((3, 64, 64), (0,) * 3, (1,) * 3, crop=Crop(0.875, "bilinear"))
    pixels, _, (top, left, height, width) = fit(photo, (64, 64), cropping.reading())[:3]
    assert pixels[0, 0, :2] / 255 == pytest.approx([left, top], abs=0.02)
    assert pixels[-1, -1, :2] / 255 == pytest.approx([left + width, top + height], abs=0.02)
