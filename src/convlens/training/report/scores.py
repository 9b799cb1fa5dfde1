"""The test results, laid out for the page."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.figures.inline import png_address
from convlens.figures.scales import hex_colour, ink_on, signed_colours
from convlens.training.evaluation import Evaluation

MOST_IN_A_TABLE = 20  # with more classes, the matrix is a picture
MOST_CONFUSIONS = 10


class ClassRow(NamedTuple):
    number: int  # its row and column in the matrix
    name: str
    precision: float | None
    recall: float | None
    images: int


class Cell(NamedTuple):
    images: int
    fill: str
    ink: str


class Confusion(NamedTuple):
    true: str
    said: str
    images: int
    share: float  # of the true class's images


class Scores:
    """Classes that no test image has, and that the model never said, are left out."""

    def __init__(self, result: Evaluation) -> None:
        used = np.flatnonzero(result.confusion.sum(axis=0) + result.confusion.sum(axis=1))
        self.counts = result.confusion[np.ix_(used, used)]
        self.left_out = len(result.classes) - len(used)
        self.is_large = len(used) > MOST_IN_A_TABLE
        precision, recall, images = result.precision, result.recall, result.counts
        names = [result.classes[index] for index in used]
        self.classes = [
            ClassRow(number, name, precision[name], recall[name], images[name])
            for number, name in enumerate(names, 1)
        ]

    def worst_first(self) -> list[ClassRow]:
        return sorted(self.classes, key=lambda row: 2 if row.recall is None else row.recall)

    def cells(self) -> list[list[Cell]]:
        return [
            [
                Cell(count, hex_colour(colour), ink_on(colour))
                for count, colour in zip(counts, colours, strict=True)
            ]
            for counts, colours in zip(self.counts.tolist(), self._colours(), strict=True)
        ]

    def picture(self) -> str:
        """One pixel for each cell."""
        return png_address(self._colours())

    def ticks(self) -> list[int]:
        count = len(self.classes)
        step = next((step for step in (5, 10, 20, 50, 100) if count <= 10 * step), count // 5)
        return [1, *range(step, count + 1, step)]

    def confusions(self) -> list[Confusion]:
        """The commonest kinds of mistake."""
        true, said = np.nonzero(self.counts)
        true, said = true[true != said], said[true != said]
        commonest = np.argsort(-self.counts[true, said], kind="stable")[:MOST_CONFUSIONS]
        confusions = []
        for row, column in zip(true[commonest], said[commonest], strict=True):
            images, own = int(self.counts[row, column]), self.classes[row]
            other = self.classes[column].name
            confusions.append(Confusion(own.name, other, images, images / own.images))
        return confusions

    def _colours(self) -> NDArray[np.uint8]:
        """Blue for right and orange for wrong. The root lets a small share be seen."""
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        strength = np.sqrt(shares)
        np.fill_diagonal(strength, -shares.diagonal())
        return signed_colours(strength, limit=1)
