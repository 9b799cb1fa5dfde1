"""Places a plan's buffers in one arena, reusing memory by lifetime, and lends arenas to calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from convlens.engine.program import ARENA, FLOAT, Buffer, Stage
from convlens.graph.operation import Array
from convlens.kernels.kernel import address
from convlens.kernels.processor import LINE, round_up

# The processor reads far ahead of a stream. If that reaches memory that another thread is writing,
# the two take its cache lines from each other. So many floats lie unused between them.
APART = 128 * 1024
_KEPT_ARENAS = 8
_free: deque[tuple[Array, int]] = deque(maxlen=_KEPT_ARENAS)

Lifetimes = dict[Buffer, tuple[int, int]]


def place(stages: Sequence[Stage], batch: int = 1) -> int:
    """Gives every buffer its offset. Returns the arena's size in floats.

    A buffer that lives within one stage becomes scratch: it holds a chunk and not the batch.
    Each part has a region of its own, for its scratch, its partial sums, and, where it takes the
    same images in every stage, its share of the batch. Memory that is used again then stays with
    one core's cache.
    """
    lifetimes = _lifetimes([[p.buffer for c in s.calls for p in c.places()] for s in stages])
    scratch: list[Buffer] = []
    region = 0
    for index, stage in enumerate(stages):
        local = _lifetimes([[p.buffer for p in call.places()] for call in stage.calls])
        sizes = {}
        for buffer in local:
            if stage.by_image and buffer.by_image and lifetimes[buffer] == (index, index):
                buffer.per_item = -(buffer.size // stage.size)
                sizes[buffer] = -buffer.per_item * stage.chunk
        region = max(region, _pack(sizes, local, 0))
        scratch += sizes
    parts = max(stage.parts for stage in stages)
    sums = {buffer: buffer.size for buffer in lifetimes if buffer.copies > 1}
    shares = {b: b.size // parts for b in _divisible(stages, lifetimes, parts, batch)}
    region = _pack(sums | shares, lifetimes, region) + APART * (parts > 1)
    for buffer in scratch:
        buffer.per_part = region
    for buffer in sums:
        buffer.spacing = region
    for buffer, size in shares.items():
        buffer.per_part = region - size
    lasting = {b: b.size for b in lifetimes if not (b.per_item or b in sums or b in shares)}
    return _pack(lasting, lifetimes, region * parts)


def _divisible(
    stages: Sequence[Stage], lifetimes: Lifetimes, parts: int, batch: int
) -> list[Buffer]:
    """The lasting buffers of which each part only ever touches its own whole images."""
    if parts == 1 or batch % parts:
        return []
    others = [stage for stage in stages if not stage.by_image or stage.parts != parts]
    shared = {place.buffer for stage in others for call in stage.calls for place in call.places()}
    return [b for b in lifetimes if b.by_image and not b.per_item and b not in shared]


def _lifetimes(uses: list[list[Buffer]]) -> Lifetimes:
    lifetimes: Lifetimes = {}
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer.slot == ARENA:
                lifetimes[buffer] = (lifetimes.get(buffer, (time,))[0], time)
    return lifetimes


def _pack(sizes: dict[Buffer, int], lifetimes: Lifetimes, start: int) -> int:
    """Puts each buffer, largest first, in the lowest gap that is free all its life."""
    taken: list[tuple[int, int, int, int]] = []
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        size, (born, dies), offset = round_up(sizes[buffer], LINE), lifetimes[buffer], start
        for low, high, first, last in taken:
            if first <= dies and born <= last:
                if offset + size <= low:
                    break
                offset = max(offset, high)
        buffer.offset = offset
        taken.append((offset, offset + size, born, dies))
        taken.sort()
    return max((high for _, high, _, _ in taken), default=start)


class Lease:
    """An arena that is one call's alone, until its backward pass has run or its graph has died."""

    __slots__ = ("address", "array")

    def __init__(self, size: int) -> None:
        # Each pop is atomic, so threads need no lock, and a lease may end in the middle of this.
        for _ in range(len(_free)):
            try:
                array, start = _free.pop()
            except IndexError:
                break
            if size <= array.size <= 4 * size + 2**20:
                self.array, self.address = array, start
                return
            if array.size > size or array.size < size // 4:  # else it is outgrown: let it go
                _free.appendleft((array, start))
        self.array = aligned(size)
        self.address = address(self.array)

    def __del__(self, free: deque[tuple[Array, int]] = _free) -> None:
        if hasattr(self, "address"):
            free.append((self.array, self.address))


def aligned(size: int) -> Array:
    """Floats that start on a cache line."""
    whole = np.empty(size + LINE, np.float32)
    first = -address(whole) // FLOAT % LINE
    return whole[first : first + size]
