"""Kernel calls on symbolic buffers, and their assembly into programs for the runner."""

from __future__ import annotations

import itertools
import math
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convlens.kernels.kernel import Kernel, address
from convlens.kernels.runtime import runner
from convlens.kernels.runtime.threads import run, run_interruptibly

FLOAT = 4
ARENA = 0  # the slot of the memory that holds every buffer without a slot of its own
CHUNK_INDEX = object()
"""As a field's value: 0 the first time that a part makes this call, and more after that."""
WISHES = object()
"""As a field's value: the part's list of memory to fetch."""

_CYCLES_PER_PART = 8_000  # less work than this is not worth handing to another thread
_LONG_PROGRAM = 3e8  # cycles on each thread, from which Ctrl-C should not wait for the end
_LONGEST_CALL = 1e8  # cycles between two looks at whether the program has been cancelled


@dataclass(eq=False)
class Buffer:
    """Memory that is given a place once all its uses are known. Sizes count floats."""

    size: int
    by_image: bool = False  # it holds the batch's images one after another
    slot: int = ARENA
    copies: int = 1  # one for each part that writes to `own`
    offset: int = 0
    per_item: int = 0  # scratch memory holds only one chunk, so its start moves with the chunk
    per_part: int = 0
    spacing: int = 0  # from one copy to the next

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


class Spacing(NamedTuple):
    """As a field's value: how far apart those copies lie, in units of so many floats."""

    of: Buffer
    unit: int = 1


@dataclass
class Call:
    """Fields are numbers, constant arrays, buffers or places. One left out is 0 or None."""

    kernel: Kernel
    items: int
    cycles: float  # a rough cost, which decides how many threads share it
    fields: dict[str, Any]
    # For a call whose items are the batch's images, or equal numbers of pieces of them:
    bands: int = 0  # into how many equal bands an image's work, and its buffers, can be cut
    around: Buffer | None = None  # a buffer that it reads beyond its own band
    grain: float = 0  # the fewest images, or other items, that it does efficiently
    whole_images: bool = False  # two threads must not share an image
    follows: bool = False  # it is no use apart from the call before it

    def places(self) -> Iterator[Place]:
        for value in self.fields.values():
            if isinstance(value, Buffer | Place):
                yield value + 0


class Wish(NamedTuple):
    """A chunk's share of a buffer, to be fetched before it is needed."""

    buffer: Buffer
    is_next: bool  # that of the next chunk, and not of this one


@dataclass
class Stage:
    """Calls with no wait between them. Each part takes the same share of every call's items."""

    calls: list[Call]
    size: int
    chunk: int
    by_image: bool = False  # every call takes the same images, or bands of them
    parts: int = field(init=False, default=1)
    wishes: list[Wish] = field(init=False, default_factory=list)

    def partial_sums(self) -> list[Buffer]:
        return [place.buffer for call in self.calls for place in call.places() if place.is_own]


def partition(stages: Sequence[Stage], threads: int) -> None:
    """Decides how many parts each stage has, and so how many copies each partial sum has."""
    for stage in stages:
        cycles = sum(call.cycles for call in stage.calls)
        stage.parts = max(1, min(threads, stage.size, int(cycles / _CYCLES_PER_PART)))
    # Stages that fill one buffer between them are neighbours. Each must write every copy of it.
    neighbours = list(itertools.pairwise(stages))
    for first, second in (*neighbours, *reversed(neighbours)):
        if set(first.partial_sums()) & set(second.partial_sums()):
            first.parts = second.parts = min(first.parts, second.parts)
    for stage in stages:
        stage.chunk = min(stage.chunk, -(-stage.size // stage.parts))
        for buffer in stage.partial_sums():
            buffer.copies = stage.parts


def parallel_stage(calls: list[Call]) -> list[Stage]:
    """A stage for calls that do not depend on one another."""
    size = max((call.items for call in calls), default=0)
    return [Stage(calls, size, size)] if calls else []


class Program:
    """Stages in the runner's format. Their buffers must have been given places."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._constants: list[Any] = []
        calls = [call for stage in stages for call in stage.calls]
        self.slots = sorted(
            {place.buffer.slot for call in calls for place in call.places()} | {ARENA}
        )
        self._bases = {slot: runner.FIRST_BASE + index for index, slot in enumerate(self.slots)}
        words = [len(stages)]
        for stage in stages:
            body = []
            for buffer, is_next in reversed(stage.wishes):
                per_item = FLOAT * buffer.size // stage.size
                body += [self._bases[buffer.slot], FLOAT * buffer.offset, FLOAT * buffer.per_part]
                body += [per_item, is_next]
            body += [word for call in stage.calls for word in self._encode(call)]
            words += [stage.parts, stage.size, stage.chunk, len(stage.calls)]
            words += [runner.STAGE_HEADER + len(body), len(stage.wishes), *body]
        self._words = np.array(words, np.int64)
        self._address = address(self._words)
        self._parts = max((stage.parts for stage in stages), default=1)
        self._pack = struct.Struct(f"{8 * runner.FIRST_BASE}x{len(self.slots) + 1}q").pack
        self._select = operator.itemgetter(*self.slots, *self.slots[:1])  # a tuple, even of one
        is_long = sum(call.cycles for call in calls) > _LONG_PROGRAM * self._parts
        self._run = run_interruptibly if is_long else run

    def run(self, addresses: Sequence[int] | Mapping[int, int]) -> None:
        """Runs with this address in each slot."""
        self._run(self._address, self._pack(*self._select(addresses)), self._parts)

    def _encode(self, call: Call) -> list[int]:
        kernel = call.kernel
        assert call.fields.keys() <= set(kernel.arguments._fields), call.fields.keys()
        values, links = [], []
        for index, name in enumerate(kernel.words):
            value = call.fields.get(name)
            if isinstance(value, Buffer | Place):
                buffer, offset, is_own = value + 0
                per_part = buffer.per_part + is_own * buffer.spacing
                base = self._bases[buffer.slot]
                links += [index, base, buffer.per_item * FLOAT, per_part * FLOAT, 0, 0]
                value = (buffer.offset + offset) * FLOAT
            elif value is CHUNK_INDEX or value is WISHES:
                links += [index, 0, 0, 0, value is CHUNK_INDEX, value is WISHES]
                value = 0
            elif isinstance(value, Copies):
                value = value.of.copies
            elif isinstance(value, Spacing):
                value = value.of.spacing // value.unit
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
            math.ceil(call.items * _LONGEST_CALL / max(call.cycles, _LONGEST_CALL)),
        ]
        return [*header, *words, *links]
