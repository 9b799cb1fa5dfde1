"""Optimisers and learning-rate schedules, with PyTorch's names."""

from typing import TYPE_CHECKING

from convlens.nn.missing import lacks
from convlens.optim import lr_scheduler
from convlens.optim.optimizer import Optimizer
from convlens.optim.rules import SGD, Adadelta, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adadelta", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]


if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
