"""Which cells feed a cell. The page only looks these tables up."""

import math

from convlens.explain.receptive_fields.fields import Extent, Field
from convlens.explorer.packing import Json
from convlens.graph.operation import Operation, Shape
from convlens.graph.ops import convolution, layout, normalization, pooling
from convlens.graph.ops.activation import Activation
from convlens.graph.shape_inference import is_cell_by_cell
from convlens.graph.windows import Window


def taps(window: Window, cell: int) -> range:
    """The cells under a window along one axis. Those outside the input are padding."""
    first = cell * window.stride - window.before
    return range(first, first + window.reach, window.dilation)


def pool_taps(pool: Operation, x: Shape, axis: int, cell: int) -> range:
    """As `taps`, for a pool or an upsampling. Axis 0 runs down, and 1 across."""
    if isinstance(pool, pooling.Pool):
        return taps(pool.windows()[axis], cell)
    assert isinstance(pool, pooling.Resize)
    size, count = x[2 + axis], pool.size[axis]
    if isinstance(pool, pooling.Upsample):
        first, last = Field(size).upsampled(pool, axis).span(cell) or (0, 0)
        return range(first, last + 1)
    return range(cell * size // count, math.ceil((cell + 1) * size / count))


def wires(operation: Operation, position: int, shapes: list[Shape], output: Shape) -> Json | None:
    """How one operand feeds the output, or None if any of its cells may feed any.

    Output channel c reads `span` channels from `c // every * span + offset`. Row y reads the
    rows in `rows[y]`, and likewise the columns. Without those two, a cell reads its own place.
    """
    x = shapes[position]
    same_channel = {"every": 1, "span": 1, "offset": 0}
    keeps_places = Activation | normalization.BatchNorm | normalization.Dropout
    if is_cell_by_cell(operation) or isinstance(operation, keeps_places):
        return same_channel if x[:2] == output[:2] else None
    if isinstance(operation, layout.Concatenate) and operation.axis == 1:
        return same_channel | {"offset": -sum(shape[1] for shape in shapes[:position])}
    if position or len(x) != 4 or len(output) != 4:
        return None
    channels = same_channel
    match operation:
        case convolution.Conv() | convolution.ConvTranspose():
            groups = operation.groups
            channels = {"every": output[1] // groups, "span": x[1] // groups, "offset": 0}
            reads = [
                [_conv_reads(operation, window, x[axis], cell) for cell in range(output[axis])]
                for axis, window in enumerate(operation.windows(shapes[1]), 2)
            ]
        case pooling.Pool() | pooling.Resize():
            reads = [
                [list(pool_taps(operation, x, axis, cell)) for cell in range(output[2 + axis])]
                for axis in (0, 1)
            ]
        case _:
            return None
    rows, columns = (
        [[cell for cell in cells if 0 <= cell < size] for cells in table]
        for table, size in zip(reads, x[2:], strict=True)
    )
    return channels | {"rows": rows, "columns": columns}


def _conv_reads(operation: Operation, window: Window, size: int, cell: int) -> list[int]:
    if isinstance(operation, convolution.Conv):
        return list(taps(window, cell))
    return [source for source in range(size) if cell in taps(window, source)]


def field_table(extents: tuple[Extent, ...] | None, size: Shape, image: Shape) -> Json | None:
    """For each row and each column of a map, the first and the last pixel that it can see."""
    if extents is None or len(extents) != 2:
        return None
    tables = []
    for extent, count, pixels in zip(extents, size, image, strict=True):
        starts = [
            round(extent.offset + cell * extent.stride - (extent.size - 1) / 2)
            for cell in range(count)
        ]
        tables.append([[max(start, 0), min(start + extent.size, pixels) - 1] for start in starts])
    return {"rows": tables[0], "columns": tables[1], "size": [extent.size for extent in extents]}
