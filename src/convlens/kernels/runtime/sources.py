"""A snapshot of the kernels' source files, taken at import. It is the key of the disk cache.

An upgrade can replace the files while a notebook is open. What is then compiled is a mixture of two
versions, which must never be cached as either.
"""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[1]


def read() -> dict[Path, bytes]:
    paths = sorted(FOLDER.rglob("*.py"))
    # Importing Numba to ask for its version would double the time of a short command.
    if (numba := importlib.util.find_spec("numba")) and numba.origin:
        paths += Path(numba.origin).parent.glob("_version.py")
    return {path: path.read_bytes() for path in paths}


AT_IMPORT = read()
_imported: dict[Path, bool] = {}  # for each file that defines kernel code: whether it was unchanged


def register(function: Callable[..., Any]) -> None:
    """Called as a kernel or a helper is defined, which may be long after the first import."""
    path = Path(function.__code__.co_filename)
    if path in AT_IMPORT and path not in _imported:
        _imported[path] = path.read_bytes() == AT_IMPORT[path]


def is_unchanged(function: Callable[..., Any]) -> bool:
    """Whether this function, and all other kernel code in memory, matches the snapshot."""
    return Path(function.__code__.co_filename) in _imported and all(_imported.values())
