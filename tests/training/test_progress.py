import sys
from types import SimpleNamespace

from convlens.runs import progress


def test_each_training_is_paced_by_its_own_steps(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bar = progress.Progress()
    for seconds_a_step in (1, 3):
        losses = []
        for _ in range(2):
            clock.now += seconds_a_step
            losses.append(0.5)
            bar.training("Epoch 1/1", losses, total=4)
        assert f" {2 * seconds_a_step}.0 s left" in capsys.readouterr().err


def test_a_long_title_shortens_the_bar_and_not_the_numbers(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    progress.Progress().counting("30 layers, residual, seed 0", 500_000, 1_000_000)
    line = capsys.readouterr().err
    assert len(line) < 80
    assert line.endswith("[=====     ]  50%  500,000 of 1,000,000 images")
