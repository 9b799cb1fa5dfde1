"""Predictions as text and as a spreadsheet."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from convlens import files
from convlens.data.reading import counted
from convlens.graph.probabilities import probability_text
from convlens.runs.text import table

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class _Fields(NamedTuple):
    path: str
    label: str
    probability: float


class Prediction(_Fields):
    """Unpacks as `(path, label, probability)`.

    Attributes:
        unfamiliar: The image is unlike the training images, so the label may mean nothing.
        top: The likeliest classes in order, each as `(label, probability)`.
    """

    unfamiliar = False
    top: Sequence[tuple[str, float]] = ()

    def __new__(
        cls,
        path: str,
        label: str,
        probability: float,
        unfamiliar: bool = False,
        top: Sequence[tuple[str, float]] = (),
    ) -> Self:
        self = super().__new__(cls, path, label, probability)
        self.unfamiliar, self.top = unfamiliar, top or [(label, probability)]
        return self

    def to_json(self, with_top: bool = False) -> dict[str, Any]:
        top = [{"label": label, "probability": share} for label, share in self.top]
        return self._asdict() | {"unfamiliar": self.unfamiliar} | ({"top": top} if with_top else {})

    def __repr__(self) -> str:
        return super().__repr__()[:-1] + (", unfamiliar=True)" if self.unfamiliar else ")")


def as_table(predictions: Sequence[Prediction]) -> str:
    rows = [["Image", "Label", "Probability", ""]]
    for prediction in predictions:
        path, flag = prediction.path, "unfamiliar" if prediction.unfamiliar else ""
        for label, probability in prediction.top:
            rows.append([path, label, probability_text(probability), flag])
            path = flag = ""
    return table(rows, text_columns=2)


def unfamiliar_notices(predictions: Sequence[Prediction]) -> list[str]:
    count = sum(prediction.unfamiliar for prediction in predictions)
    notice = (
        f"Unfamiliar: {count:,} of {counted(len(predictions), 'image')}. Such an image is unlike "
        "the training images, so its label and its probability may mean nothing."
    )
    return [notice] if count else []


def write_csv(predictions: Sequence[Prediction], path: str | os.PathLike[str]) -> None:
    """A table that Excel opens with every name intact, and in which none acts as a formula."""
    places = range(2, max((len(each.top) for each in predictions), default=1) + 1)
    others = [f"{field}_{place}" for place in places for field in ("label", "probability")]
    text = io.StringIO()
    text.write(",".join([*Prediction._fields, "unfamiliar", *others]) + "\r\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for each in predictions:
        cells: list[str | float] = []
        for label, probability in each.top:
            cells += _escaped(label), min(round(probability, 6), 0.999999)
        flag = str(each.unfamiliar).lower()
        writer.writerow([_escaped(each.path), *cells[:2], flag, *cells[2:]])
    # Without the byte-order mark, Excel reads the text in the system's old code page.
    files.write(Path(path), text.getvalue().encode("utf-8-sig", "backslashreplace"))


def _escaped(cell: str) -> str:
    """An apostrophe tells a spreadsheet that what follows is text."""
    return "'" + cell if cell.lstrip().startswith(FORMULA_STARTS) else cell
