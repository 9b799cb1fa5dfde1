"""`compare`: which design choice matters, found by training with and without it."""

from convlens.experiments.comparison import Comparison
from convlens.experiments.running import compare

__all__ = ["Comparison", "compare"]
