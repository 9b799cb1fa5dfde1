"""Runs a whole program of kernel calls, on several threads, without returning to Python.

A program is a list of stages. A stage's items are cut into parts, which threads claim, and a part
goes through all the stage's calls a chunk at a time, so that what one call writes is still in
cache for the next. A part's results do not depend on which thread ran it.

    program     stage count, stages
    stage       parts, size, chunk, call count, length in words, calls
    call        kernel, items, word count, link count, words, links
    link        word, base, and what to add for each first item, part and chunk
"""

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Longs,
    address_of,
    atomic_add,
    atomic_read,
    atomic_swap,
    call,
    flush_denormals,
    helper,
    longs_at,
    pause,
    restore_denormals,
    stack_longs,
)

STAGE_HEADER, CALL_HEADER, LINK_SIZE, MOST_WORDS = 5, 4, 5, 40

# The board is how threads talk. What different threads write lies on different cache lines.
LINE = 16
ROUND, STAGE, BASES, PARTS, CLOSED, YIELD, PART_KERNEL = range(7)
FINISHED = LINE
SEATS = 2 * LINE  # a line for each thread: whether its part is unclaimed, and whether it is awake
UNCLAIMED, AWAKE = 0, LINE // 2

# A waiting thread offers its core to others every few microseconds, and sleeps after about a
# millisecond: long enough to bridge the Python between two programs of one training step.
_SPINS_PER_YIELD, _YIELDS_BEFORE_SLEEP = 64, 512


@Kernel
def run_part(bases: Longs, stage_address: int, part: int) -> None:
    mode = flush_denormals()
    stage, words = longs_at(stage_address), stack_longs(MOST_WORDS)
    size = stage[1]
    first, end = size * part // stage[0], size * (part + 1) // stage[0]
    chunks = -((first - end) // stage[2])
    for chunk in range(chunks):
        last = first - (first - end) // (chunks - chunk)
        entry = stage + STAGE_HEADER
        for _ in range(stage[3]):
            for word in range(entry[2]):
                words[word] = entry[CALL_HEADER + word]
            link = entry + CALL_HEADER + entry[2]
            for _ in range(entry[3]):
                words[link[0]] += (
                    bases[link[1]] + link[2] * first + link[3] * part + link[4] * chunk
                )
                link += LINK_SIZE
            start, stop = entry[1] * first // size, entry[1] * last // size
            if start < stop:
                call(entry[0], words, start, stop)
            entry = link
        first = last
    restore_denormals(mode)


@helper
def _claim_parts(board: Longs, thread: int) -> None:
    """Runs this thread's own part, whose data its cache holds, then any that is left."""
    parts = atomic_read(board + PARTS)
    for turn in range(parts):
        part = (thread + turn) % parts
        unclaimed = board + SEATS + part * LINE + UNCLAIMED
        if atomic_read(unclaimed) and atomic_swap(unclaimed, 0):
            call(board[PART_KERNEL], longs_at(board[BASES]), board[STAGE], part)
            atomic_add(board + FINISHED, 1)


@helper
def _wait(board: Longs, spins: int) -> int:
    pause()
    if spins % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
        call(board[YIELD], board, 0, 0)
    return spins + 1


@Kernel
def lead(bases: Longs, program_address: int, board_address: int) -> None:
    """Posts each stage on the board, and works on it until all its parts are done."""
    board, stage = longs_at(board_address), longs_at(program_address) + 1
    for _ in range(longs_at(program_address)[0]):
        parts = stage[0]
        if parts == 1:
            call(board[PART_KERNEL], bases, address_of(stage), 0)
        else:
            board[STAGE], board[BASES], board[PARTS] = address_of(stage), address_of(bases), parts
            board[FINISHED] = 0
            for part in range(parts):
                atomic_swap(board + SEATS + part * LINE + UNCLAIMED, 1)
            atomic_add(board + ROUND, 1)
            _claim_parts(board, 0)
            spins = 0
            while atomic_read(board + FINISHED) < parts:
                spins = _wait(board, spins)
        stage += stage[4]


@Kernel
def follow(board: Longs, thread: int, _: int) -> None:
    """Works on whatever is posted, and returns when nothing has been for a while."""
    seen, spins = -1, 0
    while spins < _SPINS_PER_YIELD * _YIELDS_BEFORE_SLEEP and not atomic_read(board + CLOSED):
        posted = atomic_read(board + ROUND)
        if posted == seen:
            spins = _wait(board, spins)
        else:
            seen, spins = posted, 0
            _claim_parts(board, thread)
    atomic_swap(board + SEATS + thread * LINE + AWAKE, 0)
