import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from toy_data import bars, weights_of

from convlens import fit, load, load_run, models, nn
from convlens.errors import RunError
from convlens.runs.progress import Progress
from convlens.runs.recipe import OPTIMIZERS
from convlens.training.learner import Learner

# Batch norm, dropout, augmentation and class weights: all that has a state or draws numbers.
DATA = bars(labels=[0] * 45 + [1] * 15)
RECIPE = {"epochs": 3, "batch_size": 12, "augment": True, "flip": True, "seed": 3}


def stop_after(step, monkeypatch, model="bn-cnn", **options):
    """Trains into `run`, and presses Ctrl-C."""

    def press(self, title, losses, total):
        if len(losses) == step:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Progress, "training", press)
            with pytest.raises(KeyboardInterrupt):
                fit(model, DATA, out="run", **RECIPE, **options)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("optimizer", "step"), [*zip(OPTIMIZERS, [6, 1, 4, 11, 12], strict=True)])
def test_ctrl_c_loses_no_step(optimizer, step, monkeypatch, capsys):
    unbroken = fit("bn-cnn", DATA, optimizer=optimizer, **RECIPE)
    stop_after(step, monkeypatch, optimizer=optimizer)
    with pytest.raises(RunError, match="unfinished"):
        load_run("run")
    resumed = fit(None, DATA, out="run", resume=True)
    assert f"after step {step} of 12" in capsys.readouterr().err
    assert weights_of(resumed) == weights_of(unbroken)
    assert resumed.history == unbroken.history
    assert not {*resumed.path.glob("checkpoint*"), *resumed.path.glob("*.lock")}


@pytest.mark.parametrize("step", [0, 6])
def test_ctrl_c_undoes_a_slow_step(step, monkeypatch, capsys):
    unbroken, find = fit("bn-cnn", DATA, **RECIPE), Learner.forward_backward

    def press_at_the_end(learner, images, labels, number):
        result = find(learner, images, labels, number)
        if number == step:
            signal.raise_signal(signal.SIGINT)
        return result

    with monkeypatch.context() as patch:
        patch.setattr("convlens.training.trainer.SLOW_STEP_SECONDS", 0)
        patch.setattr(Learner, "forward_backward", press_at_the_end)
        stop_after(-1, monkeypatch)
    resumed = fit(None, DATA, out="run", resume=True)
    assert f"after step {step} of 12" in capsys.readouterr().err
    assert weights_of(resumed) == weights_of(unbroken)


@pytest.mark.parametrize("full_at", [1, 2, 4, 6, 9])
def test_a_full_disk(full_at, monkeypatch):
    unbroken = fit("bn-cnn", DATA, **RECIPE)
    writes = iter(range(1, 100))

    def fsync(descriptor):
        if next(writes) >= full_at:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(RunError, match=r"No space left.*\n.*Make room"):
            fit("bn-cnn", DATA, out="run", **RECIPE)
    assert {path.name for path in Path("run").glob("*")} <= {
        "checkpoint.safetensors",
        "convlens.lock",
    }
    assert weights_of(fit("bn-cnn", DATA, out="run", resume=True, **RECIPE)) == weights_of(unbroken)


def test_killed_at_random_moments():
    np.savez("data.npz", images=DATA[0], labels=DATA[1])
    command = [sys.executable, "-m", "convlens", "train", "data.npz", "--model", "bn-cnn"]
    command += ["--epochs", "60", "--batch-size", "12", "--flip"]
    subprocess.run([*command, "--out", "unbroken"], check=True, capture_output=True)

    chance, kills = random.Random(0), 0
    command += ["--out", "killed", "--resume"]
    for _ in range(6):
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "latin-1"}
        with subprocess.Popen(command, **pipes) as process:
            # Once it has started, let it train a few epochs and a little more.
            marks = (line for line in process.stderr if line.startswith(("Run ", "Epoch")))
            is_reached = next(islice(marks, chance.randrange(6), None), None) is not None
            time.sleep(chance.uniform(0, 0.02))
            process.kill()
        kills += is_reached and not Path("killed/run.json").exists()
    subprocess.run(command, check=True, capture_output=True)
    assert kills >= 2
    assert weights_of(load_run("killed")) == weights_of(load_run("unbroken"))
    assert not Path("killed/checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": DATA, "resume": False}, "Add --resume"),
        ({"data": DATA, "epochs": 4}, "began with epochs 3"),
        ({"data": DATA, "model": "mlp"}, "began with model bn-cnn"),
        ({"data": DATA, "model": models.mlp((1, 16, 16), 2)}, "another model"),
        ({"data": bars(60)}, "other images or labels"),
        ({}, "data in memory"),
    ],
)
def test_a_run_goes_on_only_as_it_began(arguments, message, monkeypatch):
    stop_after(2, monkeypatch)
    before = Path("run/checkpoint.safetensors").read_bytes()
    with pytest.raises(RunError, match=message):
        fit(**{"out": "run", "resume": True} | arguments)
    assert Path("run/checkpoint.safetensors").read_bytes() == before


def test_a_checkpoint_never_runs_a_file_by_itself(monkeypatch):
    Path("net.py").write_text("from convlens.models import mlp")
    stop_after(2, monkeypatch, model="net.py:mlp")
    with pytest.raises(RunError, match="Give it again"):
        fit(None, DATA, out="run", resume=True)
    resumed = fit("net.py:mlp", DATA, out="run", resume=True)
    assert weights_of(resumed) == weights_of(fit("mlp", DATA, **RECIPE))


@pytest.mark.parametrize("place", [3, 500, -1])
def test_a_damaged_checkpoint_is_refused(place, monkeypatch):
    stop_after(2, monkeypatch)
    content = bytearray(Path("run/checkpoint.safetensors").read_bytes())
    content[place] ^= 1
    Path("run/checkpoint.safetensors").write_bytes(content)
    with pytest.raises(RunError, match=r"checkpoint\.safetensors is damaged"):
        fit(None, DATA, out="run", resume=True)


def test_a_checkpoint_of_format_1_ends_as_the_release_would():
    """The release stopped it at step 6 of 16. Here it is stopped once more."""
    stored = Path(__file__).parent / "format-1-checkpoint"
    Path("run").mkdir()
    shutil.copy(stored / "checkpoint.safetensors", "run")
    layers = nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten()
    model, data = nn.Sequential(*layers, nn.Linear(72, 2)), bars(60, side=8)
    with pytest.raises(ZeroDivisionError):
        fit(model, data, out="run", resume=True, callbacks=[lambda x: 1 / (x["epoch"] - 3)])
    run = fit(model, data, out="run", resume=True)
    for key, expected in load(stored / "final-weights.safetensors").items():
        np.testing.assert_allclose(model.state_dict()[key].numpy(), expected.numpy(), atol=1e-5)
    assert [entry["val_loss"] for entry in run.history] == [None] * 4


def test_nothing_to_resume():
    with pytest.raises(RunError, match="no unfinished run"):
        fit(resume=True)
    with pytest.raises(RunError, match="no checkpoint in typo"):
        fit(out="typo", resume=True)
