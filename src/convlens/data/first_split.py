"""The test split as version 1 drew it, for the runs and checkpoints that began on it.

It must never change: a checkpoint stores a checksum of its training images.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.data.duplicates.linking import joined
from convlens.data.reading import RawSplit, Reading, Survey, some_of
from convlens.data.splits import Split

TEST_SHARE = 0.2


def stratified_split(
    subset: RawSplit, seed: int, reading: Reading, survey: Survey | None = None
) -> tuple[Split, Split, dict[str, Any]]:
    """A fifth of each class goes to the test split. Copies and groups stay on one side."""
    split = subset.split
    fingerprints = split.fingerprints
    if survey:  # deep images' pixels depend on the range, which depends on the split
        pairs = zip(split.names, fingerprints.tolist(), strict=True)
        stored = [survey[name].fingerprint if name in survey else plain for name, plain in pairs]
        fingerprints = np.array(stored, np.uint64)
    units, first_rows, sizes = _units(fingerprints, subset.groups)
    unit_labels = split.labels[first_rows]
    in_test = np.zeros(len(sizes), bool)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    by_class = shuffled[np.argsort(unit_labels[shuffled], kind="stable")]
    for own in np.split(by_class, np.cumsum(np.bincount(unit_labels))[:-1]):
        in_test[own[_draw(sizes[own].tolist())]] = True
    train, test = split.take(~in_test[units]), split.take(in_test[units])

    if untested := [subset.classes[label] for label in np.setdiff1d(split.labels, test.labels)]:
        reading.notice(f"There are too few different images to test {some_of(untested)}.")
    groups = len(set(subset.groups or ()) - {None})
    copies = len(split) - len(np.unique(fingerprints))
    description = f"{TEST_SHARE:.0%} of each class was drawn for testing, with seed {seed}."
    if copies:
        description += " Identical images stay on one side."
    if groups:
        description += " The images of one subfolder stay on one side."
    record = {"method": "stratified", "seed": seed, "test_share": TEST_SHARE}
    return train, test, {**record, "copies": copies, "groups": groups, "description": description}


def _units(
    fingerprints: NDArray[np.uint64], groups: list[str | None] | None
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Sets of images that must stay together: each image's unit, each unit's first row and size.

    Units are numbered by their pixels, so the order of the files does not change the split.
    """
    _, copies = np.unique(fingerprints, return_inverse=True)
    # A copy that lies in two groups joins them.
    first_of_group: dict[str, int] = {}
    pairs = [
        (copy, first_of_group.setdefault(group, copy))
        for copy, group in zip(copies.tolist(), groups or (), strict=False)
        if group is not None
    ]
    roots = joined(np.arange(len(fingerprints)), *np.array(pairs, np.intp).reshape(-1, 2).T)
    _, first_rows, units, sizes = np.unique(
        roots[copies], return_index=True, return_inverse=True, return_counts=True
    )
    return units, first_rows, sizes


def _draw(sizes: list[int]) -> list[int]:
    """Which of one class's shuffled units to test on: at least one, and never all."""
    if len(sizes) < 2:
        return []
    missing = TEST_SHARE * sum(sizes)
    drawn = []
    for place, size in enumerate(sizes):
        if size < 2 * missing:
            drawn.append(place)
            missing -= size
    return drawn or [sizes.index(min(sizes))]
