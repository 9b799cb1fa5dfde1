"""The one pass that carries out a batch's transforms."""

import numpy as np

from convlens.graph.operation import Array
from convlens.kernels.image.lookup import look_up_pixels
from convlens.kernels.kernel import address


def look_up(pixels: Array, rows: Array, columns: Array, values: Array) -> Array:
    """float32 (n, C, height, width) from uint8 (n, H, W, C). `LazyBatch` describes the tables."""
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
    look_up_pixels.native()(words, 0, count)
    return target
