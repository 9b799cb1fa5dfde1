"""Users' files as arrays. docs/data.md describes what is read, and how.

Each name is imported when first used, so reading digits never waits for Pillow or Matplotlib.
"""

import importlib
from typing import TYPE_CHECKING

from convlens.data.fingerprints import fingerprints as fingerprints  # at once, to hide its module

if TYPE_CHECKING:
    from convlens.data.batches import Batch as Batch
    from convlens.data.batches import read_batches as read_batches
    from convlens.data.imaging.images import read_image as read_image
    from convlens.data.inspection import contact_sheet as contact_sheet
    from convlens.data.inspection import describe as describe
    from convlens.data.loading import load as load
    from convlens.data.loading import load_test as load_test
    from convlens.data.preprocessing import Preprocessing as Preprocessing
    from convlens.data.readers.downloads import read_named as read_named
    from convlens.data.readers.folders import list_class_folders as list_class_folders
    from convlens.data.splits import Data as Data
    from convlens.data.splits import Ignored as Ignored
    from convlens.data.splits import Split as Split
    from convlens.data.store import DiskImages as DiskImages
    from convlens.data.store import Images as Images
else:
    _NAMES_IN = {
        "batches": ["Batch", "read_batches"],
        "imaging.images": ["read_image"],
        "inspection": ["contact_sheet", "describe"],
        "loading": ["load", "load_test"],
        "preprocessing": ["Preprocessing"],
        "readers.downloads": ["read_named"],
        "readers.folders": ["list_class_folders"],
        "splits": ["Data", "Ignored", "Split"],
        "store": ["DiskImages", "Images"],
    }
    _MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}
    __all__ = sorted([*_MODULE_OF, "fingerprints"])

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __dir__():
        return __all__
