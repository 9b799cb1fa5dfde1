"""Stands in for `torchvision.transforms`."""

from typing import TYPE_CHECKING

from convlens.nn.missing import lacks
from convlens.vision.transforms.base import Compose, Lambda
from convlens.vision.transforms.colour import ColorJitter, Grayscale
from convlens.vision.transforms.conversion import Normalize, ToPILImage, ToTensor
from convlens.vision.transforms.framing import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from convlens.vision.transforms.images import InterpolationMode
from convlens.vision.transforms.resizing import RandomResizedCrop, Resize
from convlens.vision.transforms.warping import RandomAffine, RandomRotation

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "Pad",
    "RandomAffine",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
