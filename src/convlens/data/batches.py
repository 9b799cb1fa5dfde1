"""Whatever people bring to `predict`, as batches that fit a model."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from convlens.data import limits
from convlens.data.blocks import Block, conform
from convlens.data.files import TABLE_SUFFIXES, File, existing_path, files_in, is_container
from convlens.data.formats import cifar, idx
from convlens.data.formats.arrays import Array, image_blocks
from convlens.data.formats.npz import open_npy, open_npz
from convlens.data.imaging import fitting, images
from convlens.data.imaging.decoding import decode_each
from convlens.data.parts import Ignored
from convlens.data.preprocessing import Preprocessing
from convlens.data.reading import Reading
from convlens.data.sources import ADVICE, is_table, nothing_to_read
from convlens.data.store import DiskImages, Pixels, in_blocks
from convlens.data.tables.pixel_tables import PixelTable
from convlens.data.tables.table import Table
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
    reading = Reading(
        size=(height, width),
        channels=channels,
        encoding=encoding,
        skip_bad=skip_bad,
        label_column=None if label_column is None else str(label_column),
        pixel_order=pixel_order,
        strokes=preprocessing.strokes,
        crop=preprocessing.crop,
    )
    batch_size = min(batch_size, 8 * limits.rows_per_block(channels * height * width))
    names: list[str] = []
    pixels: list[Pixels] = []
    remarks: list[tuple[str, str]] = []
    told = 0

    def finish_batch() -> Batch:
        nonlocal told
        fitting.report(remarks, reading)
        batch = Batch(names.copy(), np.stack(pixels), reading.notices[told:])
        told = len(reading.notices)
        for emptied in (names, pixels, remarks):
            emptied.clear()
        return batch

    for name, fitted in _each_image(inputs, (height, width), reading):
        if len(names) == batch_size:
            yield finish_batch()
        names.append(name)
        pixels.append(fitted.pixels)
        if fitted.remark:
            remarks.append((name, fitted.remark))
    if not names:
        reading.skip_bad = False
    reading.settle_bad()
    if not names:
        raise DataError("No images were given.")
    yield finish_batch()


Named = Iterator[tuple[str, fitting.Fitted]]


def _each_image(inputs: Any, size: tuple[int, int], reading: Reading) -> Named:
    is_many = isinstance(inputs, list | tuple | Iterator)
    numbered = enumerate(inputs if is_many else [inputs])
    for are_paths, items in groupby(numbered, lambda item: isinstance(item[1], str | os.PathLike)):
        if are_paths:
            yield from _from_paths([existing_path(path) for _, path in items], size, reading)
            continue
        for place, item in items:
            name = f"image {place}" if is_many else "image"
            if isinstance(item, Image.Image):
                yield _from_pillow(item, name, size, reading)
            else:
                yield from _from_array(item, name, reading)


def _from_pillow(
    image: Image.Image, name: str, size: tuple[int, int], reading: Reading
) -> tuple[str, fitting.Fitted]:
    name = str(getattr(image, "filename", "") or name)
    try:
        decoded = images.decode(image)
    except (OSError, ValueError) as error:
        raise DataError(f"{name} cannot be read: {error}.") from error
    return name, fitting.fit(decoded, size, reading)


def _from_array(values: Any, name: str, reading: Reading) -> Named:
    if isinstance(values, DiskImages):
        array = Array(name, values.shape, values.dtype, lambda: in_blocks(values))
    else:
        array = Array.of(values, name)
    if _is_one_image(array.shape, reading):
        array = Array.of(array.whole()[None], name)
        blocks = (Block([name], block.pixels) for block in image_blocks(array, reading))
        return _from_blocks(blocks, name, reading)
    return _from_blocks(image_blocks(array, reading), name, reading)


def _is_one_image(shape: tuple[int, ...], reading: Reading) -> bool:
    """(3, 28, 28) is three images for a grey model of that size, and one for a colour model."""
    assert reading.size is not None
    height, width = reading.size
    if len(shape) == 2:
        return shape[1] not in (height * width, 3 * height * width)
    if len(shape) == 3:
        if shape[1:] == reading.size:
            return shape[0] == reading.channels == 3
        return shape[2] in (1, 3, 4) or shape[0] == reading.channels
    return len(shape) == 1


def _from_paths(paths: list[Path], size: tuple[int, int], reading: Reading) -> Named:
    def is_one_image(path: Path) -> bool:
        return not is_container(path) and not _holds_many(File.at(path))

    for are_images, some in groupby(paths, is_one_image):
        if are_images:
            yield from _from_image_files([File.at(path) for path in some], size, reading)
            continue
        for path in some:
            if is_container(path):
                yield from _from_container(path, size, reading)
            else:
                yield from _from_file_of_many(File.at(path), reading)


def _from_container(path: Path, size: tuple[int, int], reading: Reading) -> Named:
    with files_in(path, reading) as files:
        pictures = [file for file in files if file.is_image]
        used = pictures or [file for file in files if _is_data_file(file)]
        if not used:
            raise nothing_to_read(files, path)
        names = {file.name for file in used}
        reading.ignore([file.name for file in files if file.name not in names], "not an image")
        if pictures:
            yield from _from_image_files(pictures, size, reading)
            return
        for file in used:
            yield from _from_file_of_many(file, reading)


def _is_data_file(file: File) -> bool:
    if key := idx.key_of(file):
        return key.kind == "images"
    return file.suffix in {*TABLE_SUFFIXES, ".npy", ".npz"} or cifar.is_batch(file)


def _holds_many(file: File) -> bool:
    return _is_data_file(file) or is_table(file) or file.suffix in ADVICE


def _from_image_files(files: list[File], size: tuple[int, int], reading: Reading) -> Named:
    for file, result in zip(files, decode_each(files, size, reading), strict=True):
        if isinstance(result, Ignored):
            reading.bad.append(result)
        else:
            yield file.name, result


def _from_file_of_many(file: File, reading: Reading) -> Named:
    if idx.key_of(file):
        yield from _from_blocks(idx.idx_blocks(file, reading), file.name, reading)
    elif cifar.is_batch(file):
        blocks = (block for block, _ in cifar.read_records(file))
        yield from _from_blocks(blocks, file.name, reading)
    elif file.suffix == ".npy":
        array = open_npy(file)
        if _is_one_image(array.shape, reading):
            yield from _from_array(array.whole(), file.name, reading)
        else:
            yield from _from_blocks(image_blocks(array, reading), file.name, reading)
    elif file.suffix == ".npz":
        with open_npz(file) as arrays:
            stacks = [array for array in arrays.values() if len(array.shape) > 2]
            for array in stacks or [array for array in arrays.values() if len(array.shape) == 2]:
                yield from _from_blocks(image_blocks(array, reading), array.name, reading)
    elif not is_table(file):
        raise nothing_to_read([file], Path(file.name))
    elif (table := Table(file, reading)).holds_pixels:
        yield from _from_blocks(PixelTable(table, needs_label=False).blocks(), file.name, reading)
    else:
        raise DataError(
            f"{file.name} is not a table of pixels.\n  If it lists images, name their folder."
        )


def _from_blocks(blocks: Iterator[Block], name: str, reading: Reading) -> Named:
    for block in conform(blocks, name, reading):
        yield from zip(block.names, map(fitting.Fitted, block.pixels), strict=True)
