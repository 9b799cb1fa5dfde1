"""Users' files as arrays. docs/data.md describes what is read, and how.

Each name is imported when first used, so reading digits never waits for Pillow or Matplotlib.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convlens.data.batches import Batch, read_batches
    from convlens.data.imaging.images import read_image
    from convlens.data.inspection import contact_sheet, describe
    from convlens.data.loading import load, load_test
    from convlens.data.readers.downloads import read_named
    from convlens.data.readers.folders import list_class_folders

from convlens.data.fingerprints import fingerprints
from convlens.data.preprocessing import Preprocessing
from convlens.data.splits import Data, Ignored, Split
from convlens.data.store import DiskImages, Images

__all__ = [
    "Batch",
    "Data",
    "DiskImages",
    "Ignored",
    "Images",
    "Preprocessing",
    "Split",
    "contact_sheet",
    "describe",
    "fingerprints",
    "list_class_folders",
    "load",
    "load_test",
    "read_batches",
    "read_image",
    "read_named",
]

_MODULE_OF = {
    "Batch": "batches",
    "contact_sheet": "inspection",
    "describe": "inspection",
    "list_class_folders": "readers.folders",
    "load": "loading",
    "load_test": "loading",
    "read_batches": "batches",
    "read_image": "imaging.images",
    "read_named": "readers.downloads",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
