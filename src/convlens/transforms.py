"""Stands in for `torchvision.transforms`."""

from typing import TYPE_CHECKING

from convlens.data.course.transforms.base import Compose, Lambda
from convlens.data.course.transforms.colour import ColorJitter, Grayscale
from convlens.data.course.transforms.conversion import Normalize, ToPILImage, ToTensor
from convlens.data.course.transforms.framing import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from convlens.data.course.transforms.images import InterpolationMode
from convlens.data.course.transforms.resizing import RandomResizedCrop, Resize
from convlens.data.course.transforms.warping import RandomAffine, RandomRotation
from convlens.nn.missing import lacks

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
