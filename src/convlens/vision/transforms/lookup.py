"""The one pass that carries out a batch's transforms."""

import numpy as np

from convlens.graph.operation import Array
from convlens.kernels.image.lookup import Lookup, look_up_pixels
from convlens.kernels.kernel import floats, ints, longs


def look_up(pixels: Array, rows: Array, columns: Array, values: Array) -> Array:
    """float32 (n, C, height, width) from uint8 (n, H, W, C). `LazyBatch` describes the tables."""
    count, source_height, source_width, channels = pixels.shape
    height, width = rows.shape[1], columns.shape[1]
    target = np.empty((count, channels, height, width), np.float32)
    arguments = Lookup(
        source=ints(pixels),  # kernels have no pointer to bytes
        source_height=source_height,
        source_width=source_width,
        channels=channels,
        rows=longs(rows),
        row_stride=height if len(rows) > 1 else 0,
        columns=longs(columns),
        column_stride=width if len(columns) > 1 else 0,
        values=floats(values),
        value_count=values.shape[1],
        target=floats(target),
        height=height,
        width=width,
    )
    look_up_pixels.run(arguments, count)
    return target
