"""The threads that help the caller through a program. They sleep when there is no work.

Unlike Numba's threading layers, this survives `fork`, takes calls from several threads at once,
and gives way when it has to share its cores.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import math
import operator
import os
import queue
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from convlens.errors import ArgumentError
from convlens.kernels.kernel import address
from convlens.kernels.runtime import runner

MOST_THREADS = 1024
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def allowed_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = map(int, _CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # no container, or a quota of "max"
        return cores or 1
    return min(cores or 1, math.ceil(quota / period))


_threads = min(allowed_cores(), MOST_THREADS)


def get_num_threads() -> int:
    """How many threads share the work, the caller included."""
    return _threads


def set_num_threads(count: int) -> None:
    """Shares the work among this many threads. The default is one for each allowed core."""
    global _threads
    if not 1 <= operator.index(count) <= MOST_THREADS:
        raise ArgumentError(f"set_num_threads takes 1 to {MOST_THREADS} threads, not {count}.")
    _threads = int(count)
    _close_team()


class _Board:
    """The memory through which a leader posts stages."""

    def __init__(self, seats: int) -> None:
        words = np.zeros(runner.SEATS + (seats + 1) * runner.LINE, np.int64)
        words = words[-address(words) // words.itemsize % runner.LINE :]
        words[runner.YIELD] = _as_address(_system_yield())
        words[runner.PART_KERNEL] = _as_address(runner.run_part.native())
        self.words, self.address = words.data, address(words)


class _Team:
    def __init__(self) -> None:
        self.board = _Board(MOST_THREADS)
        self.in_use = threading.Lock()
        self.lead, self.follow = runner.lead.native(), runner.follow.native()
        self.bells: list[tuple[int, queue.SimpleQueue[bool]]] = []

    def wake(self, count: int) -> None:
        while len(self.bells) < count:
            seat = len(self.bells) + 1
            bell: queue.SimpleQueue[bool] = queue.SimpleQueue()
            work = functools.partial(self.follow, self.board.address, seat, 0)
            threading.Thread(target=self._serve, args=(bell, work), daemon=True).start()
            self.bells.append((runner.SEATS + seat * runner.LINE + runner.AWAKE, bell))
        words = self.board.words
        for awake, bell in self.bells[:count]:
            if not words[awake]:
                words[awake] = 1
                bell.put(True)

    def _serve(self, bell: queue.SimpleQueue[bool], work: functools.partial[None]) -> None:
        while bell.get():
            work()

    def close(self) -> None:
        self.board.words[runner.CLOSED] = 1
        for _, bell in self.bells:
            bell.put(False)


_team: _Team | None = None


def _current_team() -> _Team:
    global _team
    _team = _team or _Team()
    return _team


def run(program: int, bases: Any, parts: int) -> None:
    """Runs the program at this address, whose widest stage has this many parts."""
    team = _team or _current_team()
    if parts == 1:
        team.lead(bases, program, team.board.address)
    elif team.in_use.acquire(False):
        try:
            team.wake(min(parts, _threads) - 1)
            team.lead(bases, program, team.board.address)
        finally:
            team.in_use.release()
    else:
        # Another caller has the helpers. The same parts, run alone, give the same numbers.
        board = _Board(parts)
        team.lead(bases, program, board.address)


def run_interruptibly(program: int, bases: bytes, parts: int) -> None:
    """Runs a long program on another thread, so that this one can still take Ctrl-C."""
    words = (ctypes.c_int64 * (len(bases) // 8)).from_buffer_copy(bases)
    _current_team()  # compiling can fail, which it should do on this thread
    done = threading.Event()

    def work() -> None:
        try:
            run(program, words, parts)
        finally:
            done.set()

    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
        while not done.wait(0.1):  # Windows delivers no signal during a wait
            pass
    finally:
        words[runner.CANCELLED] = 1
        # The caller's memory must outlive the kernels, even through a second Ctrl-C.
        while thread.ident and not done.is_set():
            with contextlib.suppress(KeyboardInterrupt):
                done.wait()


@atexit.register
def _close_team() -> None:
    global _team
    team, _team = _team, None
    if team is not None:
        team.close()


def _forget_team() -> None:
    global _team
    _team = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_team)


@functools.cache
def _system_yield() -> object:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


def _as_address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
