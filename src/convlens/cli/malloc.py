"""Tunes the C allocator. That affects the whole process, so only the command does it."""


def raise_mmap_threshold() -> None:
    """Makes glibc reuse the memory of NumPy's temporary arrays, which saves their page faults.

    glibc maps fresh pages for each large block, and raises its threshold for "large" to the size of
    any such block that is freed. This one is never written, so it takes no memory.
    """
    bytes(16 << 20)
