"""Telling transparency from a further band, such as infrared, and compositing on a background."""

import numpy as np
from PIL import Image

from convlens.data.store import Pixels

FURTHER_BAND = "the last band is not transparency, so it is left out"


def is_transparency(band: Pixels, colours: Pixels, may_fade: bool) -> bool:
    """Files call any fourth band alpha. A true one is mostly clear or opaque; a photo is not.

    `may_fade` also accepts an even fade from clear to opaque.
    """
    low, high = int(band.min()), int(band.max())
    is_clear, is_opaque = band == 0, band >= 250
    if (is_clear | is_opaque).mean() >= 0.5 and is_opaque.sum() > (~is_clear).sum() / 10:
        return True
    shown = colours[~is_clear if high else is_clear]
    if low == 0 and (shown == shown[0]).all():  # the drawing is all in the alpha
        return True
    if not (may_fade and low == 0 and high >= 240 and min(band.shape) > 2):
        return False
    bends = (np.abs(np.diff(band.astype(np.int16), 2, axis)) for axis in (0, 1))
    return all((bend <= 1).mean() >= 0.75 for bend in bends)


def on_background(colours: Image.Image, alpha: Image.Image) -> Image.Image:
    """On white, unless the drawing itself is white and would vanish."""
    on_white = Image.composite(colours, Image.new(colours.mode, colours.size, "white"), alpha)
    if np.asarray(on_white).min() < 250 or not alpha.getbbox():
        return on_white
    return Image.composite(colours, Image.new(colours.mode, colours.size, "black"), alpha)
