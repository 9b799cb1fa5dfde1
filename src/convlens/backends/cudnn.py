"""Switches for a GPU library. They can be set, and change nothing on a CPU."""

from convlens.cuda import is_available

__all__ = ["benchmark", "deterministic", "enabled", "is_available"]

benchmark = False
deterministic = False
enabled = True
