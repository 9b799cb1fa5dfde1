"""Tables that give no labels, but say which patient or the like each image is of."""

from contextlib import suppress
from dataclasses import replace

from convlens.data import group_columns
from convlens.data.files import File
from convlens.data.imaging.decoding import Listed
from convlens.data.readers.tables.name_tables import Finder, NameTable
from convlens.data.readers.tables.table import Table
from convlens.data.reading import Reading
from convlens.errors import DataError


def with_metadata(
    found: Listed, sheets: list[File], images: list[File], reading: Reading
) -> tuple[Listed, list[File]]:
    """The examples with the cells that may group them, and the tables that had some."""
    finder = Finder(lambda: images)
    quiet = replace(reading, ignored=[], notices=[])
    cells: dict[str, dict[str, str]] = {}
    used = []
    for file in sheets:
        with suppress(DataError):  # any table may lie beside the images
            table = Table(file, quiet)
            if any(group_columns.candidates(it.cells, table.width, quiet) for it in table.head[:5]):
                own = NameTable(table, finder).group_cells()
                cells |= {name: cells.get(name, {}) | row for name, row in own.items()}
                used += [file] if own else []
    if not used:
        return found, []
    return [
        (role, name, [it._replace(cells=cells.get(it.file.name, {}) | it.cells) for it in examples])
        for role, name, examples in found
    ], used
