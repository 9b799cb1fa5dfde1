"""The folder of a run: choosing it, keeping other processes out, and writing whole files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from convlens.errors import RunError

FORMAT = 1
MANIFEST = "run.json"
GRAPH = "graph.json"
WEIGHTS = "weights.safetensors"
ARRAYS = "arrays.safetensors"
CURVES = "curves.png"
REPORT = "report.html"
CHECKPOINT = "checkpoint.safetensors"
RUNS = Path("runs")
_LOCK = "convlens.lock"
_PARTIAL = ".convlens-partial"


def is_finished(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def is_unfinished(folder: Path) -> bool:
    return (folder / CHECKPOINT).is_file() and not is_finished(folder)


def require_free(folder: Path) -> None:
    """Refuses a place where a new run would be written over or among something else."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise RunError(f"{folder} is a file, and a run is a folder.\n  Choose another name.")
    if is_finished(folder):
        raise RunError(f"{folder} already holds a run.\n  Choose another folder, or delete it.")
    if is_unfinished(folder):
        raise RunError(
            f"{folder} holds an unfinished run.\n"
            "  Add --resume to go on with it, or choose another folder."
        )
    for entry in folder.iterdir():
        if entry.name != _LOCK and entry.suffix != _PARTIAL:
            raise RunError(
                f"{folder} holds other files, such as {entry.name}.\n"
                "  Choose a new or empty folder for the run."
            )


def require_known_format(folder: Path, version: int) -> None:
    if version > FORMAT:
        raise RunError(
            f"{folder} is a run of format {version}, and this convlens reads up to format "
            f"{FORMAT}.\n  Upgrade it: pip install --upgrade convlens."
        )


def newest_unfinished() -> Path:
    for number in sorted(_numbers_taken(), reverse=True):
        if is_unfinished(RUNS / str(number)):
            return RUNS / str(number)
    raise RunError(
        f"There is no unfinished run in {RUNS.resolve()}.\n"
        "  Name the run's folder with --out, or leave out --resume to start a new run."
    )


@contextmanager
def claim(wanted: Path | None, *, to_resume: bool = False) -> Iterator[Path]:
    """The folder, or a new `runs/N`, for this process alone. If it stays empty it is removed."""
    import filelock

    if wanted is not None and not to_resume:
        require_free(wanted)
    was_there = wanted is not None and wanted.exists()
    try:
        folder = wanted or _new_numbered()
        folder.mkdir(parents=True, exist_ok=True)
        # The system frees this lock however the process ends, so a kill leaves none behind.
        lock = filelock.FileLock(folder / _LOCK, blocking=False)
        lock.acquire()
    except filelock.Timeout:
        raise RunError(
            f"Another training is using {folder}.\n  Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise RunError(
            f"A run cannot be written in {wanted or RUNS}: {error.strerror}.\n"
            "  Choose another folder with --out."
        ) from error
    try:
        # Another process may have been here between the first look and the lock.
        if not (to_resume and is_unfinished(folder)):
            require_free(folder)
        yield folder
    finally:
        lock.release()
        with suppress(OSError):
            # While a run can be resumed, all who try must meet the same lock file.
            if not is_unfinished(folder):
                (folder / _LOCK).unlink(missing_ok=True)
            if not was_there:
                folder.rmdir()


def write_whole(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes all the files under passing names, and only then gives them theirs, in order."""
    try:
        for name, content in files.items():
            with (folder / (name + _PARTIAL)).open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
        for name in files:
            (folder / (name + _PARTIAL)).replace(folder / name)
    except OSError as error:
        repair = "Make room there, then try again"
        if is_unfinished(folder):
            repair = "The last checkpoint is whole. Make room there, then add --resume"
        raise RunError(
            f"{folder / name} cannot be written: {error.strerror}.\n  {repair}."
        ) from error
    finally:
        for leftover in folder.glob("*" + _PARTIAL):
            with suppress(OSError):
                leftover.unlink()


def _numbers_taken() -> list[int]:
    names = [entry.name for entry in RUNS.glob("*")]
    return [int(name) for name in names if name.isdecimal()]


def _new_numbered() -> Path:
    RUNS.mkdir(exist_ok=True)
    number = max(_numbers_taken(), default=0)
    while True:
        number += 1
        # Making a folder succeeds for only one of two processes that try at once.
        with suppress(FileExistsError):
            (RUNS / str(number)).mkdir()
            return RUNS / str(number)
