"""Kernel calls on symbolic buffers, and their assembly into programs for the runner."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convlens.kernels import pool, runner
from convlens.kernels.kernel import Kernel, address

FLOAT = 4
ARENA = 0  # the slot of the memory that holds every buffer without a slot of its own
CHUNK_INDEX = object()
"""As a field's value: how many chunks this part has done before this one."""

_CYCLES_PER_PART = 8_000  # less work than this is not worth handing to another thread
_CHUNK_BYTES = 256 * 1024  # of what one call touches; a fair share of a core's L2 cache


@dataclass(eq=False)
class Domain:
    """Items, such as a batch's images, that several calls can take a chunk at a time."""

    size: int


@dataclass(eq=False)
class Buffer:
    """Memory that is given a place once all its uses are known. Sizes count floats."""

    size: int
    domain: Domain | None = None  # if it holds an equal share for each item of a domain
    slot: int = ARENA
    copies: int = 1  # one for each part that writes to `own`
    offset: int = 0
    per_item: int = 0  # scratch memory holds only one chunk, so its start moves with the chunk
    per_part: int = 0

    def __add__(self, offset: int) -> Place:
        return Place(self, offset)

    @property
    def own(self) -> Place:
        """Each part's private copy, for a partial sum."""
        return Place(self, 0, True)


class Place(NamedTuple):
    buffer: Buffer
    offset: int
    is_own: bool = False

    def __add__(self, offset: int) -> Place:  # type: ignore[override]
        return self._replace(offset=self.offset + offset)


class Copies(NamedTuple):
    """As a field's value: how many copies the buffer turns out to have."""

    of: Buffer


@dataclass
class Call:
    """Fields are numbers, constant arrays, buffers or places. One left out is 0 or None."""

    kernel: Kernel
    items: int
    cycles: float  # a rough cost, which decides how many threads share it
    fields: dict[str, Any]
    domain: Domain | None = None  # None makes it a stage by itself
    grain: int = 1  # the fewest of the domain's items that it does efficiently

    def places(self) -> Iterator[Place]:
        for value in self.fields.values():
            if isinstance(value, Buffer | Place):
                yield value + 0

    def bytes_per_item(self) -> int:
        shared = {place.buffer for place in self.places() if place.buffer.domain is self.domain}
        return FLOAT * sum(buffer.size for buffer in shared) // getattr(self.domain, "size", 1)


@dataclass
class Stage:
    """Calls with no wait between them. Each part takes the same share of every call's items."""

    calls: list[Call]
    size: int
    chunk: int
    domain: Domain | None = None
    parts: int = field(init=False, default=1)

    def partial_sums(self) -> list[Buffer]:
        return [place.buffer for call in self.calls for place in call.places() if place.is_own]


def share(stages: Sequence[Stage], threads: int) -> None:
    """Decides how many parts each stage has, and so how many copies each partial sum has."""
    for stage in stages:
        cycles = sum(call.cycles for call in stage.calls)
        stage.parts = max(1, min(threads, stage.size, int(cycles / _CYCLES_PER_PART)))
    for stage, before in zip(stages[1:], stages, strict=False):
        # Stages that fill one buffer between them are neighbours, and the first is the largest.
        if set(stage.partial_sums()) & set(before.partial_sums()):
            stage.parts = before.parts
    for stage in stages:
        stage.chunk = min(stage.chunk, -(-stage.size // stage.parts))
        for buffer in stage.partial_sums():
            buffer.copies = stage.parts


def side_by_side(calls: list[Call]) -> list[Stage]:
    """A stage for calls that do not depend on one another."""
    size = max((call.items for call in calls), default=0)
    return [Stage(calls, size, size)] if calls else []


def in_sequence(calls: list[Call]) -> list[Stage]:
    """Stages that fuse neighbouring calls of one domain, where a chunk stays in cache."""
    stages: list[Stage] = []
    for call in calls:
        if call.domain is None:
            stages += side_by_side([call])
        elif stages and stages[-1].domain is call.domain and _suits(stages[-1], call):
            stages[-1].calls.append(call)
            stages[-1].chunk = max(stages[-1].chunk, call.grain)
        else:
            stages.append(Stage([call], call.domain.size, call.grain, call.domain))
    return stages


def _suits(stage: Stage, call: Call) -> bool:
    """Whether the chunk that both need leaves in cache the calls that would choose a smaller."""
    chunk = min(max(stage.chunk, call.grain), stage.size)
    stretched = [call] if call.grain < stage.chunk else stage.calls * (stage.chunk < call.grain)
    return all(chunk * each.bytes_per_item() <= _CHUNK_BYTES for each in stretched)


class Program:
    """Stages in the runner's format. Their buffers must have been given places."""

    def __init__(self, stages: Sequence[Stage], slots: int) -> None:
        self._constants: list[Any] = []
        words = [len(stages)]
        for stage in stages:
            body = [word for call in stage.calls for word in self._encode(call)]
            length = runner.STAGE_HEADER + len(body)
            words += [stage.parts, stage.size, stage.chunk, len(stage.calls), length, *body]
        self._words = np.array(words, np.int64)
        self._address = address(self._words)
        self._parts = max((stage.parts for stage in stages), default=1)
        self._pack = struct.Struct(f"{slots + 1}q").pack
        self.slots = {place.buffer.slot for s in stages for c in s.calls for place in c.places()}

    def run(self, addresses: Sequence[int]) -> None:
        """Runs with this address in each slot."""
        pool.run(self._address, self._pack(0, *addresses), self._parts)

    def _encode(self, call: Call) -> list[int]:
        kernel = call.kernel
        assert call.fields.keys() <= set(kernel.arguments._fields), call.fields.keys()
        values, links = [], []
        for index, name in enumerate(kernel.words):
            value = call.fields.get(name)
            if isinstance(value, Buffer | Place):
                buffer, offset, is_own = value + 0
                per_part = buffer.per_part + is_own * buffer.size
                links += [index, 1 + buffer.slot, buffer.per_item * FLOAT, per_part * FLOAT, 0]
                value = (buffer.offset + offset) * FLOAT
            elif value is CHUNK_INDEX:
                links += [index, 0, 0, 0, 1]
                value = 0
            elif isinstance(value, Copies):
                value = value.of.copies
            elif isinstance(value, np.ndarray):
                self._constants.append(value)
                value = address(value)
            values.append(value or 0)
        assert len(values) <= runner.MOST_WORDS
        words = struct.unpack(f"{len(values)}q", kernel.packing.pack(*values))
        header = [
            kernel.address(call.fields),
            call.items,
            len(words),
            len(links) // runner.LINK_SIZE,
        ]
        return [*header, *words, *links]
