import sys
from types import SimpleNamespace

from convlens.training import progress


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
