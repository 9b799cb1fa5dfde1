"""Lets a stage's matrix products fetch, while they multiply, what its other calls will need.

Products keep the processor busy and leave memory idle. The calls around them do the opposite.
"""

from __future__ import annotations

from convlens.engine.schedule.program import FLOAT, WISHES, Buffer, Stage, Wish
from convlens.kernels.runtime.runner import MOST_WISHES

_MOST_BYTES = 512 * 1024  # for one chunk; more would push what is in use out of the cache
_LEAST_BYTES = 2048 * 1024  # a smaller buffer is likely to be in the cache still
_TALLEST_TILE = 8  # a taller one leaves x86 no register for another address


def add_prefetches(stage: Stage) -> None:
    """Lists the batch's buffers in the order of their use, starting after the first product."""
    products = [
        index
        for index, call in enumerate(stage.calls)
        if "wishes" in call.kernel.words and call.fields["height"] <= _TALLEST_TILE
    ]
    if not (stage.by_image and products):
        return
    first_uses: dict[Buffer, int] = {}
    for index, call in reversed(list(enumerate(stage.calls))):
        first_uses |= {place.buffer: index for place in call.places() if place.buffer.by_image}
    room = _MOST_BYTES
    for buffer in sorted(first_uses, key=lambda b: (first_uses[b] <= products[0], first_uses[b])):
        size = FLOAT * buffer.size // stage.size * stage.chunk
        if not buffer.per_item and FLOAT * buffer.size >= _LEAST_BYTES and size <= room:
            stage.wishes.append(Wish(buffer, first_uses[buffer] <= products[0]))
            room -= size
    del stage.wishes[MOST_WISHES:]
    for index in products if stage.wishes else ():
        stage.calls[index].fields |= {"fetches": True, "wishes": WISHES}
