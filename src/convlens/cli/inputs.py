"""Which files a MODEL or a DATA stands for, found without loading either."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from convlens import files
from convlens.errors import DataError

NEVER_DATA = (".html", ".htm", ".svg", ".pdf", ".onnx")


def model_files(spec: str) -> list[Path]:
    """For a MODEL, or for the weights, which bring their run with them."""
    from convlens.runs.folder import run_files, run_folder_of

    path = Path(spec.rpartition(":")[0] if ".py:" in spec else spec)
    return [path, *run_files(run_folder_of(path))]


def data_files(source: Path, encoding: str | None) -> Iterator[Path]:
    """The files below a folder, and the images that a table names, wherever those are."""
    from convlens.data.files import TABLE_SUFFIXES, File
    from convlens.data.readers.sources import is_table

    if source.is_dir():
        for path in _below(source, set()):
            if path.suffix.lower() not in NEVER_DATA:
                yield path
            if File.at(path).suffix in TABLE_SUFFIXES:
                yield from _named_in(path, encoding)
    elif source.is_file() and is_table(File.at(source)):
        yield from _named_in(source, encoding)


def is_among_images(path: Path, folder: Path) -> bool:
    """Whether a picture here would be read as one of the folder's images.

    One beside the class folders would not, and nor would one in a run or a hidden folder.
    """
    from convlens.data.files import CLUTTER, IMAGE_SUFFIXES
    from convlens.runs.folder import run_files

    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    home = files.real(folder)
    for place in (files.real(path), files.real(path.parent) / path.name, _unfollowed(path, folder)):
        if not place.is_relative_to(home) or run_files(place.parent):
            continue
        parts = place.relative_to(home).parts
        if not any(map(CLUTTER.fullmatch, parts)) and (len(parts) > 1 or _is_flat(home)):
            return True
    return False


def _is_flat(folder: Path) -> bool:
    """True of a folder of photos with neither class folders nor a table of labels."""
    from convlens.data.files import TABLE_SUFFIXES, File

    entries = list(folder.iterdir())
    if any(path.is_dir() or File.at(path).suffix in TABLE_SUFFIXES for path in entries):
        return False
    return any(File.at(path).is_image and files.is_users(path) for path in entries)


def _unfollowed(path: Path, folder: Path) -> Path:
    """Where the readers would meet a path that leads through a linked class folder."""
    if path.is_relative_to(folder) and ".." not in (inner := path.relative_to(folder)).parts:
        return files.real(folder) / inner
    return files.real(path)


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Every file but a run's, through links too. Unlike the readers, it refuses nothing."""
    from convlens.runs.folder import run_files

    seen.add(files.real(folder))
    with suppress(PermissionError):
        for path in set(folder.iterdir()) - set(run_files(folder)):
            if path.is_file():
                yield path
            elif path.is_dir() and files.real(path) not in seen:
                yield from _below(path, seen)


def _named_in(path: Path, encoding: str | None) -> Iterator[Path]:
    from convlens.data.files import File
    from convlens.data.readers.tables.name_tables import Finder, NameTable
    from convlens.data.readers.tables.table import Table
    from convlens.data.reading import Reading

    finder = Finder(lambda: [f for f in map(File.at, _below(path.parent, set())) if f.is_image])
    with suppress(DataError):  # the readers report it, if the table is needed
        table = Table(File.at(path), Reading(encoding=encoding))
        column = None if table.holds_pixels else NameTable(table, finder).name_column
        for row in table.rows() if column is not None else ():
            found = finder.find(row.cell(column or 0), table.file)
            yield from (file.path for file in found if file.path)
