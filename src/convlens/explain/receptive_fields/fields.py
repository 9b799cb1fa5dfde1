"""Receptive fields: which input pixels can change a cell, along one axis.

Padding counts as pixels, so a field can be larger than the image, and its size does not depend on
where the cell is. After upsampling, neighbours' fields differ, in a pattern that repeats.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from convlens.graph.dependence import AxisMap

Span = tuple[int, int] | None  # the first and the last pixel, or None for no pixel
LONGEST_PATTERN = 4096


class Extent(NamedTuple):
    """A receptive field along one axis, in input pixels."""

    size: int  # of the largest cell's field
    stride: float  # from one cell's field to the next; 0 where every cell sees the same
    offset: float  # the middle of the first cell's field, where the first pixel is 0


class Field(NamedTuple):
    """The fields of a row of cells."""

    length: int
    pattern: tuple[Span, ...] = ((0, 0),)  # of the first cells; it repeats, moving by the stride
    stride: Fraction = Fraction(1)
    common: Span = None  # what every cell sees besides, as after a global pool

    def span(self, cell: int) -> Span:
        """One cell's own field. A cell outside the row is one of padding."""
        repeats, place = divmod(cell, len(self.pattern))
        pixels, cells = self.stride.as_integer_ratio()  # multiplying fractions is slow
        span, shift = self.pattern[place], round(repeats * len(self.pattern) * pixels / cells)
        return span and (span[0] + shift, span[1] + shift)

    def hull(self, cells: Sequence[int]) -> Span:
        period = len(self.pattern)
        ends = cells if len(cells) <= 2 * period else [*cells[:period], *cells[-period:]]
        return _hull(map(self.span, ends))

    def extent(self) -> Extent | None:
        cells = range(self.length)
        ends = [*cells[: len(self.pattern)], *cells[-len(self.pattern) :]]
        spans = {cell: span for cell in ends if (span := _hull([self.span(cell), self.common]))}
        if not spans:
            return None
        size = max(last - first + 1 for first, last in spans.values())
        cell = min(spans)  # the first, unless it sees nothing
        return Extent(size, float(self.stride), float(sum(spans[cell]) / 2 - cell * self.stride))

    def pooled(self, cells: Sequence[int] | None = None) -> Field:
        """One cell that reads these, or all."""
        seen = self.hull(range(self.length) if cells is None else cells)
        return Field(1, (None,), Fraction(0), _hull([seen, self.common]))

    def through(self, axis: AxisMap, count: int) -> Field:
        """The fields of `count` cells that read this row as `axis` says."""
        assert axis.stride is not None
        cells, outputs = map(Fraction, axis.stride)
        step = cells / outputs.limit_denominator(LONGEST_PATTERN**2)
        period = _period((step / len(self.pattern)).denominator, count)
        pattern = tuple(map(self.hull, axis.ranges(period)))
        return Field(count, pattern, self.stride * step, self.common)


def joined(fields: Sequence[Field]) -> Field:
    """The fields after an elementwise operation on these rows. A row of one cell is broadcast."""
    if len(fields) == 1 and fields[0].stride:
        return fields[0]
    count = max(field.length for field in fields)
    fields = [field if field.length == count else field.pooled() for field in fields]
    common = _hull(field.common for field in fields)
    moving = [field for field in fields if field.stride]
    if not moving:
        return Field(count, (None,), Fraction(0), common)
    period = math.lcm(*[len(field.pattern) for field in moving])
    if len({field.stride for field in moving}) > 1:
        period = count  # they drift apart, so nothing repeats
    cells = range(_period(period, count))
    pattern = tuple(_hull(field.span(cell) for field in moving) for cell in cells)
    return Field(count, pattern, min(field.stride for field in moving), common)


def _period(period: int, count: int) -> int:
    return period if 0 < period <= LONGEST_PATTERN else min(max(count, 1), LONGEST_PATTERN)


def _hull(spans: Iterable[Span]) -> Span:
    present = [span for span in spans if span is not None]
    if not present:
        return None
    return min(first for first, _ in present), max(last for _, last in present)
