"""Surrounds all the memory that kernels touch with guard zones, since their loads are unchecked.

Memory starts as NaN, so a cell that is read before it is written spoils the result. No two buffers
share memory, and the gaps between them must keep their bits. Every array ends at a page that may
not be read, so that even a load whose value is thrown away stops the test.
"""

import ctypes
import math
import mmap
import types
import weakref

import numpy as np
import twin_checks

from convlens.autograd import wrap
from convlens.engine.memory import allocator, placement
from convlens.engine.schedule.program import FLOAT, Program
from convlens.kernels.runtime.cpu import round_up

POISON = 0x7FC0BAD0  # a NaN that no arithmetic on clean numbers makes
GAP = 4 * placement.LINE


class Guards:
    def __init__(self, monkeypatch):
        self.zones = weakref.WeakKeyDictionary()  # for each live mapping, its guard's size
        self.arenas = weakref.WeakValueDictionary()  # by address
        self.placed = []
        self.checks = 0
        place, build, run = placement.place, Program.__init__, Program.run

        def placing(*arguments):
            stages = arguments[0]
            self.placed = []
            size = place(*arguments)
            gaps = self._gaps(size, max(stage.parts for stage in stages))
            for stage in stages:
                stage.gaps = gaps
            return size

        def building(program, stages):
            build(program, stages)
            program.gaps = stages[0].gaps

        def running(program, addresses):
            run(program, addresses)
            self._check(self.arenas[addresses[0]], program.gaps)

        monkeypatch.setattr(allocator, "for_results", lambda shape, dtype: self.array)
        monkeypatch.setattr(placement, "APART", GAP)
        monkeypatch.setattr(placement, "place", placing)
        monkeypatch.setattr(placement, "_pack", self._pack_apart)
        monkeypatch.setattr(allocator, "aligned", self._aligned)
        monkeypatch.setattr(allocator, "Arena", self._lease)
        monkeypatch.setattr(Program, "__init__", building)
        monkeypatch.setattr(Program, "run", running)
        monkeypatch.setattr(twin_checks, "wrap", lambda values: wrap(self.copy(values)))

    def array(self, shape, dtype=np.float32):
        count = math.prod(shape)
        usable = round_up((GAP + count) * FLOAT, mmap.PAGESIZE)
        pages = mmap.mmap(-1, usable + mmap.PAGESIZE)
        words = np.frombuffer(pages, np.uint32, usable // FLOAT)
        words[:] = POISON
        last_page = ctypes.c_void_p(words.ctypes.data + usable)
        assert ctypes.CDLL(None).mprotect(last_page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        self.zones[pages] = words.size - count
        return words[words.size - count :].view(dtype).reshape(shape)

    def copy(self, values):
        guarded = self.array(values.shape)
        guarded[...] = values
        return guarded

    def _aligned(self, size):
        return self.array((round_up(size, placement.LINE),))

    def _lease(self, size):
        array = self._aligned(size + GAP)
        self.arenas[array.ctypes.data] = array
        return types.SimpleNamespace(array=array, address=array.ctypes.data)

    def _pack_apart(self, sizes, lifetimes, start):
        end = max([start, *(buffer.offset + size for buffer, size in self.placed)])
        for buffer, size in sizes.items():
            buffer.offset = round_up(end, placement.LINE) + GAP
            end = buffer.offset + size
            self.placed.append((buffer, size))
        return round_up(end, placement.LINE)

    def _gaps(self, arena_size, parts):
        is_gap = np.ones(arena_size + GAP, bool)
        for buffer, size in self.placed:
            step = buffer.copy_stride or buffer.per_part + size * (not buffer.per_item)
            for part in range(parts if buffer.per_part else buffer.copies):
                is_gap[buffer.offset + part * step :][:size] = False
        return np.flatnonzero(is_gap)

    def _check(self, arena, gaps):
        spoilt = gaps[arena.view(np.uint32)[gaps] != POISON]
        assert not spoilt.size, f"a kernel wrote between buffers, at {spoilt}"
        for pages, size in list(self.zones.items()):
            zone = np.frombuffer(pages, np.uint32, size)
            assert (zone == POISON).all(), "a kernel wrote before the start of an array"
        self.checks += 1
