"""Boxes that feed one another, from top to bottom, with their branches and skip connections.

Every box has a row of its own and every line a lane of its own, so no line crosses a box. The
longest path runs down the middle, skips pass on its left, and other branches on its right.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from convlens.figures import layout
from convlens.figures.drawing import Box, Drawing, Element

HEIGHT, ROW_SPACING = 36, 52
NARROWEST, WIDEST = 170, 330
LANE, GAP, PADDING = 14, 22, 8
LINE, SKIP = "#555555", "#D55E00"
SHORT_CHART = 12  # rows that need no second column


class Block(NamedTuple):
    title: str
    name: str
    shape: str
    fill: str
    sources: tuple[int, ...] = ()  # earlier blocks


def flowchart(blocks: Sequence[Block]) -> Drawing:
    """A long chart goes on in further columns. Each repeats the last box of the one before."""
    width = min(WIDEST, max(NARROWEST, *map(_natural_width, blocks)))
    cuts = _cuts(blocks)
    charts = []
    for first, last in pairwise(cuts):
        part = [
            block._replace(sources=tuple(source - first for source in block.sources))
            for block in blocks[first : last + 1]
        ]
        part[0] = part[0]._replace(sources=(), fill="#ffffff" if first else part[0].fill)
        charts.append(_chart(part, width, is_continued=first > 0))
    return layout.rows(charts, 30, math.inf)


def _cuts(blocks: Sequence[Block]) -> list[int]:
    """Where columns begin and end: only at a box that all the lines pass through."""
    last = len(blocks) - 1
    passed = {row for at, b in enumerate(blocks) for s in b.sources for row in range(s + 1, at)}
    free = [row for row in range(1, last) if row not in passed]
    columns = 1 if last <= SHORT_CHART or not free else round(math.sqrt(last / 3.5))
    wanted = [last * column / columns for column in range(1, columns)]
    return [0, *sorted({min(free, key=lambda row: abs(row - aim)) for aim in wanted}), last]


def _paths(blocks: Sequence[Block]) -> list[list[int]]:
    """The longest path, then the longest through the boxes that are left, and so on."""
    left, found = set(range(len(blocks))), []
    while left:
        paths: dict[int, list[int]] = {}
        for row in sorted(left):
            before = [paths[source] for source in blocks[row].sources if source in left]
            paths[row] = [*max(before, key=len, default=[]), row]
        found.append(max(paths.values(), key=len))
        left -= set(found[-1])
    return found


def _lane(taken: list[list[tuple[int, int]]], first: int, last: int) -> int:
    """The nearest lane that is free between two rows."""
    for number, spans in enumerate([*taken, []]):
        if all(last <= start or end <= first for start, end in spans):
            taken[number : number + 1] = [[*spans, (first, last)]]
            return number
    raise AssertionError("the empty lane is always free")


def _chart(blocks: Sequence[Block], width: float, is_continued: bool) -> Drawing:
    edges = {(source, row) for row, block in enumerate(blocks) for source in block.sources}
    left_of: dict[int, float] = {}
    routes: dict[tuple[int, int], float] = {}  # where each line runs down
    columns: list[list[tuple[int, int]]] = [[(-1, len(blocks))]]
    for number, path in enumerate(_paths(blocks)):
        into = [edge for edge in edges if edge[1] == path[0] and edge not in routes]
        out = [edge for edge in edges if edge[0] == path[-1] and edge not in routes]
        own = [*sorted(into)[:1], *pairwise(path), *sorted(out)[-1:]]
        rows = [*path, *[row for edge in own for row in edge]]
        left = _lane(columns, min(rows), max(rows)) * (width + GAP) if number else 0
        left_of |= dict.fromkeys(path, left)
        routes |= dict.fromkeys(own, left + width / 2)
    lanes: list[list[tuple[int, int]]] = []
    for edge in sorted(edges - set(routes), key=lambda edge: (edge[1] - edge[0], edge)):
        routes[edge] = -LANE * (1.5 + _lane(lanes, *edge))

    chart = Drawing(max(left_of.values()) + width, (len(blocks) - 1) * ROW_SPACING + HEIGHT)
    for (source, row), x in sorted(routes.items()):
        colour = LINE if x == width / 2 else SKIP
        start = _end(source, left_of[source], width, x, is_source=True)
        end = _end(row, left_of[row], width, x, is_source=False)
        chart.shapes += _arrow([start, (x, start[1]), (x, end[1]), end], colour)
    for row, block in enumerate(blocks):
        chart.place(_box(block, width, is_continued and row == 0), left_of[row], row * ROW_SPACING)
    framed = Drawing()
    framed.place(chart, -min([0, *routes.values()]), 0)
    return framed


def _end(row: int, left: float, width: float, lane: float, is_source: bool) -> tuple[float, float]:
    """Where a line meets a box. At a side it arrives high and leaves low."""
    if left < lane < left + width:
        return lane, row * ROW_SPACING + HEIGHT * is_source
    return left + width * (lane > left), row * ROW_SPACING + HEIGHT * (0.72 if is_source else 0.28)


def _arrow(points: list[tuple[float, float]], colour: str) -> list[Element]:
    shapes: list[Element] = []
    for (x, y), (next_x, next_y) in pairwise(points):
        if (x, y) != (next_x, next_y):
            corner = min(x, next_x) - 0.5, min(y, next_y) - 0.5
            shapes.append(Box(*corner, abs(next_x - x) + 1, abs(next_y - y) + 1, colour))
    (lane, _), (x, y) = points[-2:]
    for back in (step / 2 for step in range(1, 14)):  # the head, as ever wider slices
        if lane == x:
            shapes.append(Box(x - back / 2, y - back, back, 0.5, colour))
        else:
            shapes.append(Box(x + math.copysign(back, lane - x), y - back / 2, 0.5, back, colour))
    return shapes


def _natural_width(block: Block) -> float:
    second = layout.text(block.name, 10).width + layout.text(block.shape, 10.5, is_bold=True).width
    return math.ceil(max(layout.text(block.title).width, second + PADDING) + 2 * PADDING)


def _box(block: Block, width: float, is_repeated: bool) -> Drawing:
    box = Drawing(width, HEIGHT, [Box(0, 0, width, HEIGHT, block.fill, LINE, is_repeated)])
    shape = layout.text(block.shape, 10.5, is_bold=True)
    title = f"… from {block.title}" if is_repeated else block.title
    box.place(layout.text(title, 12, width - 2 * PADDING), PADDING, 2)
    box.place(layout.text(block.name, 10, width - shape.width - 3 * PADDING + 1), PADDING, 19)
    box.place(shape, width - PADDING - shape.width, 18.5)
    return box
