"""The GPU libraries that lessons ask about. None is present."""

from typing import TYPE_CHECKING

from convlens import mps
from convlens.backends import cudnn
from convlens.nn.missing import lacks

__all__ = ["cudnn", "mps"]


if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
