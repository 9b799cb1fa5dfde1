import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from convlens import filters

SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "x_and_o.py"


@pytest.fixture(scope="module")
def lesson():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def test_the_stages_are_what_the_filters_give(lesson):
    pages, _ = lesson.drawings([(0, 1)])
    pooled = lesson.build()[:3](pages).numpy()
    assert pages.shape == (2, 1, 9, 9)
    assert pooled.shape == (2, 3, 4, 4)
    for page, maps in zip(pages.numpy(), pooled, strict=True):
        for rows, ours in zip(lesson.KERNELS.values(), maps, strict=True):
            matches = filters.correlate(page[0], lesson.numbers(rows), padding="valid")
            assert np.array_equal(ours, filters.max_pool(matches.clip(0), ceil_mode=True))


def test_only_the_votes_learn_and_the_error_falls(lesson):
    model = lesson.build()
    kernels = model[0].weight.numpy().copy()
    errors = lesson.train(model, 100)
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < errors[0] / 10
    assert np.array_equal(model[0].weight.numpy(), kernels)
    assert not set(lesson.TRAINING_SHIFTS) & set(lesson.TEST_SHIFTS)


def test_it_tells_unseen_shifts_apart_and_draws(lesson, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["x_and_o.py", "--picture", str(tmp_path / "xo.png")])
    lesson.main()
    assert capsys.readouterr().out.endswith("test accuracy: 1.0000\n")
    with Image.open(tmp_path / "xo.png") as picture:
        assert np.asarray(picture.convert("L")).std() > 20
