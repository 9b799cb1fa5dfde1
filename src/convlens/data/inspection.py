"""Showing how a data set was read."""

from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.data.splits import Data, Split
from convlens.data.store import in_blocks
from convlens.figures.sheets import Strip, draw_strips

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CLASSES = 120


def describe(data: Data) -> dict[str, Any]:
    """Summarises a data set as plain JSON: its size, shape, classes, split and notices.

    `images` and `counts` cover every split. `value_range` is of the 8-bit pixels. `leaked_names`
    are the test images that have a copy or a group-mate among the training images.

    Args:
        data: What `load` returned.

    Example:
        >>> images = np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)
        >>> data = convlens.data.load((images, ["cat", "dog"] * 10))
        >>> facts = convlens.data.describe(data)
        >>> facts["counts"], facts["test_counts"]
        ({'cat': 10, 'dog': 10}, {'cat': 2, 'dog': 2})
    """
    splits = data.train, data.validation or data.train.emptied(), data.test
    train, validation, test = (_counts(split, data) for split in splits)
    leaked = [] if data.leaked is None else np.flatnonzero(data.leaked).tolist()
    blocks = (block for split in splits for block in in_blocks(split.images))
    lows, highs = zip(*((int(block.min()), int(block.max())) for block in blocks), strict=True)
    return {
        "source": data.source,
        "images": sum(map(len, splits)),
        "train_images": len(data.train),
        "validation_images": len(data.validation or ()),
        "test_images": len(data.test),
        "shape": list(data.shape),
        "classes": data.classes,
        "counts": {name: train[name] + validation[name] + test[name] for name in data.classes},
        "train_counts": train,
        "validation_counts": validation,
        "test_counts": test,
        "test_names": list(data.test.names),
        "leaked_names": [data.test.names[row] for row in leaked],
        "value_range": [min(lows), max(highs)],
        "split": data.split,
        "ignored": [item._asdict() for item in data.ignored],
        "notices": data.notices,
    }


def _counts(split: Split, data: Data) -> dict[str, int]:
    counts = np.bincount(split.labels, minlength=len(data.classes))
    return dict(zip(data.classes, counts.tolist(), strict=True))


def contact_sheet(data: Data) -> "Figure":
    """Draws a few images of each class, as the model gets them, beside its name and count.

    Args:
        data: What `load` returned.

    Returns:
        A Matplotlib figure.

    Example:
        >>> data = convlens.data.load("sample")
        >>> convlens.data.contact_sheet(data).savefig("classes.png")
    """
    shown = data.classes[:MOST_CLASSES]
    each = 10 if len(shown) <= 12 else 5 if len(shown) <= 48 else 3
    strips = []
    for label, name in enumerate(shown):
        train, test = (np.flatnonzero(split.labels == label) for split in (data.train, data.test))
        split, rows = (data.train, train) if len(train) else (data.test, test)
        spread = np.linspace(0, len(rows) - 1, min(each, len(rows))).astype(int)
        caption = f"{len(train):,} + {len(test):,} test"
        strips.append(Strip(name, caption, split.images[rows[spread]]))
    channels, height, width = data.shape
    title = (
        f"{len(data.train) + len(data.test):,} images in {len(data.classes):,} classes, "
        f"{height}×{width} {'grey' if channels == 1 else 'colour'}"
    )
    if len(shown) < len(data.classes):
        title += f" (the first {len(shown)} classes are shown)"
    return draw_strips(strips, title)
