"""What a model says of each image, as text and as a spreadsheet."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from convlens.errors import ArgumentError
from convlens.training.text import table

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def as_table(predictions: Sequence[Prediction]) -> str:
    rows = [[path, label, f"{probability:.1%}"] for path, label, probability in predictions]
    return table([["Image", "Label", "Probability"], *rows], text_columns=2)


def require_replaceable(path: Path) -> None:
    """Refuses to put predictions over anything but earlier predictions, such as the input."""
    if path.is_file() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            heading = stream.readline(100).strip()
        if heading.replace('"', "") != ",".join(Prediction._fields):
            raise ArgumentError(
                f"{path} exists, and is not a table of predictions.\n"
                "  Choose another name, or delete it."
            )


def write_csv(predictions: Sequence[Prediction], path: str | os.PathLike[str]) -> None:
    """A table that Excel opens with every name intact, and in which none acts as a formula."""
    path = Path(path)
    require_replaceable(path)
    text = io.StringIO()
    text.write(",".join(Prediction._fields) + "\r\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for name, label, probability in predictions:
        writer.writerow([_inert(name), _inert(label), round(probability, 6)])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Without the byte-order mark, Excel reads the text in the system's old code page.
        path.write_bytes(text.getvalue().encode("utf-8-sig", "backslashreplace"))
    except OSError as error:
        raise ArgumentError(f"{path} cannot be written: {error.strerror}.") from error


def _inert(cell: str) -> str:
    """An apostrophe tells a spreadsheet that what follows is text."""
    return "'" + cell if cell.lstrip().startswith(FORMULA_STARTS) else cell
