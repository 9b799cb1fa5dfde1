"""From pairs of images that match to groups of near-duplicates."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.data import limits, thumbnails
from convlens.data.duplicates import matching, search
from convlens.data.duplicates.search import Floats, Rows
from convlens.data.fingerprints import fingerprints
from convlens.data.store import Images, Pixels, subset
from convlens.data.thumbnails import Originals
from convlens.graph.ops.products import one_blas_thread

PAIR_BYTES = 2**16  # about what comparing two thumbnails takes
LEAST_SIDE = 16  # smaller images are copies only if they are identical

# How near the descriptors of a pair must be for its pixels to be compared.
RESAVED_DISTANCE = 0.006
EDITED_DISTANCE = 0.3
# The same, as a ratio to the distance of the far neighbour.
DEGRADED_RATIO = 0.06
# Few pairs between these ratios are copies, so only the nearest are compared: this many, or one
# for every five images.
LIKELY_RATIO, UNLIKELY_RATIO = 0.25, 0.6
UNLIKELY_PAIRS = 1000
# A group past both sizes, the second a share of a class, is of look-alikes and not of copies.
LARGE_GROUP, LARGE_SHARE = 8, 1 / 3


def near_duplicates(images: Images) -> NDArray[np.int64]:
    """Finds copies, even if they were saved again, resized, re-exposed or slightly cropped.

    Shape:
        Input: uint8 (N, H, W, C)
        Output: (N,), a group number for each image, from 0 up. Copies have the same one.

    Example:
        >>> photos = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
        >>> darker = photos[:1] // 2
        >>> near_duplicates(np.concatenate([photos, darker])).tolist()
        [0, 1, 2, 0]
    """
    labels = np.zeros(len(images), np.int64)
    return find_copies([Originals(images, fingerprints(images))], labels).groups


class Copies(NamedTuple):
    groups: NDArray[np.int64]
    look_alikes: int  # the images that matched, but were too many to be joined


def find_copies(parts: Sequence[Originals], labels: NDArray[np.int64]) -> Copies:
    """`near_duplicates` for several splits together. The labels only limit a group's size."""
    firsts, distinct = first_of_each(np.concatenate([part.digests for part in parts]))
    images = _Thumbnails([part.thumbnails for part in parts], firsts)
    if len(firsts) < 2 or min(images.size) < LEAST_SIDE:
        return Copies(distinct, 0)
    with one_blas_thread():
        vectors = images.descriptors()
        resaved = _link_resaved(images, vectors)
        # In a tiny image, a crop cannot be told from another drawing of the same thing.
        roots = resaved if images.is_tiny else _link_edited(images, vectors, resaved)
    look_alikes = 0
    for stricter in (resaved, np.arange(len(firsts))):
        is_too_large = _is_in_large_group(roots, labels[firsts])
        look_alikes = max(look_alikes, int(is_too_large.sum()))
        roots = np.where(is_too_large, stricter, roots)
    return Copies(numbered(roots)[distinct], look_alikes)


def first_of_each(values: NDArray[Any]) -> tuple[Rows, Rows]:
    """The rows where a value first appears, and for each row its value's place among those."""
    order = np.argsort(values)
    is_repeat = values[order[1:]] == values[order[:-1]]
    roots = joined(np.arange(len(values)), order[1:][is_repeat], order[:-1][is_repeat])
    return np.flatnonzero(roots == np.arange(len(values))), numbered(roots)


def numbered(roots: Rows) -> Rows:
    """The groups that `joined` gives, numbered from 0 without gaps."""
    return np.cumsum(roots == np.arange(len(roots)))[roots] - 1


def joined(roots: Rows, first: Rows, second: Rows) -> Rows:
    """Union-find on arrays. `roots` gives each row the lowest row of its group."""
    roots = roots.copy()
    while (is_apart := roots[first] != roots[second]).any():
        first, second = first[is_apart], second[is_apart]
        low, high = np.sort([roots[first], roots[second]], axis=0)
        np.minimum.at(roots, high, low)
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots


class _Thumbnails:
    """Chosen rows of several arrays, as if they were one array of thumbnails."""

    def __init__(self, parts: list[Images], rows: Rows) -> None:
        self.parts, self.rows = parts, rows
        self.starts = np.cumsum([0, *map(len, parts)])
        shape = parts[0].shape
        self.is_tiny = thumbnails.is_tiny(shape) and all(it.shape[1:] == shape[1:] for it in parts)
        self.size = shape[1:3] if self.is_tiny else (thumbnails.SIDE, thumbnails.SIDE)

    def __getitem__(self, index: Rows) -> Pixels:
        rows = self.rows[index]
        owners = np.searchsorted(self.starts, rows, "right") - 1
        found = [
            block
            for number, part in enumerate(self.parts)
            for block in self._blocks(subset(part, rows[owners == number] - self.starts[number]))
        ]
        return np.concatenate(found)[np.argsort(np.argsort(owners, kind="stable"))]

    def descriptors(self) -> Floats:
        blocks = (block for part in self.parts for block in self._blocks(part))
        frequencies = list(map(search.low_frequencies, blocks))
        vectors = search.descriptors(np.concatenate(frequencies), *self.size)
        return vectors if len(vectors) == len(self.rows) else vectors[self.rows]

    def _blocks(self, images: Images) -> Iterator[Pixels]:
        """Small enough to stay in the processor's cache as floats."""
        step = limits.rows_per_block(64 * math.prod(images.shape[1:]))
        for start in range(0, len(images), step):
            pixels = images[start : start + step]
            yield pixels if self.is_tiny else thumbnails.resized(pixels)

    def select(
        self, first: Rows, second: Rows, test: Callable[[Pixels, Pixels], NDArray[np.bool_]]
    ) -> NDArray[np.bool_]:
        """Which of the pairs pass the test."""
        passed = np.zeros(len(first), bool)
        step = limits.rows_per_block(PAIR_BYTES)
        for start in range(0, len(first), step):
            some = slice(start, start + step)
            passed[some] = test(self[first[some]], self[second[some]])
        return passed


def _link_resaved(images: _Thumbnails, vectors: Floats) -> Rows:
    first, second = search.close_pairs(vectors, RESAVED_DISTANCE)
    is_copy = images.select(first, second, matching.is_resaved)
    return joined(np.arange(len(vectors)), first[is_copy], second[is_copy])


def _link_edited(images: _Thumbnails, vectors: Floats, roots: Rows) -> Rows:
    """One image stands for each group so far, or its copies would be its only neighbours."""
    rows = np.unique(roots)
    if len(rows) < 2:
        return roots
    near = search.nearest(vectors[rows])
    ratios = near.distances / np.maximum(near.far_distances, 1e-6)[:, None]
    tests = [
        (matching.is_resaved, near.distances < RESAVED_DISTANCE),
        (matching.is_degraded, ratios < DEGRADED_RATIO),
        (matching.is_edited, _worth_aligning(near.distances, ratios)),
    ]
    # The nearest go first, so that few pairs of a group have to be compared.
    for rank, neighbours in enumerate(rows[near.rows.T]):
        for test, is_near in tests:
            places = np.flatnonzero(is_near[:, rank] & (roots[rows] != roots[neighbours]))
            places = places[images.select(rows[places], neighbours[places], test)]
            if test is not matching.is_resaved:
                far = rows[near.far_rows[places]]
                places = places[~images.select(rows[places], far, matching.shares_detail)]
            roots = joined(roots, rows[places], neighbours[places])
    return roots


def _worth_aligning(distances: Floats, ratios: NDArray[np.floating]) -> NDArray[np.bool_]:
    is_near = distances < EDITED_DISTANCE
    if len(is_near) <= search.FAR_RANK:
        return is_near
    unlikely = np.sort(ratios[is_near & (ratios > LIKELY_RATIO) & (ratios < UNLIKELY_RATIO)])
    limit = unlikely[: max(UNLIKELY_PAIRS, len(ratios) // 5)].max(initial=LIKELY_RATIO)
    result: NDArray[np.bool_] = is_near & (ratios <= limit)
    return result


def _is_in_large_group(roots: Rows, labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether its group would leave too little of a class to divide."""
    counts, sizes = np.bincount(labels), np.bincount(roots)
    shares = np.bincount(roots, 1 / counts[labels])
    is_large: NDArray[np.bool_] = (sizes > LARGE_GROUP) & (shares > LARGE_SHARE)
    is_whole_class = (sizes > 1) & (shares > 1 - 1e-9)
    # One class may well be of one photo, but hardly most of them.
    if len(counts) > 1 and shares[is_whole_class].sum() > len(counts) / 2 - 1e-9:
        is_large |= is_whole_class
    return is_large[roots]
