"""There is no Apple GPU either. These names let a lesson's set-up lines run unchanged."""

from typing import TYPE_CHECKING

from convlens.cuda import device_count, empty_cache, is_available, manual_seed, synchronize
from convlens.nn import exports

__all__ = ["device_count", "empty_cache", "is_available", "is_built", "manual_seed", "synchronize"]


def is_built() -> bool:
    return False


if not TYPE_CHECKING:
    __getattr__ = exports.suggest_nearest(__name__)
