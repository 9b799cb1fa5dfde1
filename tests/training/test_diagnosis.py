import re

import numpy as np
import pytest
import typer
from toy_data import bars

from convlens import fit, nn
from convlens.cli.app import app
from convlens.data import load


def diagnosis(run):
    found = [x for x in run.notices if x.startswith(("The net ", "Layer "))]
    assert len(found) <= 1
    options = {
        name for x in typer.main.get_command(app).commands["train"].params for name in x.opts
    }
    assert set(re.findall(r"--[a-z-]+", "".join(found))) <= options
    return "".join(found)


def wide():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


@pytest.fixture(scope="module")
def digits():
    train = load("sample").train
    return train.images[::5], train.labels[::5]


def test_a_healthy_run_gets_none(digits):
    assert not diagnosis(fit(None, digits, epochs=2))
    assert not diagnosis(fit("two-block", bars(200), epochs=5))


def test_guessing(digits):
    labels = np.random.default_rng(0).permutation(digits[1])
    assert "no better than guessing" in diagnosis(fit("mlp", (digits[0], labels), epochs=2))


def test_underfitting(digits):
    assert "underfits" in diagnosis(fit("mlp", digits, epochs=2, lr=6e-4))


def test_overfitting(digits):
    random = np.random.default_rng(0)
    labels = np.where(random.random(2000) < 0.4, random.integers(10, size=2000), digits[1])
    run = fit(wide(), (digits[0], labels), epochs=25, augment=False)
    assert re.search(r"overfits.*--augment.*--epochs \d", diagnosis(run))


def test_a_dead_layer(digits):
    model = wide()
    nn.init.constant_(model[1].bias, -100)
    assert diagnosis(fit(model, digits, epochs=1)).startswith(
        "Layer 1 (Linear) is dead, since 100%"
    )
