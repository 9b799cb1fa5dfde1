"""The examples are the run's own test images, or else the user is told."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convlens
from convlens.explorer.opening import open_network


def write_photos(folder, seed=0):
    random = np.random.default_rng(seed)
    for name in ("train/a", "train/b", "test/a", "test/b"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(5):
            pixels = random.integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).save(folder / name / f"own{number}.png")


@pytest.fixture(params=["photos", "photos/train"])
def project(request, tmp_path, monkeypatch):
    write_photos(tmp_path / "project/photos")
    monkeypatch.chdir(tmp_path / "project")
    convlens.fit("mlp", request.param, epochs=1, seed=3, verbose=False)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path / "project"


def as_released(project):
    """With the path as it was typed, no checksum and no validation."""
    path = project / "runs/1/run.json"
    manifest = json.loads(path.read_text("utf-8"))
    data = manifest["data"]
    data["source"] = str(Path(data["source"]).relative_to(project.resolve()))
    del data["sha256"]
    data["train_images"] += data.pop("validation_images")
    path.write_text(json.dumps(manifest), "utf-8")


def opened(project, capsys):
    capsys.readouterr()
    network = open_network(str(project / "runs/1"))
    return network.examples, network.describe()["examplesNotice"], capsys.readouterr().err


def test_the_data_is_found_from_anywhere(project, capsys):
    examples, notice, said = opened(project, capsys)
    assert len(examples) == convlens.load_run(project / "runs/1").data["test_images"]
    assert all(example["name"].startswith("own") for example in examples)
    assert not notice
    assert "data" not in said
    write_photos(Path("photos"), seed=1)  # others, under the same name
    as_released(project)
    assert opened(project, capsys)[:2] == (examples, "")


def test_data_that_moved_with_its_run_is_found(project, capsys):
    examples, _, _ = opened(project, capsys)
    assert opened(project.rename(project.with_name("moved")), capsys)[:2] == (examples, "")


@pytest.mark.parametrize("is_released", [False, True])
def test_data_that_has_changed_or_gone_is_told(project, capsys, is_released):
    if is_released:
        as_released(project)
    write_photos(project / "photos", seed=1)
    _, notice, said = opened(project, capsys)
    assert "has changed" in notice
    assert "has changed" in said
    shutil.rmtree(project / "photos")
    _, notice, said = opened(project, capsys)
    assert "not from the model's own data" in notice
    assert "is no longer at" in said
    assert "photos" in said


def test_a_run_is_read_with_its_own_options(tmp_path, capsys):
    write_photos(tmp_path / "photos")
    (tmp_path / "photos/test/a/bad.png").write_bytes(b"no image")
    options = {"skip_bad": True, "size": 6, "out": tmp_path / "runs/1", "verbose": False}
    convlens.fit("mlp", tmp_path / "photos", epochs=1, **options)
    examples, notice, _ = opened(tmp_path, capsys)
    assert (len(examples), notice) == (10, "")


def test_a_run_from_arrays_says_that_the_examples_are_not_its_own(tmp_path, capsys):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)
    convlens.fit("mlp", (pixels, np.arange(20) % 2), epochs=1, out=tmp_path / "runs/1")
    _, notice, said = opened(tmp_path, capsys)
    assert "come with convlens" in notice
    assert "does not record" in said
