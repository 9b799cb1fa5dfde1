import signal

import numpy as np
import pytest
from hub import weights_or_skip
from PIL import Image
from toy_data import bars, weights_of

import convlens
from convlens import fit, load_run, models, nn
from convlens.errors import ArgumentError, RunError, ShapeError, UnsupportedError
from convlens.models.published import MEAN
from convlens.runs.progress import Progress
from convlens.training.transfer import backbones

DATA = bars(20, side=32)
SMALL = {"size": 32, "pretrained": True}  # a quick size, at which it is not the default
HEAD = {"fc.weight", "fc.bias"}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A ResNet-18 with 1000 classes. Random features serve these tests, and need no download."""
    convlens.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    convlens.save(models.resnet18().state_dict(), path)
    return path


def changed(run, weights):
    before = {key: x.numpy().tobytes() for key, x in convlens.load(weights).items()}
    return {key for key, after in weights_of(run).items() if after != before[key]}


def write_photos(root, height, width):
    for name in ("a/1", "a/2", "b/1", "b/2"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (width, height)).save(root / f"{name}.png")
    return root


@pytest.mark.parametrize(
    ("model", "stored", "asked", "reading", "shape"),
    [
        (None, (96, 96), None, {}, (3, 224, 224)),
        (None, (300, 400), None, {}, (3, 224, 224)),
        (None, (95, 400), None, {}, None),
        (None, (300, 400), False, {}, None),
        (None, (300, 400), None, {"size": 64}, None),
        (None, (300, 400), None, {"size": [96, 160]}, (3, 96, 160)),
        (None, (32, 32), True, {}, (3, 128, 128)),
        ("resnet50", (300, 400), None, {}, (3, 224, 224)),
        ("resnet50", (32, 32), None, {}, None),
        ("resnet34", (300, 400), None, {}, None),
        ("photo-cnn", (300, 400), None, {}, None),
        (nn.Linear(2, 2), (300, 400), None, {}, None),
    ],
)
def test_when_a_pretrained_net_is_used(tmp_path, model, stored, asked, reading, shape):
    folder = write_photos(tmp_path / "photos", *stored)
    assert backbones.pretrained_shape(model, None, asked, folder, reading, False) == shape


def test_the_stored_size_of_arrays(tmp_path):
    images, labels = bars(8, side=100)
    np.savez(tmp_path / "set.npz", images=images, labels=labels)
    for source in (tmp_path / "set.npz", (images, labels), convlens.data.load((images, labels))):
        assert backbones.stored_size(source, {}) == (100, 100)


def test_only_the_last_layer_learns_from_features_that_are_computed_once(weights, monkeypatch):
    seen, call = [], convlens.data.Preprocessing.__call__
    monkeypatch.setattr(
        convlens.data.Preprocessing, "__call__", lambda p, x: seen.append(len(x)) or call(p, x)
    )
    run = fit(None, DATA, weights=weights, **SMALL)
    assert sum(seen) <= 2 * 20 < run.recipe.epochs * 20
    assert changed(run, weights) == HEAD
    assert run.preprocessing.mean == MEAN
    opened = load_run(run.path)
    assert opened.recipe == run.recipe
    assert opened.recipe.weights == str(weights)
    labels = [int(prediction.label) for prediction in opened.predict(DATA[0][..., None])]
    assert np.mean(labels == DATA[1]) >= 0.9


def test_fine_tuning_changes_every_layer_and_its_run_can_go_on(weights):
    run = fit("resnet18", DATA, weights=weights, fine_tune=True, epochs=1, batch_size=4, size=32)
    assert changed(run, weights) >= {key for key, _ in run.model.named_parameters()}
    further = fit(run.path, DATA, epochs=1)
    assert further.recipe.fine_tune
    assert further.recipe.lr == run.recipe.lr <= 1e-4


def stop_after(step, monkeypatch, **options):
    def press(self, title, losses, total):
        if len(losses) == step:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Progress, "training", press)
            with pytest.raises(KeyboardInterrupt):
                fit(None, DATA, out="run", **options)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_resuming_is_exact(weights, fine_tune, monkeypatch):
    options = {"weights": weights, "fine_tune": fine_tune, "flip": True, **SMALL}
    options |= {"epochs": 1, "batch_size": 6}
    stop_after(2, monkeypatch, **options)
    resumed = fit(None, DATA, out="run", resume=True)
    unbroken = fit(None, DATA, **options)
    assert weights_of(resumed) == weights_of(unbroken)
    assert (resumed.history, resumed.recipe) == (unbroken.history, unbroken.recipe)


def test_resuming_refuses_other_frozen_weights(weights, monkeypatch):
    stop_after(1, monkeypatch, weights=weights, **SMALL)
    state = convlens.load(weights)
    state["layer4.1.bn2.bias"] += 1
    convlens.save(state, "other")
    with pytest.raises(RunError, match="other pretrained weights"):
        fit(None, DATA, out="run", resume=True, weights="other")


def test_a_module_built_on_pretrained_weights_is_recognised(weights):
    model = models.resnet18(weights=weights).requires_grad_(False)
    model.fc = nn.Linear(512, 2)
    run = fit(model, DATA, size=32)
    assert run.model is model
    assert run.recipe.is_frozen
    assert changed(run, weights) == HEAD
    model.layer4.requires_grad_(True)
    assert fit(model, DATA, size=32, epochs=2).recipe.fine_tune
    assert "layer3.0.conv1.weight" not in changed(run, weights)
    assert "layer4.0.conv1.weight" in changed(run, weights)


def test_a_classic_net_from_scratch_takes_grey_images():
    run = fit("resnet18", DATA, epochs=1)
    assert not run.recipe.pretrained
    assert run.input_shape == (1, 32, 32)


def test_mistakes(weights):
    with pytest.raises(ArgumentError, match="one or two whole numbers"):
        fit(None, DATA, size=(3, 128, 128))
    with pytest.raises(UnsupportedError, match="no pretrained weights for photo-cnn"):
        fit("photo-cnn", DATA, pretrained=True)
    with pytest.raises(ArgumentError, match="Sequential has no pretrained weights"):
        fit(models.photo_cnn(num_classes=2), DATA, **SMALL)
    with pytest.raises(ArgumentError, match="Drop one"):
        fit(None, DATA, fine_tune=True, pretrained=False)
    with pytest.raises(ShapeError, match="another net than resnet34"):
        fit("resnet34", DATA, weights=weights, **SMALL)


@pytest.mark.pretrained
def test_ants_and_bees(shared):
    weights_or_skip("efficientnet_b0")
    assert fit(None, shared / "ants-bees.zip").test_accuracy >= 0.95


@pytest.mark.pretrained
def test_the_cifar_sample(shared):
    weights_or_skip("mobilenet_v3_large")
    assert fit(None, shared / "cifar10-sample.zip").test_accuracy >= 0.8
