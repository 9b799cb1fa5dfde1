"""Only the command retunes the C allocator."""

import platform
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, sys
import convlens.engine.memory.allocator
from convlens.cli.malloc import raise_mmap_threshold

if sys.argv[1] == "True":
    raise_mmap_threshold()
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
size_and_flags = ctypes.c_size_t.from_address(libc.malloc(15 << 20) - 8).value
print(bool(size_and_flags & 2))  # glibc's flag for a block with a mapping of its own
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc's threshold")
@pytest.mark.parametrize("is_tuned", [False, True])
def test_large_blocks_come_from_the_heap_only_after_tuning(is_tuned):
    is_mapped = subprocess.check_output([sys.executable, "-c", SCRIPT, str(is_tuned)], text=True)
    assert is_mapped.strip() == str(not is_tuned)
