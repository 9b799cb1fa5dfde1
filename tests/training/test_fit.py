import json
from pathlib import Path

import numpy as np
import pytest
from toy_data import bars, weights_of

import convlens
from convlens import fit, nn
from convlens.data import Preprocessing, load
from convlens.errors import ArgumentError, RunError, ShapeError
from convlens.runs.recipe import OPTIMIZERS
from convlens.training.defaults import choose_recipe


class Branched(nn.Module):
    def __init__(self, outputs=2):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.drop = nn.Dropout(0.2)
        self.fc = nn.Linear(8 * 16 * 16, outputs)

    def forward(self, x):
        x = nn.functional.relu(self.norm(self.conv(x))) + x
        return self.fc(self.drop(x.view(len(x), -1)))


def test_the_shipped_digits_reach_98_percent():
    run = fit()
    assert run.test_accuracy >= 0.98
    assert (run.path, run.data["train_images"], run.result.images) == (Path("runs/1"), 9000, 2000)
    assert run.data["validation_images"] == 1000
    assert run._repr_png_().startswith(b"\x89PNG")


def test_a_users_module_is_trained_in_place():
    model = Branched()
    run = fit(model, bars(), epochs=4)
    assert run.model is model
    assert not model.training
    assert run.test_accuracy > 0.9
    assert [entry["epoch"] for entry in run.history] == [1, 2, 3, 4]
    assert run.history[-1]["train_loss"] < run.history[0]["train_loss"]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_learns_at_its_default_rate(optimizer):
    assert fit("two-block", bars(200), epochs=5, optimizer=optimizer).test_accuracy > 0.9


def test_the_seed_decides_the_weights():
    first, again, other = (fit("bn-cnn", bars(40), epochs=1, seed=seed) for seed in (1, 1, 2))
    assert weights_of(first) == weights_of(again) != weights_of(other)


def test_the_callers_random_numbers_are_left_alone():
    convlens.manual_seed(5)
    expected = convlens.rand(3).tolist()
    convlens.manual_seed(5)
    fit("mlp", bars(), epochs=1)
    assert convlens.rand(3).tolist() == expected


def test_test_images_never_steer_training():
    tests = [bars(30, seed=1), (255 - bars(50, seed=2)[0], np.arange(50) // 49)]
    first, second = (fit(None, (bars(), test), epochs=2) for test in tests)
    assert weights_of(first) == weights_of(second)
    assert first.preprocessing == second.preprocessing


@pytest.mark.parametrize("from_run", [False, True])
def test_batch_norm_statistics_match_the_final_weights(from_run):
    data = load((bars(64), bars(20, seed=1)))
    start = fit(Branched(), data, epochs=1).path if from_run else Branched()
    run = fit(start, data, epochs=1, batch_size=32, lr=0.3, augment=False)
    with convlens.no_grad():
        maps = run.model.conv(convlens.tensor(run.preprocessing(data.train.images))).numpy()
    norm = run.model.norm
    np.testing.assert_allclose(norm.running_mean.numpy(), maps.mean((0, 2, 3)), atol=0.02)
    np.testing.assert_allclose(norm.running_var.numpy(), maps.var((0, 2, 3)), rtol=0.05)
    assert from_run or norm.momentum == 0.1


@pytest.mark.parametrize(("count", "batch_size"), [(33, 32), (5, 2), (2, 64)])
def test_a_last_batch_of_one_image(count, batch_size):
    run = fit("grey-cnn", (bars(count), bars(4, seed=1)), epochs=1, batch_size=batch_size)
    assert run.result.images == 4


def test_a_rare_class_is_learned_and_shown():
    labels = [0] * 190 + [1] * 10
    run = fit(None, (bars(labels=labels), bars(labels=labels, seed=1)))
    assert run.recipe.class_weights == [1, 19]
    assert run.result.recall["1"] >= 0.9
    assert run.result.counts == {"0": 190, "1": 10}
    assert 'Always guessing "0" would score 95%' in str(run)


def test_data_too_small_for_a_test_part():
    run = fit("mlp", bars(2), epochs=1)
    assert run.test_accuracy is None
    assert convlens.load_run(run.path).result is None


def test_the_recipe_is_printed_and_recorded(capsys):
    fit("mlp", bars(), epochs=2, lr=0.002, flip=True, out="run")
    printed = capsys.readouterr()
    assert not printed.out
    assert all(text in printed.err for text in ("2 epochs", "0.002", "mirroring", "Epoch 2/2"))
    recipe = json.loads(Path("run/run.json").read_text())["recipe"]
    assert (recipe["model"], recipe["lr"], recipe["flip"]) == ("mlp", 0.002, True)


def test_options_may_be_numpys_numbers():
    run = fit("mlp", bars(), epochs=np.int64(1), size=np.int64(8), flip=np.True_)
    assert convlens.load_run(run.path).data["reading"] == {"size": 8}


def test_a_final_softmax_gets_a_notice(capsys):
    fit(nn.Sequential(nn.Flatten(), nn.Linear(256, 2), nn.Softmax(1)), bars(), epochs=1)
    assert "learns better without Softmax" in capsys.readouterr().err


def test_the_recipe_follows_the_images():
    def recipe_for(data, **choices):
        return choose_recipe(data, Preprocessing.from_images(data.train.images), choices)

    grey, labels = bars(side=32)
    colour = load((np.stack([grey, grey // 2, grey // 3], axis=-1), labels))
    assert recipe_for(load("sample")).model == "digit-cnn"
    assert recipe_for(load((grey, labels))).model == "grey-cnn"
    assert recipe_for(colour).model == "photo-cnn"
    assert recipe_for(colour).shift > 0
    assert not recipe_for(colour).flip
    assert not recipe_for(colour, augment=False).augment
    assert recipe_for(colour).class_weights is None


def test_a_nan_stops_training_with_advice_and_frees_the_folder():
    with pytest.raises(RunError, match="Lower the learning rate"):
        fit("two-block", bars(), lr=1e20, optimizer="sgd", out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"epochs": 0}, ArgumentError, "epochs must be a whole number"),
        ({"batch_size": 2.5}, ArgumentError, "batch size must be a whole number"),
        ({"lr": float("nan")}, ArgumentError, "learning rate must be above 0"),
        ({"optimizer": "lion"}, ArgumentError, "Choose one of adamw"),
        ({"flip": True, "augment": False}, ArgumentError, "Drop one"),
        ({"device": "gpu"}, ArgumentError, "no device called"),
        ({"model": "lenet"}, ArgumentError, "no run or built-in model called lenet"),
        ({"model": Branched}, ArgumentError, r"Branched\(\)"),
        ({"model": Branched(3)}, ShapeError, "3 outputs, but there are 2 classes"),
        ({"model": Branched(), "size": 8}, ShapeError, "--size"),
        ({"model": nn.Conv2d(1, 2, 3)}, ShapeError, "one score for each class"),
        ({"model": Branched().requires_grad_(False)}, ArgumentError, "no parameters to train"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, error, message):
    with pytest.raises(error, match=message):
        fit(data=bars(), **arguments)
    assert not Path("runs").exists()


def test_a_run_trained_further_is_never_tested_on_what_it_saw():
    first = fit("mlp", bars(), epochs=1)
    second = fit(first.path, bars(), epochs=1, seed=1)
    assert 0 < second.result.images < first.result.images
    assert set(first.trained_on) < set(second.trained_on)
