"""Crops, flips, pads and recolours a batch of images in one pass, through tables."""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Floats, Ints, Longs


class Lookup(NamedTuple):
    """target[n, c, y, x] = values[c, source[n, rows[n, y], columns[n, x], c]]"""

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
