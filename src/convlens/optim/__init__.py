"""Optimisers and learning-rate schedules, with PyTorch's names."""

from typing import NoReturn

from convlens.optim import lr_scheduler
from convlens.optim.optimizer import Optimizer
from convlens.optim.rules import SGD, Adadelta, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adadelta", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"convlens.optim lacks {name}. It has {', '.join(__all__)}.")
