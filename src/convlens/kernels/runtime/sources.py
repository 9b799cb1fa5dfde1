"""The files that machine code is made from, as they were when this process first saw them.

An upgrade can replace them while a notebook is open. What is then compiled is a mixture of two
versions, which must never be stored under the name of either.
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


def note(function: Callable[..., Any]) -> None:
    """Called as a kernel or a helper is defined, which may be long after the first import."""
    path = Path(function.__code__.co_filename)
    if path in AT_IMPORT and path not in _imported:
        _imported[path] = path.read_bytes() == AT_IMPORT[path]


def is_known(function: Callable[..., Any]) -> bool:
    """Whether `AT_IMPORT` holds this function, and all other kernel code that is in memory."""
    return Path(function.__code__.co_filename) in _imported and all(_imported.values())
