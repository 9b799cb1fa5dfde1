"""Pillow's global settings, changed only while convlens is reading an image."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import cast

from PIL import Image

from convlens.data import limits

# An entry of `warnings.filters`. Pillow warns of odd metadata, which does not affect the pixels.
_IGNORE_METADATA = ("ignore", None, UserWarning, re.compile(r"PIL\.\w+ImagePlugin"), 0)

_lock = threading.Lock()
_readers = 0
_undo = ExitStack()


@contextmanager
def while_reading() -> Iterator[None]:
    """The first thread to enter makes the changes, and the last one to leave undoes them.

    `warnings.catch_warnings` will not do: threads that overlap restore each other's filters.
    """
    global _readers
    with _lock:
        if not _readers:
            _change_settings()
        _readers += 1
    try:
        yield
    finally:
        with _lock:
            _readers -= 1
            if not _readers:
                _undo.close()


def _change_settings() -> None:
    filters = cast("list[object]", warnings.filters)
    filters.append(_IGNORE_METADATA)  # last, so that the user's own filters win
    _undo.enter_context(suppress(ValueError))  # `warnings.resetwarnings` may have removed it
    _undo.callback(filters.remove, _IGNORE_METADATA)
    # Pillow's own limit is below what the largest phone cameras take.
    if (limit := Image.MAX_IMAGE_PIXELS) is not None:
        Image.MAX_IMAGE_PIXELS = max(limit, limits.MAX_IMAGE_PIXELS)
        _undo.callback(setattr, Image, "MAX_IMAGE_PIXELS", limit)
