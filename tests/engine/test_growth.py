"""Memory returns, deep nets are planned in linear time, and long passes can be interrupted."""

import gc
import signal
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from twin_checks import RECIPES, chains, check_chain

import convlens
from convlens import nn
from convlens.engine.memory import allocator, placement
from convlens.engine.schedule import program
from convlens.kernels.runtime import runner, threads

MEGABYTE = 1 << 20


@pytest.fixture
def cache(monkeypatch):
    """The cache of blocks, empty, outside any loop, and with a limit of one megabyte."""
    monkeypatch.setattr(allocator, "IDLE_BYTES", MEGABYTE)
    monkeypatch.setattr(allocator.cache, "trimmer", None)
    monkeypatch.setattr(allocator.cache, "last_drop", -np.inf)
    allocator.cache.blocks.clear()
    return allocator.cache


def cached_bytes():
    return sum(block.size for block in allocator.cache.blocks)


def step():
    net = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 1))
    net(convlens.ones(8, 3, 64, 64)).sum().backward()


def test_one_large_block_leaves_nothing_behind(cache):
    allocator.Arena(MEGABYTE)
    assert cached_bytes() == 0


def test_a_loop_reuses_its_memory_until_a_full_collection(cache):
    for _ in range(4):
        step()
    assert cached_bytes() > 4 * MEGABYTE
    gc.collect()
    assert cached_bytes() <= MEGABYTE


def test_memory_returns_by_itself_after_a_loop(cache):
    for _ in range(4):
        step()
    deadline = time.monotonic() + 60
    while cached_bytes() > MEGABYTE and time.monotonic() < deadline:
        time.sleep(0.05)
    assert cached_bytes() <= MEGABYTE


@pytest.mark.parametrize("training", [True, False])
def test_planning_takes_as_many_steps_for_each_block_at_any_depth(training, monkeypatch):
    monkeypatch.setattr(placement, "_BUFFERS_AT_ONCE", 64)

    def lines_run(depth):
        block = lambda: (nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())  # noqa: E731
        net = nn.Sequential(*[layer for _ in range(depth) for layer in block()]).train(training)
        count = 0

        def trace(*_):
            nonlocal count
            count += 1
            return trace

        sys.settrace(trace if depth > 2 else None)
        try:
            net(convlens.ones(2, 8, 8, 8))
        finally:
            sys.settrace(None)
        return count

    lines_run(2)  # compiles the kernels
    assert lines_run(160) < 9 * lines_run(20)


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 30), st.integers(0, 30)), max_size=60))
def test_buffers_that_live_together_never_overlap(monkeypatch, cases):
    monkeypatch.setattr(placement, "_BUFFERS_AT_ONCE", 4)
    lifetimes = {program.Buffer(size): (born, born + age) for size, born, age in cases}
    end = placement._pack({buffer: buffer.size for buffer in lifetimes}, lifetimes, 16)
    used = np.zeros((61, end), int)
    for buffer, (born, dies) in lifetimes.items():
        assert 16 <= buffer.offset <= end - buffer.size
        used[born : dies + 1, buffer.offset : buffer.offset + buffer.size] += 1
    assert used.max() <= 1


@pytest.fixture
def all_programs_long(monkeypatch, fresh_plans):
    monkeypatch.setattr(program, "_LONG_PROGRAM", 0)
    monkeypatch.setattr(program, "_LONGEST_CALL", 50)


@pytest.mark.parametrize("recipe", RECIPES[2::2])
@given(data=st.data())
def test_calls_that_are_cut_up_give_the_same_numbers(all_programs_long, recipe, data):
    check_chain(data.draw(chains(recipe)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_ctrl_c_cancels_the_rest_of_a_pass(all_programs_long, monkeypatch, request):
    net, x, run = nn.Sequential(nn.BatchNorm2d(3)), convlens.ones(2, 3, 4, 4), threads.run

    def run_after_ctrl_c(address, words, parts):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while not words[runner.CANCELLED]:
            time.sleep(0.001)
        run(address, words, parts)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with monkeypatch.context() as patch:
        patch.setattr(threads, "run", run_after_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            net(x)
    assert net[0].running_mean.tolist() == [0] * 3
    assert net[0].num_batches_tracked == 0
    net(x)
    np.testing.assert_allclose(net[0].running_mean.numpy(), 0.1)
