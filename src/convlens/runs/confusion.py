"""A confusion matrix as its filled cells, which grow with the images and not the classes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


class SparseConfusion(NamedTuple):
    """`images[i]` images of the class `true[i]` were labelled `said[i]`."""

    true: Counts
    said: Counts
    images: Counts

    @classmethod
    def of_labels(cls, true: NDArray[Any], said: NDArray[Any]) -> "SparseConfusion":
        pairs, images = np.unique(np.array([true, said], np.int64), axis=1, return_counts=True)
        return cls(pairs[0], pairs[1], images)

    @classmethod
    def of_matrix(cls, matrix: Counts) -> "SparseConfusion":
        true, said = np.nonzero(matrix)
        return cls(true, said, matrix[true, said])

    def matrix(self, side: int) -> Counts:
        """Cells that share a place are added."""
        matrix = np.zeros((side, side), np.int64)
        np.add.at(matrix, (self.true, self.said), self.images)
        return matrix

    def cells(self) -> Counts:
        """A row of (true, said, images) for each filled cell."""
        return np.column_stack(self)
