"""Places a plan's buffers in one arena, reusing memory by lifetime, and lends arenas to calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from convlens.engine.program import ARENA, FLOAT, Buffer, Stage
from convlens.graph.operation import Array
from convlens.kernels.kernel import address
from convlens.kernels.processor import LINE, round_up

_KEPT_ARENAS = 8
_free: deque[tuple[Array, int]] = deque(maxlen=_KEPT_ARENAS)

Lifetimes = dict[Buffer, tuple[int, int]]


def place(stages: Sequence[Stage]) -> int:
    """Gives every buffer its offset. Returns the arena's size in floats.

    A buffer that lives within one stage becomes scratch: it holds a chunk and not the batch.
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
    for buffer in scratch:
        buffer.per_part = region
    lasting = {buffer: buffer.size * buffer.copies for buffer in lifetimes if not buffer.per_item}
    return _pack(lasting, lifetimes, region * max(stage.parts for stage in stages))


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
