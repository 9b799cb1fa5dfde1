"""There is no Apple GPU either. These names let a lesson's set-up lines run unchanged."""

from convlens.cuda import device_count, empty_cache, is_available, manual_seed, synchronize

__all__ = ["device_count", "empty_cache", "is_available", "is_built", "manual_seed", "synchronize"]


def is_built() -> bool:
    return False
