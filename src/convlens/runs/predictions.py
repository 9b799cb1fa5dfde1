"""Predictions as text and as a spreadsheet."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from convlens import files
from convlens.runs.text import table

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def as_table(predictions: Sequence[Prediction]) -> str:
    rows = [[path, label, f"{probability:.1%}"] for path, label, probability in predictions]
    return table([["Image", "Label", "Probability"], *rows], text_columns=2)


def write_csv(predictions: Sequence[Prediction], path: str | os.PathLike[str]) -> None:
    """A table that Excel opens with every name intact, and in which none acts as a formula."""
    text = io.StringIO()
    text.write(",".join(Prediction._fields) + "\r\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for name, label, probability in predictions:
        writer.writerow([_escaped(name), _escaped(label), round(probability, 6)])
    # Without the byte-order mark, Excel reads the text in the system's old code page.
    files.write(Path(path), text.getvalue().encode("utf-8-sig", "backslashreplace"))


def _escaped(cell: str) -> str:
    """An apostrophe tells a spreadsheet that what follows is text."""
    return "'" + cell if cell.lstrip().startswith(FORMULA_STARTS) else cell
