"""`compare`: which design choice matters, found by training with and without it."""

from convlens.training.experiments.comparison import Comparison
from convlens.training.experiments.running import compare

__all__ = ["Comparison", "compare"]
