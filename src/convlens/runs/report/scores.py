"""The test results, laid out for the page."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.figures.inline import png_address
from convlens.figures.scales import hex_colour, ink_on, signed_colours
from convlens.runs.confusion import SparseConfusion
from convlens.runs.evaluation import Evaluation

MAX_IN_A_TABLE = 20  # with more classes, the matrix is a picture
MAX_IN_A_PICTURE = 500  # with more, neighbouring classes share a pixel
MAX_CONFUSIONS = 10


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
    predicted: str
    images: int
    share: float  # of the true class's images


class Scores:
    """Classes that no test image has, and that the model never predicts, are left out."""

    def __init__(self, result: Evaluation) -> None:
        true, predicted, cells = result.sparse_confusion
        used = np.union1d(true, predicted)
        rows, columns = np.searchsorted(used, true), np.searchsorted(used, predicted)
        self.sparse = SparseConfusion(rows, columns, cells)
        self.block = block = math.ceil(len(used) / MAX_IN_A_PICTURE)
        blocks = SparseConfusion(rows // block, columns // block, cells)
        self.counts = blocks.matrix(math.ceil(len(used) / block))
        self.left_out = len(result.classes) - len(used)
        self.is_large = len(used) > MAX_IN_A_TABLE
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
        """One pixel for each cell, or for each square of `block` × `block` cells."""
        return png_address(self._colours())

    def ticks(self) -> list[int]:
        count = len(self.classes)
        step = next((step for step in (5, 10, 20, 50, 100) if count <= 10 * step), count // 5)
        return [1, *range(step, count + 1, step)]

    def confusions(self) -> list[Confusion]:
        """The commonest kinds of mistake."""
        mistakes = self.sparse.cells()[self.sparse.true != self.sparse.predicted]
        commonest = np.argsort(-mistakes[:, 2], kind="stable")[:MAX_CONFUSIONS]
        confusions = []
        for row, column, images in mistakes[commonest].tolist():
            own = self.classes[row]
            other = self.classes[column].name
            confusions.append(Confusion(own.name, other, images, images / own.images))
        return confusions

    def _colours(self) -> NDArray[np.uint8]:
        """Blue for right and orange for wrong. The root lets a small share be seen."""
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        strength = np.sqrt(shares)
        np.fill_diagonal(strength, -shares.diagonal())
        return signed_colours(strength, limit=1)
