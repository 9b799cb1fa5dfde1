"""Stands in for both `torch.utils` and `torchvision.utils`."""

from typing import TYPE_CHECKING

from convlens.nn.missing import lacks
from convlens.utils import data
from convlens.vision.grid import make_grid, save_image

__all__ = ["data", "make_grid", "save_image"]

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
