"""The one file from which an unfinished run goes on."""

import hashlib
import io
from pathlib import Path
from typing import Any

from convlens.autograd import serialization
from convlens.errors import DataError, RunError
from convlens.runs.folder import CHECKPOINT, FORMAT, require_known_format, write_whole

# The file holds its own checksum, which is taken with this in its place.
_BLANK = "0" * 64


def write_checkpoint(folder: Path, setup: dict[str, Any], state: dict[str, Any]) -> None:
    """`setup` says what is being trained, and `state` how far that has come."""
    stream = io.BytesIO()
    serialization.save({"sha256": _BLANK, "format": FORMAT, "setup": setup, **state}, stream)
    content = stream.getvalue()
    checksum = hashlib.sha256(content).hexdigest()
    write_whole(folder, {CHECKPOINT: content.replace(_BLANK.encode(), checksum.encode(), 1)})


def read_checkpoint(folder: Path) -> dict[str, Any]:
    content = (folder / CHECKPOINT).read_bytes()
    damaged = RunError(
        f"{folder / CHECKPOINT} is damaged.\n  Restore it from a copy, or start a new run."
    )
    try:
        stored = serialization.load(io.BytesIO(content))
        checksum, version = stored["sha256"].encode(), stored["format"]
    except (DataError, LookupError, TypeError, AttributeError) as error:
        raise damaged from error
    blanked = content.replace(checksum, _BLANK.encode(), 1)
    if hashlib.sha256(blanked).hexdigest().encode() != checksum:
        raise damaged
    require_known_format(folder, version)
    return stored
