"""The GPU libraries that lessons ask about. None is present."""

from convlens import mps
from convlens.backends import cudnn

__all__ = ["cudnn", "mps"]
