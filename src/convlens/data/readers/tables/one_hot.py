"""Labels that are stored as a column for each class, with a single 1 in each row."""

from convlens.data.labels import tidy

MARKS = {"1": True, "true": True, "0": False, "false": False, "": False}


def is_mark(cell: str) -> bool | None:
    """None if the cell is neither a yes nor a no."""
    return MARKS.get(tidy(cell).lower())


def marks_in(cells: list[str]) -> list[bool] | None:
    """None unless nearly every cell is a yes or a no. A stray value such as #N/A marks nothing."""
    marks = list(map(is_mark, cells))
    return None if marks.count(None) > len(marks) / 5 else [bool(mark) for mark in marks]


def marked_classes(columns: dict[str, list[str]], least_share: float) -> list[list[str]] | None:
    """The headings that each row marks, if `least_share` of the rows mark exactly one.

    Columns that hold other things than yes and no are passed over.
    """
    marks = {name: its for name, cells in columns.items() if name and (its := marks_in(cells))}
    rows = [
        [name for name, mark in zip(marks, row, strict=True) if mark]
        for row in zip(*marks.values(), strict=True)
    ]
    singles = [row[0] for row in rows if len(row) == 1]
    return rows if len(marks) > 1 and len(singles) >= least_share * len(rows) else None
