"""Receptive fields: which input pixels can change a cell, along one axis.

Padding counts as pixels, so a field can be larger than the image, and its size does not depend on
where the cell is. After upsampling, neighbours' fields differ, in a pattern that repeats.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from convlens.graph.ops.pooling import Upsample
from convlens.graph.windows import Window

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
        span, shift = self.pattern[place], round(repeats * len(self.pattern) * self.stride)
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

    def gathered(self, cells: Sequence[int] | None = None) -> Field:
        """One cell that reads these, or all."""
        seen = self.hull(range(self.length) if cells is None else cells)
        return Field(1, (None,), Fraction(0), _hull([seen, self.common]))

    def resampled(self, count: int, step: Fraction, reads: Callable[[int], Sequence[int]]) -> Field:
        """A row whose cell i reads `reads(i)` of this one, moving `step` cells each time."""
        period = _period((step / len(self.pattern)).denominator, count)
        pattern = tuple(self.hull(reads(cell)) for cell in range(period))
        return Field(count, pattern, self.stride * step, self.common)

    def slid(self, window: Window, count: int) -> Field:
        def taps(cell: int) -> range:
            first = cell * window.stride - window.before
            return range(first, first + window.reach, window.dilation)

        return self.resampled(count, Fraction(window.stride), taps)

    def stamped(self, window: Window, count: int) -> Field:
        """After a transposed convolution."""

        def stampers(cell: int) -> list[int]:
            starts = [cell + window.before - tap * window.dilation for tap in range(window.kernel)]
            return [start // window.stride for start in starts if start % window.stride == 0]

        return self.resampled(count, Fraction(1, window.stride), stampers)

    def pooled_to(self, count: int) -> Field:
        if count == 1:
            return self.gathered()
        step = Fraction(self.length, count)
        return self.resampled(
            count, step, lambda cell: range(math.floor(cell * step), math.ceil((cell + 1) * step))
        )

    def upsampled(self, layer: Upsample, axis: int) -> Field:
        count = layer.size[axis]
        if self.length == 1:
            return self.gathered()._replace(length=count)
        step = Fraction(self.length, count)
        if layer.align_corners:
            step = Fraction(self.length - 1, max(count - 1, 1))
        elif layer.scale is not None:
            step = 1 / Fraction(layer.scale[axis]).limit_denominator(LONGEST_PATTERN**2)

        def neighbours(cell: int) -> range:
            position = cell * step
            if layer.mode == "nearest":
                return range(math.floor(position), math.floor(position) + 1)
            if not layer.align_corners:
                position += (step - 1) / 2
            return range(math.floor(position), math.ceil(position) + 1)

        return self.resampled(count, step, neighbours)


def joined(fields: Sequence[Field]) -> Field:
    """Where branches meet cell by cell. Those of one cell are broadcast."""
    count = max(field.length for field in fields)
    fields = [field if field.length == count else field.gathered() for field in fields]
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
