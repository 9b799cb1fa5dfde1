"""There is no accelerator of any kind. These names let a lesson's device line run unchanged."""

from typing import TYPE_CHECKING

from convlens.cuda import device_count, is_available, synchronize
from convlens.nn import exports

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]


def current_accelerator(check_available: bool = False) -> None:
    return None


if not TYPE_CHECKING:
    __getattr__ = exports.suggest_nearest(__name__)
