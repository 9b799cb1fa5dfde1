"""Runs a whole program of kernel calls, on several threads, without returning to Python.

A program is a list of stages. A stage's items are cut into parts, which threads claim, and a part
goes through all the stage's calls a chunk at a time, so that what one call writes is still in
cache for the next. A part's results do not depend on which thread ran it.

A program is an array of 64-bit words:

    program     stage count, stages
    stage       parts, size, chunk, call count, length in words, prefetch count, prefetches, calls
    prefetch    base, offset, bytes per part, bytes per item, whether it is for the next chunk
    call        kernel, items, word count, relocation count, most items at once, words, relocations
    relocation  word, base, and the multiples to add of: the chunk's first item, the part's index,
                the chunk's index, and the prefetch list's address

A *base* is an index into the addresses given for one run. A *relocation* completes an argument that
is known only at run time, such as a pointer.
"""

from convlens.kernels import language as kl
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Floats, Longs, helper

STAGE_HEADER, PREFETCH_SIZE, CALL_HEADER, RELOCATION_SIZE, MAX_WORDS = 6, 5, 5, 6, 40

# The first two bases are reserved: a zero, for relocations with no base, and the cancel flag.
CANCELLED, FIRST_BASE = 1, 2

# A prefetch list is a count, then so many (start, end) address ranges. The last is used first.
MAX_PREFETCHES = 15
_LIST_SIZE = 1 + 2 * MAX_PREFETCHES

# The threads' shared state. Words that different threads write lie on different cache lines.
LINE = 16
GENERATION, STAGE, BASES, PARTS, CLOSED, YIELD, PART_KERNEL = range(7)
FINISHED = LINE
WORKER_SLOTS = 2 * LINE  # a line each: the generation of its unclaimed part, and an awake flag
UNCLAIMED, AWAKE = 0, LINE // 2

# A spinning thread yields its core every few microseconds, and sleeps after about a
# millisecond: longer than Python takes between two programs of one training step.
_SPINS_PER_YIELD, _YIELDS_BEFORE_SLEEP = 64, 512


@helper
def next_prefetch(prefetches: Longs, count: int, otherwise: Floats) -> Floats:
    """Returns the next address to prefetch, and advances the list by `count` floats."""
    if not prefetches[0]:
        return otherwise
    span = prefetches + (2 * prefetches[0] - 1)
    start = span[0]
    span[0] = start + 4 * count
    prefetches[0] -= span[0] >= span[1]
    return kl.floats_at(start)


@helper
def _fill_prefetches(
    prefetches: Longs, bases: Longs, stage: Longs, part: int, first: int, last: int
) -> None:
    prefetches[0] = stage[5]
    for index in range(stage[5]):
        entry = stage + STAGE_HEADER + index * PREFETCH_SIZE
        item, span = last if entry[4] else first, prefetches + (1 + 2 * index)
        start = bases[entry[0]] + entry[1] + entry[2] * part + entry[3] * item
        span[0], span[1] = start, start + entry[3] * (last - first)


@Kernel
def run_part(bases: Longs, stage_address: int, part: int) -> None:
    mode = kl.flush_denormals()
    words, prefetches = kl.stack_longs(MAX_WORDS), kl.stack_longs(_LIST_SIZE)
    stage = kl.longs_at(stage_address)
    size = stage[1]
    first, end = size * part // stage[0], size * (part + 1) // stage[0]
    chunks = -((first - end) // stage[2])
    for chunk in range(chunks):
        last = first - (first - end) // (chunks - chunk)
        _fill_prefetches(prefetches, bases, stage, part, first, last)
        entry = stage + STAGE_HEADER + stage[5] * PREFETCH_SIZE
        for _ in range(stage[3]):
            relocations = entry + CALL_HEADER + entry[2]
            start, stop, step = entry[1] * first // size, entry[1] * last // size, chunk
            while start < stop and not kl.atomic_read(bases + CANCELLED):
                for word in range(entry[2]):
                    words[word] = entry[CALL_HEADER + word]
                for index in range(entry[3]):
                    fix = relocations + index * RELOCATION_SIZE
                    words[fix[0]] += bases[fix[1]] + fix[2] * first + fix[3] * part
                    words[fix[0]] += fix[4] * step + fix[5] * kl.address_of(prefetches)
                kl.call(entry[0], words, start, min(stop, start + entry[4]))
                start, step = start + entry[4], step + 1
            entry = relocations + entry[3] * RELOCATION_SIZE
        first = last
    kl.restore_denormals(mode)


@helper
def _claim_parts(shared: Longs, thread: int, generation: int) -> None:
    """Runs this thread's part, whose data is in its cache, then steals any that are unclaimed.

    It ignores the parts of a later generation, which their own threads are about to claim.
    """
    parts = kl.atomic_read(shared + PARTS)
    for step in range(parts):
        part = (thread + step) % parts
        unclaimed = shared + WORKER_SLOTS + part * LINE + UNCLAIMED
        if kl.atomic_read(unclaimed) == generation > 0 and kl.atomic_swap(unclaimed, 0):
            kl.call(shared[PART_KERNEL], kl.longs_at(shared[BASES]), shared[STAGE], part)
            kl.atomic_add(shared + FINISHED, 1)


@helper
def _spin(shared: Longs, spins: int) -> int:
    kl.pause()
    if spins % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
        kl.call(shared[YIELD], shared, 0, 0)
    return spins + 1


@Kernel
def main_loop(bases: Longs, program_address: int, shared_address: int) -> None:
    """Publishes each stage in the shared state, and works on it until all its parts are done."""
    shared, stage = kl.longs_at(shared_address), kl.longs_at(program_address) + 1
    for _ in range(kl.longs_at(program_address)[0]):
        parts = stage[0]
        if parts == 1:
            kl.call(shared[PART_KERNEL], bases, kl.address_of(stage), 0)
        else:
            shared[STAGE], shared[BASES] = kl.address_of(stage), kl.address_of(bases)
            shared[PARTS] = parts
            shared[FINISHED], generation = 0, shared[GENERATION] + 1
            for part in range(parts):
                kl.atomic_swap(shared + WORKER_SLOTS + part * LINE + UNCLAIMED, generation)
            kl.atomic_add(shared + GENERATION, 1)
            _claim_parts(shared, 0, generation)
            spins = 0
            while kl.atomic_read(shared + FINISHED) < parts:
                spins = _spin(shared, spins)
        stage += stage[4]


@Kernel
def worker_loop(shared: Longs, thread: int, _: int) -> None:
    """Works on each stage that is published, and returns after a spell with none."""
    seen, spins = -1, 0
    while spins < _SPINS_PER_YIELD * _YIELDS_BEFORE_SLEEP and not kl.atomic_read(shared + CLOSED):
        generation = kl.atomic_read(shared + GENERATION)
        if generation == seen:
            spins = _spin(shared, spins)
        else:
            seen, spins = generation, 0
            _claim_parts(shared, thread, generation)
    kl.atomic_swap(shared + WORKER_SLOTS + thread * LINE + AWAKE, 0)
