"""Groups a pass's calls into stages, so that what one call writes is in cache for the next."""

from __future__ import annotations

import math
from collections.abc import Sequence

from convlens.engine.builder import Pass
from convlens.engine.program import FLOAT, Call, Stage, side_by_side

_CHUNK_BYTES = 256 * 1024  # of what one call touches; a fair share of a core's L2 cache
_CYCLES_PER_CALL = 1_500  # a call that does less spends much of its time on starting
_SMALL_WORK = 16_000  # cycles, below which it does not matter if threads are left idle


def stages_of(work: Pass, batch: int, threads: int) -> list[Stage]:
    groups: list[list[Call]] = []
    for call in work.calls:
        if groups and _can_join(groups[-1], call, batch, threads):
            groups[-1].append(call)
        else:
            groups.append([call])
    return [
        *(stage for calls in work.early for stage in side_by_side(calls)),
        *(_stage(calls, batch, threads) for calls in groups),
        *(stage for calls in work.late for stage in side_by_side(calls)),
    ]


def _bands(calls: Sequence[Call]) -> int:
    """Into how many bands all these calls can cut an image, with no band waiting for another."""
    touched = set()
    for call in calls:
        if call.around in touched:
            return 1
        touched |= {p.buffer for p in call.places() if p.buffer is not call.around}
    return math.gcd(*(call.bands for call in calls))


def is_balanced(pieces: int, threads: int) -> bool:
    return -(-pieces // threads) * threads <= 1.25 * pieces


def _bytes_per_image(call: Call, batch: int) -> float:
    buffers = {place.buffer for place in call.places() if place.buffer.by_image}
    return FLOAT * sum(buffer.size for buffer in buffers) / batch


def _can_join(calls: list[Call], call: Call, batch: int, threads: int) -> bool:
    if not (call.bands and calls[0].bands):
        return False
    joined = [*calls, call]
    bands = _bands(joined)
    if not is_balanced(batch * bands, threads) and sum(c.cycles for c in joined) > _SMALL_WORK:
        return False
    if call.follows:
        return True
    # The chunk that the most demanding call needs must not push the others out of the cache.
    needs = [min(max(each.grain, 1 / each.bands), batch / threads) for each in joined]
    chunk = max(*needs, 1 / bands)
    sizes = [chunk * _bytes_per_image(each, batch) for each in joined]
    unavoidable = [size for size, need in zip(sizes, needs, strict=True) if need >= chunk]
    return max(sizes) <= max([_CHUNK_BYTES, *unavoidable])


def _stage(calls: list[Call], batch: int, threads: int) -> Stage:
    first = calls[0]
    if not first.bands:
        return Stage(calls, first.items, int(first.grain) or first.items)
    bands = _bands(calls)
    if len(calls) == 1 and not (is_balanced(batch * bands, threads) or first.whole_images):
        return Stage(calls, first.items, first.items)
    worth_starting = _CYCLES_PER_CALL * len(calls) * batch / sum(call.cycles for call in calls)
    images = max(worth_starting, *(call.grain for call in calls))
    if images > 0.5:  # whole images make for the fewest ragged tiles
        images = math.ceil(images - 0.25)
    return Stage(calls, batch * bands, math.ceil(images * bands), by_image=True)
