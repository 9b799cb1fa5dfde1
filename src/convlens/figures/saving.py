"""Checks the name of a figure's file, and writes it."""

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


def write_file(path: Path, contents: bytes) -> None:
    """It takes finished bytes, so a failure to draw cannot spoil an older picture."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    except OSError as error:
        raise ArgumentError(f"{path} cannot be written: {error.strerror}.") from error
