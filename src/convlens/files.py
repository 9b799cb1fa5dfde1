"""Writes every file that a user gets, and remembers which of them the commands wrote.

A command's file is known by its path and its checksum, which are kept in the user's state folder.
So no format needs a mark, and a file that has been edited or replaced since is the user's.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from convlens.errors import ArgumentError

PARTIAL = ".convlens-partial"


def write_whole(contents: Mapping[Path, bytes]) -> None:
    """Writes all the files under temporary names, and only then gives them theirs, in order.

    So an earlier file stays whole if writing fails. A link is followed, and stays a link.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if _is_stream(path):
                path.write_bytes(content)
                continue
            target = real(path)
            drafts[target] = target.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
            with drafts[target].open("xb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                shutil.copymode(target, drafts[target])
        for target, draft in drafts.items():
            draft.replace(target)
    except OSError as error:
        if error.filename:
            error.filename = str(path)  # and not the temporary name
        raise
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def write(path: Path, content: bytes) -> None:
    """`write_whole` for one file, which also makes its folder and explains a failure."""
    require_writable(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole({path: content})
    except OSError as error:
        raise _unwritable(path, error.strerror or str(error)) from error


def require_writable(path: Path) -> None:
    if _is_stream(path):
        return
    target = real(path)
    folder = next(parent for parent in [*target.parents, target] if os.path.lexists(parent))
    if os.path.isdir(target):  # noqa: PTH112 (Path's raises in a folder that is closed to us)
        raise _unwritable(path, "it is a folder")
    if not folder.is_dir():
        raise _unwritable(path, f"{folder} is not a folder")
    for place in (folder, target):
        if os.path.lexists(place) and not os.access(place, os.W_OK):
            raise _unwritable(path, f"{place} is read-only")


def is_users(path: Path) -> bool:
    """Whether writing here would destroy something that no command wrote."""
    return path.is_file() and path.stat().st_size > 0 and writer_of(path) is None


def writer_of(path: Path) -> str | None:
    """The command that wrote this file, if it has not changed since."""
    try:
        command, _, checksum = _record_of(path).read_text("ascii", "replace").partition(" ")
        return command if path.is_file() and checksum == _checksum(path) else None
    except OSError:
        return None


def record(path: Path, command: str) -> None:
    """Without a record, as under a read-only home folder, the file counts as the user's."""
    with suppress(OSError):
        if path.is_file():
            _record_of(path).parent.mkdir(parents=True, exist_ok=True)
            _record_of(path).write_text(f"{command} {_checksum(path)}", "ascii")


def real(path: Path) -> Path:
    """The path with its links followed. Unlike `resolve`, a loop of links raises nothing."""
    return Path(os.path.realpath(path))


def identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file, and None if there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, is written to and never replaced."""
    return identity(path) is not None and not (path.is_file() or path.is_dir())


def _record_of(path: Path) -> Path:
    import platformdirs

    name = hashlib.sha256(os.fsencode(os.path.normcase(real(path)))).hexdigest()
    return platformdirs.user_state_path("convlens", appauthor=False) / "written" / name


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _unwritable(path: Path, cause: str) -> ArgumentError:
    return ArgumentError(f"{path} cannot be written: {cause}.\n  Choose another place.")
