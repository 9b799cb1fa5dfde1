"""Learning-rate schedules, with PyTorch's names. Call `step()` after the optimiser's."""

from typing import TYPE_CHECKING

from convlens.nn.missing import lacks
from convlens.optim.lr_scheduler.base import LRScheduler
from convlens.optim.lr_scheduler.decay import (
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    MultiStepLR,
    StepLR,
)
from convlens.optim.lr_scheduler.one_cycle import OneCycleLR
from convlens.optim.lr_scheduler.plateau import ReduceLROnPlateau

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "StepLR",
]

_LRScheduler = LRScheduler  # the older name, which lessons still subclass


if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
