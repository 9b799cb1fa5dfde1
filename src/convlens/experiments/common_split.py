"""One set of test images for models that read the data at different sizes. Names tie them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convlens.data import Data, Split
from convlens.data.joining import joined
from convlens.errors import DataError


class CommonSplit:
    """The test images are those whose whole group is new to every saved model.

    Args:
        data: The data, as `train` would split it.
        unseen: For each saved model, the images that it did not train on.
        is_fixed: Only the data's own test split may test.
        spares: Some model needs the data's training split, or may have learned from it.
    """

    def __init__(self, data: Data, unseen: Sequence[Split], is_fixed: bool, spares: bool) -> None:
        self.is_fixed = is_fixed
        pool = data.test if is_fixed else joined(data)
        groups = np.arange(len(pool)) if pool.groups is None else pool.groups
        is_new = np.ones(len(pool), bool)
        for split in unseen:
            is_new &= _is_among(pool, set(split.names))
        is_new &= ~np.isin(groups, groups[~is_new])
        self.left_out = int((~is_new).sum())
        # What a run on this data left over is a test split already, and may be another seed's.
        if spares and not is_fixed and is_new.mean() > 0.5:
            is_new &= _is_among(pool, set(data.test.names))
        if not is_new.any():
            raise DataError(
                f"No test image of {data.source} is new to all of these models.\n"
                "  Name other images, or train the runs with one --seed."
            )
        self.names = {pool.names[row] for row in np.flatnonzero(is_new).tolist()}
        self.groups = groups[self._rows_in(pool)]

    def test_of(self, split: Split) -> Split:
        """The test images among these, always in one order."""
        return replace(split.take(self._rows_in(split)), groups=self.groups)

    def arranged(self, data: Data) -> Data:
        if self.is_fixed:
            return replace(data, test=self.test_of(data.test), leaked=None)
        pool = joined(data)
        return replace(data, train=pool.take(~_is_among(pool, self.names)), test=self.test_of(pool))

    def _rows_in(self, split: Split) -> NDArray[np.intp]:
        rows = np.flatnonzero(_is_among(split, self.names)).tolist()
        return np.array(sorted(rows, key=lambda row: split.names[row]), np.intp)


def _is_among(split: Split, names: set[str]) -> NDArray[np.bool_]:
    return np.array([name in names for name in split.names], bool)
