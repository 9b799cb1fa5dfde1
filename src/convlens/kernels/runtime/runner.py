"""Runs a whole program of kernel calls, on several threads, without returning to Python.

A program is a list of stages. A stage's items are cut into parts, which threads claim, and a part
goes through all the stage's calls a chunk at a time, so that what one call writes is still in
cache for the next. A part's results do not depend on which thread ran it.

    program     stage count, stages
    stage       parts, size, chunk, call count, length in words, wish count, wishes, calls
    wish        base, offset, bytes for each part and each item, and if it is for the next chunk
    call        kernel, items, word count, link count, most items at a time, words, links
    link        word, base, and what to add for each first item, part and chunk, and the wish list
"""

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Floats,
    Longs,
    address_of,
    atomic_add,
    atomic_read,
    atomic_swap,
    call,
    floats_at,
    flush_denormals,
    helper,
    longs_at,
    pause,
    restore_denormals,
    stack_longs,
)

STAGE_HEADER, WISH_SIZE, CALL_HEADER, LINK_SIZE, MOST_WORDS = 6, 5, 5, 6, 40

# The words before the slots' addresses: a zero, for links that add none, and a flag.
CANCELLED, FIRST_BASE = 1, 2

# A wish list is a count, and the start and end of so many stretches of memory. The last is due.
MOST_WISHES = 15
_LIST_SIZE = 1 + 2 * MOST_WISHES

# The board is how threads talk. What different threads write lies on different cache lines.
LINE = 16
ROUND, STAGE, BASES, PARTS, CLOSED, YIELD, PART_KERNEL = range(7)
FINISHED = LINE
SEATS = 2 * LINE  # a line for each thread: the round of its unclaimed part, and if it is awake
UNCLAIMED, AWAKE = 0, LINE // 2

# A waiting thread offers its core to others every few microseconds, and sleeps after about a
# millisecond: long enough to bridge the Python between two programs of one training step.
_SPINS_PER_YIELD, _YIELDS_BEFORE_SLEEP = 64, 512


@helper
def wished(wishes: Longs, count: int, otherwise: Floats) -> Floats:
    """Takes so many floats off the wish list, and gives where they start."""
    if not wishes[0]:
        return otherwise
    due = wishes + (2 * wishes[0] - 1)
    start = due[0]
    due[0] = start + 4 * count
    wishes[0] -= due[0] >= due[1]
    return floats_at(start)


@helper
def _list_wishes(
    wishes: Longs, bases: Longs, stage: Longs, part: int, first: int, last: int
) -> None:
    wishes[0] = stage[5]
    for index in range(stage[5]):
        wish = stage + STAGE_HEADER + index * WISH_SIZE
        start = bases[wish[0]] + wish[1] + wish[2] * part + wish[3] * (last if wish[4] else first)
        wishes[1 + 2 * index], wishes[2 + 2 * index] = start, start + wish[3] * (last - first)


@Kernel
def run_part(bases: Longs, stage_address: int, part: int) -> None:
    mode = flush_denormals()
    stage, words, wishes = longs_at(stage_address), stack_longs(MOST_WORDS), stack_longs(_LIST_SIZE)
    size = stage[1]
    first, end = size * part // stage[0], size * (part + 1) // stage[0]
    chunks = -((first - end) // stage[2])
    for chunk in range(chunks):
        last = first - (first - end) // (chunks - chunk)
        _list_wishes(wishes, bases, stage, part, first, last)
        entry = stage + STAGE_HEADER + stage[5] * WISH_SIZE
        for _ in range(stage[3]):
            links = entry + CALL_HEADER + entry[2]
            start, stop, turn = entry[1] * first // size, entry[1] * last // size, chunk
            while start < stop and not atomic_read(bases + CANCELLED):
                for word in range(entry[2]):
                    words[word] = entry[CALL_HEADER + word]
                for index in range(entry[3]):
                    link = links + index * LINK_SIZE
                    words[link[0]] += bases[link[1]] + link[2] * first + link[3] * part
                    words[link[0]] += link[4] * turn + link[5] * address_of(wishes)
                call(entry[0], words, start, min(stop, start + entry[4]))
                start, turn = start + entry[4], turn + 1
            entry = links + entry[3] * LINK_SIZE
        first = last
    restore_denormals(mode)


@helper
def _claim_parts(board: Longs, thread: int, posted: int) -> None:
    """Runs this thread's own part, whose data its cache holds, then any that is left.

    It does not look for the parts of a later round, whose owners are about to claim them.
    """
    parts = atomic_read(board + PARTS)
    for turn in range(parts):
        part = (thread + turn) % parts
        unclaimed = board + SEATS + part * LINE + UNCLAIMED
        if atomic_read(unclaimed) == posted > 0 and atomic_swap(unclaimed, 0):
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
            board[FINISHED], posted = 0, board[ROUND] + 1
            for part in range(parts):
                atomic_swap(board + SEATS + part * LINE + UNCLAIMED, posted)
            atomic_add(board + ROUND, 1)
            _claim_parts(board, 0, posted)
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
            _claim_parts(board, thread, posted)
    atomic_swap(board + SEATS + thread * LINE + AWAKE, 0)
