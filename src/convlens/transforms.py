"""Stands in for `torchvision.transforms`."""

from typing import TYPE_CHECKING

from convlens.nn import exports
from convlens.vision.transforms.base import *
from convlens.vision.transforms.colour import *
from convlens.vision.transforms.conversion import *
from convlens.vision.transforms.framing import *
from convlens.vision.transforms.images import *
from convlens.vision.transforms.resizing import *
from convlens.vision.transforms.warping import *

if not TYPE_CHECKING:
    __all__ = exports.public_names(__name__)
    __getattr__ = exports.suggest_nearest(__name__)
