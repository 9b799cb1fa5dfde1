"""Checks the name of a figure's file."""

import os
from collections.abc import Collection
from pathlib import Path

from convlens.errors import ArgumentError

FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".svg", ".pdf")


def checked_path(
    path: str | os.PathLike[str], endings: Collection[str] = FORMATS, what: str = "A figure"
) -> Path:
    if Path(path).suffix.lower() not in endings:
        raise ArgumentError(
            f"{what} cannot be saved as {path}.\n  End the name with one of {', '.join(endings)}."
        )
    return Path(path)
