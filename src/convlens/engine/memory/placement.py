"""Places a plan's buffers in one arena, reusing memory by lifetime."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from convlens.engine.schedule.program import ARENA, Buffer, Stage
from convlens.kernels.runtime.cpu import LINE, round_up

# Hardware prefetchers read far ahead of a stream. If that reaches memory that another thread is
# writing, the two contend for its cache lines (false sharing). So many floats keep them apart.
APART = 128 * 1024
# Packing takes quadratic time, so a very deep net is packed in groups of this many buffers.
_BUFFERS_AT_ONCE = 1024

Lifetimes = dict[Buffer, tuple[int, int]]
_Extent = tuple[int, int, int, int]  # its first and last offset, and its first and last stage


def place(stages: Sequence[Stage], batch: int = 1) -> int:
    """Gives every buffer its offset. Returns the arena's size in floats.

    A buffer that lives within one stage becomes scratch: it holds a chunk and not the batch.
    Each part has a region of its own, for its scratch, its partial sums, and, where it takes the
    same images in every stage, its share of the batch. Memory that is used again then stays with
    one core's cache.
    """
    lifetimes = _lifetimes([[p.buffer for c in s.calls for p in c.places] for s in stages])
    scratch: list[Buffer] = []
    region = 0
    for index, stage in enumerate(stages):
        local = _lifetimes([[p.buffer for p in call.places] for call in stage.calls])
        sizes = {}
        for buffer in local:
            if stage.by_image and buffer.by_image and lifetimes[buffer] == (index, index):
                buffer.per_item = -(buffer.size // stage.size)
                sizes[buffer] = -buffer.per_item * stage.chunk
        region = max(region, _pack(sizes, local, 0))
        scratch += sizes
    parts = max(stage.parts for stage in stages)
    sums = {buffer: buffer.size for buffer in lifetimes if buffer.copies > 1}
    slices = {b: b.size // parts for b in _divisible(stages, lifetimes, parts, batch)}
    region = _pack(sums | slices, lifetimes, region) + APART * (parts > 1)
    for buffer in scratch:
        buffer.per_part = region
    for buffer in sums:
        buffer.copy_stride = region
    for buffer, size in slices.items():
        buffer.per_part = region - size
    persistent = {b: b.size for b in lifetimes if not (b.per_item or b in sums or b in slices)}
    return _pack(persistent, lifetimes, region * parts)


def _divisible(
    stages: Sequence[Stage], lifetimes: Lifetimes, parts: int, batch: int
) -> list[Buffer]:
    """The buffers that outlive a stage, and in which each part touches only its own images."""
    if parts == 1 or batch % parts:
        return []
    others = [stage for stage in stages if not stage.by_image or stage.parts != parts]
    shared = {place.buffer for stage in others for call in stage.calls for place in call.places}
    return [b for b in lifetimes if b.by_image and not b.per_item and b not in shared]


def _lifetimes(uses: list[list[Buffer]]) -> Lifetimes:
    lifetimes: Lifetimes = {}
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer.slot == ARENA:
                lifetimes[buffer] = (lifetimes.get(buffer, (time,))[0], time)
    return lifetimes


def _pack(sizes: dict[Buffer, int], lifetimes: Lifetimes, start: int) -> int:
    """First fit, largest first: each buffer takes the lowest gap that is free while it lives."""
    by_start = sorted(sizes, key=lambda buffer: lifetimes[buffer][0])
    groups: list[_Extent] = []
    for index in range(0, len(by_start), _BUFFERS_AT_ONCE):
        group, taken = by_start[index : index + _BUFFERS_AT_ONCE], sorted(groups)
        placed = []
        for buffer in sorted(group, key=lambda buffer: -sizes[buffer]):
            size, (begin, end), offset = round_up(sizes[buffer], LINE), lifetimes[buffer], start
            for low, high, first, last in taken:
                if first <= end and begin <= last:
                    if offset + size <= low:
                        break
                    offset = max(offset, high)
            buffer.offset = offset
            placed.append((offset, offset + size, begin, end))
            bisect.insort(taken, placed[-1])
        lows, highs, firsts, lasts = zip(*placed, strict=True)
        groups.append((min(lows), max(highs), min(firsts), max(lasts)))
    return max((high for _, high, _, _ in groups), default=start)
