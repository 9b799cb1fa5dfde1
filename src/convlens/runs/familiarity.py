"""Tells whether an image is unlike the training images, by its distance to the nearest ones."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.runs.features import Floats

NEIGHBOUR = 3  # not the nearest: one stray training image should not make its kind familiar
FALSE_ALARMS = 0.04  # the share of held-out images that lie past the threshold
MAX_FEATURES = 2048
UNFAMILIAR = "This image is unlike the training images, so its label may mean nothing."


@dataclass(frozen=True, eq=False)
class Reference:
    """Some training images' features, and the distance from them that is unfamiliar."""

    features: NDArray[np.int8]  # (N, D); each row has its own scale, which a cosine ignores
    threshold: float = math.inf

    @classmethod
    def of(cls, features: Floats) -> "Reference":
        rows = _narrowed(features)
        largest = np.abs(rows).max(axis=1, keepdims=True)
        return cls(np.rint(127 * rows / np.maximum(largest, 1e-30)).astype(np.int8))

    def with_threshold(self, distances: Floats, groups: int) -> "Reference":
        """`distances` are those of held-out images. Few groups move the threshold outwards."""
        share = min((1 - FALSE_ALARMS) * (groups + 1) / groups, 1)
        return replace(self, threshold=float(np.quantile(distances, share, method="higher")))

    @cached_property
    def _directions(self) -> Floats:
        return _unit_rows(self.features.astype(np.float32))

    def distances(self, features: Floats, left_out: NDArray[np.bool_] | None = None) -> Floats:
        """The cosine distance to the third-nearest. `left_out` marks pairs that do not count."""
        cosines = _unit_rows(_narrowed(features)) @ self._directions.T
        if left_out is not None:
            cosines[left_out] = -1
        for _ in range(NEIGHBOUR - 1):
            cosines[np.arange(len(cosines)), cosines.argmax(axis=1)] = -1
        return np.asarray(1 - cosines.max(axis=1))

    def is_unfamiliar(self, features: Floats) -> NDArray[np.bool_]:
        return self.distances(features) > self.threshold


def _narrowed(features: Floats) -> Floats:
    """Very many features are summed into fewer, with random signs, which keeps their cosines."""
    count, width = features.shape
    if width <= MAX_FEATURES:
        return features
    # NumPy promises never to change this generator's stream, on which saved runs depend.
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), width)
    padded = np.pad(features * signs, ((0, 0), (0, -width % MAX_FEATURES)))
    return np.asarray(padded.reshape(count, -1, MAX_FEATURES).sum(axis=1))


def _unit_rows(rows: NDArray[Any]) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))
