"""Which cells feed a cell. The page only looks these tables up."""

from convlens.explain.receptive_fields.fields import Extent
from convlens.explorer.packing import Json
from convlens.graph.dependence import AxisMap
from convlens.graph.operation import Operation, Shape


def wires(operation: Operation, position: int, shapes: list[Shape], output: Shape) -> Json | None:
    """How one operand feeds the output, or None if any of its cells may feed any.

    Output channel c reads `span` channels from `c // every * span + offset`. Row y reads the
    rows in `rows[y]`, and likewise the columns. Without those two, a cell reads its own place.
    """
    maps = operation.dependence(position, shapes, output)
    if maps is None or len(maps) != len(output) or all(axis.is_whole for axis in maps[1:]):
        return None
    if any(axis.to not in (None, place) for place, axis in enumerate(maps)):
        return None
    channels = maps[1].ranges(output[1])
    every, span, offset = channels.count(channels[0]), len(channels[0]), channels[0].start
    starts = [channel // every * span + offset for channel in range(output[1])]
    if channels != [range(start, start + span) for start in starts]:
        return None
    wires: Json = {"every": every, "span": span, "offset": offset}
    if all(axis.is_same or axis.size == 1 for axis in maps[2:]):
        return wires
    if len(output) != 4:
        return None
    rows, columns = map(_cells_read, maps[2:], output[2:])
    return wires | {"rows": rows, "columns": columns}


def _cells_read(axis: AxisMap, count: int) -> list[list[int]]:
    """For each output cell along one axis, the operand's cells that it reads, in order."""
    cells, is_read, _ = axis.table(count)
    return [sorted(set(row[used].tolist())) for row, used in zip(cells, is_read, strict=True)]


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
