"""Keeps compiled kernels on disk, and loads them without importing Numba.

Numba's own cache misses a change to a helper in another file, and takes a third of a second to
open. Here a file's name comes from every kernel source and the processor, and a checksum guards
its contents.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import platformdirs
from llvmlite import binding

from convlens.kernels import processor

SOURCES = Path(__file__).parent
_DIGEST_SIZE = hashlib.sha256().digest_size
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def fingerprint(sources: Path) -> str:
    """Changes with anything that the machine code depends on."""
    facts = (llvmlite.__version__, binding.get_process_triple(), processor.host())
    digest = hashlib.sha256(repr(facts).encode())
    patterns = ("*.py", "compiler/*.py", "image/*.py")
    for path in sorted(path for pattern in patterns for path in sources.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def folder() -> Path:
    return (
        platformdirs.user_cache_path("convlens", appauthor=False) / "kernels" / fingerprint(SOURCES)
    )


def address(symbol: str, build: Callable[[Any], bytes]) -> int:
    """Where the kernel is in memory. `build` compiles it for a target machine, if need be."""
    with _lock:
        engine = _engine()
        if not engine.get_function_address(symbol):
            path = folder() / symbol
            code = _read(path)
            if code is None:
                _announce()
                code = build(_machine())
                _write(path, code)
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
        return int(engine.get_function_address(symbol))


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    code = stored[_DIGEST_SIZE:]
    return code if hashlib.sha256(code).digest() == stored[:_DIGEST_SIZE] else None


def _write(path: Path, code: bytes) -> None:
    # A reader that meets half a file sees a wrong checksum, and compiles for itself.
    with contextlib.suppress(OSError):
        path.write_bytes(hashlib.sha256(code).digest() + code)


@functools.cache
def _announce() -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
    how_often = (
        "This happens once for each kind of layer."
        if os.access(folder(), os.W_OK)
        else f"This would happen only once if {folder().parent} could be written."
    )
    print(f"convlens is compiling kernels for this processor. {how_often}", file=sys.stderr)


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = processor.host()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)


@functools.cache
def _engine() -> Any:
    machine = _machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    # Never freed: a thread may still be inside a kernel while the interpreter exits.
    engine.close = lambda: None
    return engine
