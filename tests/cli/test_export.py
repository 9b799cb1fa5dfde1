import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import as_json, run
from interop_cases import import_onnxruntime
from PIL import Image
from toy_data import write_class_folders

import convlens
from convlens import nn
from convlens.interop import to_onnx, to_torch

onnx = pytest.importorskip("onnx")
onnxruntime = import_onnxruntime()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_class_folders(folder / "photos", ["across", "猫"])
    convlens.fit("two-block", folder / "photos", epochs=2, out=folder / "run")
    assert run("export", folder / "run", "--out", folder / "run.onnx").exit_code == 0
    return folder


@pytest.fixture(autouse=True)
def _own_folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))


def test_onnx_runtime_labels_images_as_predict_does():
    onnx.checker.check_model("run.onnx", full_check=True)
    session = onnxruntime.InferenceSession("run.onnx", providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    classes = json.loads(metadata["classes"])
    assert json.loads(metadata["input_shape"]) == [1, 16, 16]
    expected = as_json("predict", "run", "photos")
    pixels = np.stack([np.asarray(Image.open(row["path"])) for row in expected])
    [scores] = session.run(None, {"input": pixels[:, None].astype(np.float32) / 255})
    assert [classes[best] for best in scores.argmax(1)] == [row["label"] for row in expected]
    chances = np.exp(scores).max(1) / np.exp(scores).sum(1)
    np.testing.assert_allclose(chances, [row["probability"] for row in expected], atol=1e-4)


def test_an_export_serves_as_model():
    for ours, theirs in zip(
        *(as_json("predict", m, "photos") for m in ("run", "run.onnx")), strict=True
    ):
        assert theirs == ours | {"probability": pytest.approx(ours["probability"], abs=1e-4)}
    assert as_json("summary", "run.onnx")["parameters"] == as_json("summary", "run")["parameters"]
    assert as_json("evaluate", "run.onnx", "photos")["classes"] == ["across", "猫"]
    assert as_json("train", "photos", "--model", "run.onnx", "--epochs", 1)["test_accuracy"] > 0.5


def test_a_file_without_metadata_says_what_it_assumes():
    to_onnx(nn.Sequential(nn.Flatten(), nn.Linear(256, 2)), (1, 16, 16), "bare.onnx")
    assert "pixels of 0 to 1" in run("predict", "bare.onnx", "photos").stderr
    assert as_json("evaluate", "bare.onnx", "photos")["classes"] == ["across", "猫"]


def test_another_tools_file_is_trained_further():
    layers = nn.Conv2d(1, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    to_onnx(nn.Sequential(*layers), (1, 16, 16), "open.onnx")
    file = onnx.load("open.onnx")
    for axis in file.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "side"
    onnx.save(file, "open.onnx")
    words = "train", "photos", "--epochs", 1, "--model"
    assert "--size" in run(*words, "open.onnx").stderr
    trained = convlens.load_run(as_json(*words, "open.onnx", "--size", "8x12")["run"])
    assert (trained.input_shape, trained.classes) == ((1, 8, 12), ["across", "猫"])
    assert "takes an input of 1x16x16" in run(*words, "run.onnx", "--size", 8).stderr


def test_only_an_earlier_export_is_replaced():
    assert as_json("export", "run", "--out", "run.onnx")["input_shape"] == [1, 16, 16]
    Path("mine.onnx").write_text("my own work")
    assert "--overwrite" in run("export", "run", "--out", "mine.onnx").stderr
    assert Path("mine.onnx").read_text() == "my own work"
    assert "ends in .onnx" in run("export", "run", "--out", "model.pt").stderr
    assert "not been trained" in run("export", "mlp", "--out", "mlp.onnx").stderr
    assert "no ONNX file" in run("summary", "absent.onnx").stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "convlens[onnx]" in run("export", "run", "--out", "new.onnx").stderr
    assert "convlens[onnx]" in run("predict", "run.onnx", "photos").stderr


def test_weights_saved_by_pytorch_are_loaded():
    torch = pytest.importorskip("torch")
    torch.save(to_torch(convlens.load_run("run").model, (1, 16, 16)).state_dict(), "weights.pt")
    expected = as_json("predict", "run", "photos")
    assert as_json("predict", "run", "photos", "--weights", "weights.pt") == expected
