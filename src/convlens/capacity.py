"""Refuses work that this machine's memory cannot hold, before any of it is allocated."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from convlens.errors import CapacityError


def require_memory(size: float, what: str, repair: str) -> None:
    if size > memory_limit():
        raise CapacityError(
            f"{what} would need {gigabytes(size)} of memory or more, and there is "
            f"{gigabytes(memory_limit())}.\n  {repair}"
        )


@cache
def memory_limit() -> float:
    """In bytes: the machine's, the container's or `ulimit -v`, whichever is least."""
    if os.name != "posix":  # Windows refuses an allocation that it cannot back
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return min(limit for limit in limits if limit > 0)


def gigabytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GB"
