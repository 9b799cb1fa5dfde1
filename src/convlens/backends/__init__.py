"""The GPU libraries that lessons ask about. None is present."""

from typing import TYPE_CHECKING

from convlens import mps
from convlens.backends import cudnn
from convlens.nn import exports

__all__ = ["cudnn", "mps"]


if not TYPE_CHECKING:
    __getattr__ = exports.suggest_nearest(__name__)
