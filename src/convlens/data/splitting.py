"""Dividing images so that every class is on both sides, and no group is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.data.splits import Split


def hold_out(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Sets aside a share of each class, in whole groups. A class of one group gives nothing.

    Returns:
        The rest, and what is held out.

    Example:
        >>> rest, held = hold_out(convlens.data.load("sample").train, 0.1, seed=0)
        >>> round(len(held) / len(rest), 2)
        0.11
    """
    groups = _numbered_groups(split)
    lots = np.random.default_rng(seed).random(groups.max(initial=-1) + 1)
    is_held = draw(groups, split.labels, lots, share)
    return split.take(~is_held), split.take(is_held)


def folds(split: Split, count: int, seed: int) -> NDArray[np.int64]:
    """Each image's fold for cross-validation. Classes are spread evenly, and groups stay whole.

    Example:
        >>> images = np.random.default_rng(0).integers(0, 256, (25, 8, 8), np.uint8)
        >>> train = convlens.data.load((images, ["cat"] * 15 + ["dog"] * 10)).train
        >>> np.bincount(folds(train, 4, seed=0)).tolist()
        [5, 5, 5, 5]
    """
    groups = _numbered_groups(split)
    sizes = np.bincount(groups)
    fold_of = np.zeros(len(sizes), np.int64)
    totals = [0] * count
    # Large groups go first, so that small ones can even out the folds.
    order = np.random.default_rng(seed).random(len(sizes)) - sizes
    for own, own_sizes in _groups_by_class(groups, split.labels, order):
        filled = [0] * count
        for group, size in zip(own.tolist(), own_sizes.tolist(), strict=True):
            _, _, fold = min(zip(filled, totals, range(count), strict=True))
            fold_of[group] = fold
            filled[fold] += size
            totals[fold] += size
    return fold_of[groups]


def draw(
    groups: NDArray[np.int64],
    labels: NDArray[np.int64],
    lots: NDArray[np.float64],
    share: float,
    slack: float = 0,
) -> NDArray[np.bool_]:
    """Which images to set aside: in each class, the groups with the lowest lots.

    Args:
        groups: Each image's group, numbered from 0 without gaps.
        labels: Each image's class.
        lots: A uniform random number from 0 to 1 for each group.
        share: Of each class.
        slack: How far from `share` a class may end up. Within that, a group is drawn if its lot
            is below `share`, whatever other groups there are.
    """
    is_drawn = np.zeros(len(lots), bool)
    for own, sizes in _groups_by_class(groups, labels, lots):
        if len(own) < 2:
            continue
        total = sizes.sum()
        # The margin keeps rounding errors from deciding a tie.
        least, most = (share - slack) * total - 1e-6, (share + slack) * total + 1e-6
        by_lot = sizes[lots[own] < share].sum()
        wanted = float(np.clip(by_lot, least, most))
        is_drawn[own[_fill(sizes.tolist(), wanted, least, most)]] = True
    # A class that is only in mixed groups could be drawn whole, and never learned.
    kept = np.bincount(labels, ~is_drawn[groups])
    for label in np.flatnonzero((np.bincount(labels) > 0) & (kept == 0)):
        is_drawn[groups[(labels == label).argmax()]] = False
    return is_drawn[groups]


def _fill(sizes: list[int], wanted: float, least: float, most: float) -> list[int]:
    """The first groups that come nearest to `wanted` images: at least one, and never all.

    A count from `least` to `most` is better than any other.
    """

    def error(count: int) -> tuple[bool, float]:
        return not least <= count <= most, abs(count - wanted)

    drawn, count = [], 0
    for place, size in enumerate(sizes):
        if count >= wanted:
            break
        if count + size <= wanted or error(count + size) < error(count):
            drawn.append(place)
            count += size
    return drawn[: len(sizes) - 1] or [sizes.index(min(sizes))]


def _numbered_groups(split: Split) -> NDArray[np.int64]:
    if split.groups is None:
        return np.arange(len(split))
    return np.unique(split.groups, return_inverse=True)[1]


def _groups_by_class(
    groups: NDArray[np.int64], labels: NDArray[np.int64], order: NDArray[Any]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Each class's groups, sorted by `order`, and how many images of the class each one holds.

    A mixed group counts for its rarest class.
    """
    rank_of_class = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    ranks = np.full(len(order), len(rank_of_class))
    np.minimum.at(ranks, groups, rank_of_class[labels])
    sizes = np.bincount(groups[rank_of_class[labels] == ranks[groups]])
    in_order = np.argsort(order)
    by_class = in_order[np.argsort(ranks[in_order], kind="stable")]
    for own in np.split(by_class, np.cumsum(np.bincount(ranks))[:-1]):
        yield own, sizes[own]
