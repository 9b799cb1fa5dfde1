"""Unlabelled images as batches that fit a model, each with its notices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from convlens.data import limits
from convlens.data.preprocessing import Preprocessing
from convlens.data.readers.unlabelled import each_image
from convlens.data.store import Pixels
from convlens.errors import ArgumentError, DataError


class Batch(NamedTuple):
    names: list[str]
    images: Pixels  # (n, H, W, C), ready for the Preprocessing
    notices: list[str]  # those that are new since the batch before


def read_batches(
    inputs: Any,
    preprocessing: Preprocessing,
    *,
    batch_size: int = 256,
    encoding: str | None = None,
    skip_bad: bool = False,
    label_column: str | int | None = None,
    pixel_order: str | None = None,
) -> Iterator[Batch]:
    """Image files, folders, zips, tables of pixels, Pillow images and arrays: one, or a list.

    No batch is empty, and only a few are in memory at a time. Images that cannot be read are
    all named in one error, in place of the last batch, unless `skip_bad` is set.
    """
    if batch_size < 1:
        raise ArgumentError(f"A batch holds at least one image, not {batch_size}.")
    channels, height, width = preprocessing.shape
    reading = preprocessing.reading(
        encoding=encoding, skip_bad=skip_bad, label_column=label_column, pixel_order=pixel_order
    )
    batch_size = min(batch_size, 8 * limits.rows_per_block(channels * height * width))
    names: list[str] = []
    pixels: list[Pixels] = []
    remarks: list[tuple[str, str]] = []
    told = 0

    def finish_batch() -> Batch:
        nonlocal told
        reading.report(remarks)
        batch = Batch(names.copy(), np.stack(pixels), reading.notices[told:])
        told = len(reading.notices)
        for emptied in (names, pixels, remarks):
            emptied.clear()
        return batch

    for name, fitted in each_image(inputs, (height, width), reading):
        if len(names) == batch_size:
            yield finish_batch()
        names.append(name)
        pixels.append(fitted.pixels)
        if fitted.remark:
            remarks.append((name, fitted.remark))
    if not names:
        reading.skip_bad = False
    reading.check_unreadable()
    if not names:
        raise DataError("No images were given.")
    yield finish_batch()
