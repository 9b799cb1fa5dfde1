"""Stands in for `torchvision.datasets`."""

from typing import TYPE_CHECKING

from convlens.nn.missing import lacks
from convlens.vision.image_sets import CIFAR10, MNIST, FashionMNIST, ImageFolder

__all__ = ["CIFAR10", "MNIST", "FashionMNIST", "ImageFolder"]

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
