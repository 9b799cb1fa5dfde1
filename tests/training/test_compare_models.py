"""`compare` on saved and pretrained models, and its paired test."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from commands import run as command
from hub import weights_or_skip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy_data import bars, write_class_folders

import convlens
from convlens.errors import DataError
from convlens.experiments.significance import paired_p_value
from convlens.runs.run import Run


def fit(out, data, model="mlp", **options):
    return convlens.fit(model, data, out=out, verbose=False, **{"epochs": 3} | options)


def compare(data, *models, **options):
    return convlens.compare(data=data, models=models, verbose=False, **options)


@pytest.fixture
def scored(monkeypatch):
    """Each run that is scored, with its test images."""
    calls, score = [], Run.score
    monkeypatch.setattr(Run, "score", lambda *given: calls.append(given[:2]) or score(*given))
    return calls


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(1, 8))
def test_the_p_value_is_the_share_of_all_swaps(seed, seeds, count):
    random = np.random.default_rng(seed)
    one, other = random.random((seeds, 20)) < 0.8, random.random((1, 20)) < 0.5
    groups = random.integers(count, size=20)
    leads = np.bincount(groups, one.mean(axis=0) - other[0], count)
    sums = np.array(list(itertools.product([-1, 1], repeat=count))) @ leads
    expected = np.mean(np.abs(sums) >= abs(leads.sum()) - 1e-9)
    assert paired_p_value(one, other, 7 * groups) == pytest.approx(expected)


def test_for_single_images_it_is_mcnemars():
    stats = pytest.importorskip("scipy.stats")
    one = np.arange(10_000)[None] >= 410
    other = np.arange(10_000)[None] < 10_000 - 480
    expected = stats.binomtest(410, 890).pvalue
    assert paired_p_value(one, other, np.arange(10_000)) == pytest.approx(expected)


def test_runs_of_two_sizes_and_seeds_meet_only_images_that_neither_saw(scored):
    folder = write_class_folders(Path("bars"), count=300)
    fit("a", folder), fit("b", folder, seed=1, size=12)
    scored.clear()
    found = json.loads(command("compare", "--models", "a", "b", "--json").stdout)
    (_, first), (_, second) = scored
    tests = [set(convlens.data.load(folder.resolve(), seed=seed).test.names) for seed in (0, 1)]
    assert list(first.names) == list(second.names)
    assert set(first.names) >= tests[0] & tests[1]
    assert not any(np.isin(split.fingerprints, run.trained_on).any() for run, split in scored)
    assert found["test_images"] == len(first)
    for result in found["results"]:
        low, high = result["test_accuracy_interval"]
        assert (result["kind"], low <= result["test_accuracy"] <= high) == ("saved", True)
    assert Image.open(found["figure"]).width > 400


def test_a_run_scores_as_it_did_and_a_new_net_trains_on_none_of_its_test():
    folder = write_class_folders(Path("bars"), count=200)
    run = fit("a", folder, seed=3)
    comparison = compare(folder, run, "one-block", epochs=1, seeds=2)
    assert comparison.results[0].test_accuracy == run.test_accuracy
    assert comparison.test_images == run.result.images == 200 - comparison.train_images
    assert [len(result.trials) for result in comparison.results] == [1, 2]
    comparison.save("both.png")


def test_a_real_gap_is_called_one_and_an_export_equals_its_run():
    pytest.importorskip("onnx")
    fit("good", "sample", "one-block", epochs=1), fit("poor", "sample", epochs=1, lr=1e-4)
    command("export", "good", "--out", "good.onnx")
    comparison = compare("sample", "good", "poor", "good.onnx")
    found = {tuple(x["models"]): x for x in comparison.to_json()["differences"]}
    assert (found["good", "poor"]["differ"], found["good", "good.onnx"]["differ"]) == (True, False)
    assert found["good", "good.onnx"]["p_value"] == 1
    assert "differ by more than chance" in " ".join(str(comparison).split())


def test_test_images_that_a_run_saw_are_left_out_even_of_the_users_own_split():
    (images, labels), test = bars(100), bars(30, seed=1)
    fit("a", ((images, labels), test))
    fit("b", ((np.r_[images, test[0][:10]], np.r_[labels, test[1][:10]]), bars(8, seed=2)))
    assert compare(((images, labels), test), "a", "b").test_images == 20
    with pytest.raises(DataError, match="new to all"):
        compare((test, (images, labels)), "a", "b")


@pytest.mark.pretrained
def test_a_pretrained_net_gets_a_new_last_layer_unless_the_classes_are_imagenets():
    weights_or_skip("resnet18"), weights_or_skip("mobilenet_v3_large")
    nets = "resnet18", "mobilenet_v3_large"
    own = compare(write_class_folders(Path("bars"), count=40), *nets, pretrained=True, size=64)
    assert [result.kind for result in own.results] == ["pretrained"] * 2
    assert min(result.test_accuracy for result in own.results) > 0.8

    folder = write_class_folders(Path("known"), ("tench", "n01443537"), count=10)
    known = compare(folder, *nets, pretrained=True)
    assert [result.kind for result in known.results] == ["saved"] * 2
    assert (known.test_images, known.results[0].parameters) == (10, 11_689_512)
