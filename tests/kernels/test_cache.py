"""The cache of compiled kernels: what its key covers, and what it survives."""

import json
import os
import shutil
import subprocess
import sys
import time

import numba
import pytest

from convlens.kernels.runtime import cache, cpu, sources

NOTICE = "compiling kernels"
SCRIPT = """
import json, pathlib, sys
import convlens
from convlens.kernels.runtime import cache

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


def test_the_key_changes_with_every_source_and_with_numba():
    files = sources.AT_IMPORT
    assert set(sources.FOLDER.rglob("*.py")) < set(files)
    assert any(repr(numba.__version__).replace("'", '"').encode() in x for x in files.values())
    keys = {cache.fingerprint(files | {path: files[path] + b"# changed"}) for path in files}
    assert len(keys | {cache.fingerprint(files)}) == len(files) + 1


def test_the_key_changes_with_the_processor_and_the_compiler(monkeypatch):
    name, features = cpu.host()
    keys = {cache.fingerprint(sources.AT_IMPORT)}
    for host in (("another", features), (name, features + ",+another")):
        monkeypatch.setattr(cpu, "host", lambda host=host: host)
        keys.add(cache.fingerprint(sources.AT_IMPORT))
    monkeypatch.setattr(cache.llvmlite, "__version__", "0")
    assert len(keys | {cache.fingerprint(sources.AT_IMPORT)}) == 4


def test_the_folder_is_named_by_the_key_and_lies_outside_the_install():
    assert cache.folder.__wrapped__().name == cache.fingerprint(sources.AT_IMPORT)
    assert not cache.folder().is_relative_to(sources.FOLDER.parent)


UPGRADE = """
import pathlib, sys
import convlens.kernels.runtime.cache as cache

root = pathlib.Path(sys.argv[1])
cache.folder = lambda: root / cache.fingerprint(cache.sources.AT_IMPORT)
if sys.argv[2] == "after import":
    import convlens.nn
if sys.argv[2] != "never":
    [path] = cache.sources.FOLDER.rglob("activations.py")
    path.write_text(path.read_text().replace("where(x < 0, 0, x)", "where(x < 0, 7, x)"))
import convlens
print(convlens.nn.ReLU()(convlens.tensor([[-1.0] * 16])).max().item())
"""


@pytest.mark.parametrize("when", ["after import", "between imports"])
def test_an_upgrade_under_a_running_program_poisons_neither_version(when, first_runs, tmp_path):
    def relu_of_minus_one(install, upgrade):
        command = [sys.executable, "-B", "-c", UPGRADE, tmp_path / "cache", upgrade]
        environment = os.environ | {"PYTHONPATH": str(tmp_path / install)}
        return float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))

    for install in ("upgraded", "old"):
        ignored = shutil.ignore_patterns("__pycache__", "*.gz")
        shutil.copytree(sources.FOLDER.parent, tmp_path / install / "convlens", ignore=ignored)
    ignored = shutil.ignore_patterns("*activate*")
    shutil.copytree(first_runs[0], tmp_path / "cache" / cache.folder().name, ignore=ignored)
    relu_of_minus_one("upgraded", when)
    assert relu_of_minus_one("upgraded", "never") == 7
    assert relu_of_minus_one("old", "never") == 0


def test_files_are_named_by_module_too(first_runs):
    assert any("pointwise.activate" in path.name for path in first_runs[0].iterdir())


def test_old_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / ("f" * 16))
    ages = {f"{days:016}": days for days in (*range(10), 40)} | {"f" * 16: 99, "mine": 99}
    for name, days in ages.items():
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - days * 86_400,) * 2)
    cache.remove_old_folders()
    recent = {f"{days:016}" for days in range(cache.MAX_FOLDERS - 1)}
    assert {path.name for path in tmp_path.iterdir()} == recent | {"f" * 16, "mine"}
