"""The cache of compiled kernels: what its key covers, and what it survives."""

import json
import shutil
import subprocess
import sys

import pytest

from convlens.kernels import cache, processor

NOTICE = "compiling kernels"
SCRIPT = """
import json, pathlib, sys
import convlens
from convlens.kernels import cache

cache.folder = lambda: pathlib.Path(sys.argv[1])
values = convlens.nn.ReLU()(convlens.tensor([[-1.0, 2.0] * 8])).tolist()
print(json.dumps({"values": values, "numba": "numba" in sys.modules}))
"""


def start(folder):
    command = [sys.executable, "-c", SCRIPT, folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """Checks the result. Gives whether Numba was imported, and what the user was told."""
    output, notices = process.communicate(timeout=300)
    assert process.returncode == 0, notices
    result = json.loads(output)
    assert result["values"] == [[0, 2] * 8]
    return result["numba"], notices


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    """A cache that two first runs filled at once, and their reports."""
    folder = tmp_path_factory.mktemp("cache") / "not" / "there"
    processes = [start(folder), start(folder)]
    return folder, [finish(process) for process in processes]


@pytest.fixture
def warm(first_runs, tmp_path):
    return shutil.copytree(first_runs[0], tmp_path / "copy")


def test_a_first_run_says_once_that_it_compiles(first_runs):
    folder, reports = first_runs
    assert len(list(folder.iterdir())) > 1
    assert any(compiled for compiled, _ in reports)
    for compiled, notices in reports:
        assert notices.count(NOTICE) == notices.count("This happens once") == compiled


def test_a_warm_run_imports_no_numba_says_nothing_and_writes_nothing(warm):
    written = {path: path.stat().st_mtime_ns for path in warm.iterdir()}
    warm.chmod(0o555)
    try:
        assert finish(start(warm)) == (False, "")
    finally:
        warm.chmod(0o755)
    assert {path: path.stat().st_mtime_ns for path in warm.iterdir()} == written


def test_damaged_files_are_compiled_again_and_mended(warm):
    truncated, empty, altered = sorted(warm.iterdir())[:3]
    truncated.write_bytes(truncated.read_bytes()[:200])
    empty.write_bytes(b"")
    altered.write_bytes(altered.read_bytes()[:-8] + b"damaged!")
    assert finish(start(warm))[0]
    assert finish(start(warm)) == (False, "")


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    """A file is in the way, which stops even a user who may write anywhere."""
    (tmp_path / "file").write_text("mine")
    _, notices = finish(start(tmp_path / "file" / "kernels"))
    assert "could be written" in notices
    assert (tmp_path / "file").read_text() == "mine"


def test_the_key_changes_with_every_source_that_is_compiled(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "plain")
    sources = shutil.copytree(cache.SOURCES, tmp_path / "kernels", ignore=ignored)
    keys = [cache.fingerprint(sources)]
    assert keys == [cache.fingerprint(cache.SOURCES)]
    for path in sources.rglob("*.py"):
        path.write_bytes(path.read_bytes() + b"# changed\n")
        keys.append(cache.fingerprint(sources))
        assert keys[-1] not in keys[:-1], path


def test_the_key_changes_with_the_processor_and_the_compiler(monkeypatch):
    name, features = processor.host()
    keys = {cache.fingerprint(cache.SOURCES)}
    for host in (("another", features), (name, features + ",+another")):
        monkeypatch.setattr(processor, "host", lambda host=host: host)
        keys.add(cache.fingerprint(cache.SOURCES))
    monkeypatch.setattr(cache.llvmlite, "__version__", "0")
    assert len(keys | {cache.fingerprint(cache.SOURCES)}) == 4


def test_the_folder_is_named_by_the_key_and_lies_outside_the_install():
    assert cache.folder.__wrapped__().name == cache.fingerprint(cache.SOURCES)
    assert not cache.folder().is_relative_to(cache.SOURCES.parent)
