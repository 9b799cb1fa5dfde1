"""The one pass that carries out a batch's transforms."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.graph.operation import Array
from convlens.kernels.kernel import Kernel, address
from convlens.kernels.language import Fixed, Floats, Ints, Longs

# The kernel cache watches only its own package, so this goes into the compiled file's name.
SOURCE_CHECKSUM = zlib.crc32(Path(__file__).read_bytes())


class Lookup(NamedTuple):
    """target[n, c, y, x] = values[c, source[n, rows[n, y], columns[n, x], c]]"""

    source_checksum: Fixed
    source: Ints
    source_height: int
    source_width: int
    channels: int
    rows: Longs
    row_stride: int  # from one image's rows to the next's: 0 where they share them
    columns: Longs
    column_stride: int
    values: Floats
    value_count: int
    target: Floats
    height: int
    width: int


@Kernel
def look_up_pixels(k: Lookup, start: int, stop: int) -> None:
    """The items are images."""
    for image in range(start, stop):
        rows, columns = k.rows + image * k.row_stride, k.columns + image * k.column_stride
        lowest_column = 0
        for x in range(k.width):
            lowest_column = min(lowest_column, columns[x])
        for channel in range(k.channels):
            values = k.values + channel * k.value_count
            for y in range(k.height):
                row = rows[y]
                first = (image * k.source_height + row) * k.source_width
                source = k.source + (first * k.channels + channel)
                target = k.target + ((image * k.channels + channel) * k.height + y) * k.width
                if row >= 0 and lowest_column >= 0:
                    for x in range(k.width):
                        target[x] = values[source[columns[x] * k.channels]]
                    continue
                for x in range(k.width):
                    padding = min(row, columns[x])
                    if padding < 0:
                        target[x] = values[k.value_count + padding]
                    else:
                        target[x] = values[source[columns[x] * k.channels]]


def look_up(pixels: Array, rows: Array, columns: Array, values: Array) -> Array:
    """float32 (n, C, height, width) from uint8 (n, H, W, C). `Batch` describes the tables."""
    count, source_height, source_width, channels = pixels.shape
    height, width = rows.shape[1], columns.shape[1]
    source = pixels.astype(np.int32, order="C")  # kernels have no pointer to bytes
    rows, columns = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(columns, np.int64)
    values = np.ascontiguousarray(values, np.float32)
    target = np.empty((count, channels, height, width), np.float32)
    words = look_up_pixels.packing.pack(
        *(address(source), source_height, source_width, channels),
        *(address(rows), height if len(rows) > 1 else 0),
        *(address(columns), width if len(columns) > 1 else 0),
        *(address(values), values.shape[1]),
        *(address(target), height, width),
    )
    look_up_pixels.native(source_checksum=SOURCE_CHECKSUM)(words, 0, count)
    return target
