import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import as_json, run
from PIL import Image, ImageDraw
from toy_data import bars, write_class_folders
from typer.main import get_command

import convlens
from convlens.cli.app import app
from convlens.cli.options import MODEL_HELP
from convlens.models.catalog import BUILT_IN
from convlens.runs.predictions import Prediction, as_table, write_csv

CLASSES = ["=1+1", "[red]猫"]
NET = """
from convlens import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        print("building")
        self.fc = nn.Linear(256, 2)

    def forward(self, x):
        return self.fc(x.flatten(1))

class Typo(Net):
    def forward(self, x):
        return undefined(x)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_class_folders(folder / "photos", CLASSES)
    convlens.fit("two-block", folder / "photos", epochs=8, out=folder / "run")
    (folder / "net.py").write_text(NET)
    return folder


@pytest.fixture(autouse=True)
def _own_folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "convlens", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: convlens" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "llvmlite", "PIL", "matplotlib"}


def test_the_help_names_every_built_in_model():
    assert {name.removesuffix("_bn") for name in BUILT_IN} <= set(re.split("[ ,.]", MODEL_HELP))


def test_the_manual_lists_every_command():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
    listed = re.findall(r"^\| \[`(\w+)", manual, re.MULTILINE)
    assert sorted(listed) == sorted(get_command(app).commands)


@pytest.mark.parametrize(
    ("encoding", "shape"), [("ascii", "1x16x16"), ("cp1252", "1×16×16"), ("gbk", "1×16×16")]
)
def test_a_console_that_lacks_some_letters(encoding, shape):
    command = [sys.executable, "-m", "convlens", "train", "photos", "--epochs", "1"]
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert shape in done.stderr.decode(encoding).replace(" ", "")
    assert "[red]猫".encode(encoding, "backslashreplace") in done.stdout


def test_train():
    result = as_json("train", "photos", "--epochs", 1, "--size", 20, "--no-augment", "--seed", 4)
    data = convlens.data.load("photos", size=20, seed=4)
    assert result["train_images"] + result["validation_images"] == len(data.train)
    assert result["test_images"] == len(data.test)
    assert result["validation_images"] > 0
    assert {"val_loss", "val_accuracy"} <= result["history"][0].keys()
    assert (result["classes"], Path(result["run"])) == (CLASSES, Path("runs/1"))
    assert 0 <= result["test_accuracy"] <= 1
    assert (result["recipe"]["shift"], result["recipe"]["seed"]) == (0, 4)
    assert convlens.load_run("runs/1").input_shape == (1, 20, 20)
    assert as_json("train", "--resume", "runs/1") == result


def test_train_with_no_argument_ends_with_commands_to_try():
    result = run("train", "--model", "mlp", "--epochs", 1)
    assert "Test accuracy" in result.stdout
    assert "convlens predict" in result.stdout
    assert "Epoch 1/1" in result.stderr


def test_evaluate():
    result = as_json("evaluate", "run", "photos")
    tested = len(as_json("inspect", "photos")["test_names"])
    assert (result["images"], result["classes"]) == (tested, CLASSES)
    assert result["accuracy"] == np.trace(result["confusion"]) / tested > 0.9
    shown = run("evaluate", "run", "photos")
    assert "[red]猫" in shown.stdout
    assert f"Left out {80 - tested} images" in shown.stderr


def test_predict():
    predictions = as_json("predict", "run", "photos", "photos/=1+1/0.png", "--csv", "labels.csv")
    assert len(predictions) == 81
    assert np.mean([p["label"] == Path(p["path"]).parent.name for p in predictions]) > 0.9
    assert all(0.5 <= p["probability"] <= 1 for p in predictions)
    assert (
        Path("labels.csv")
        .read_bytes()
        .startswith(b"\xef\xbb\xbfpath,label,probability,unfamiliar\r\n")
    )
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert {row["label"] for row in csv.DictReader(stream)} == {"'=1+1", "[red]猫"}
    assert run("predict", "run", "photos", "--csv", "labels.csv").exit_code == 0


@pytest.mark.parametrize("name", ["=A1", "+1", "-2+3", "@SUM(1)", "\t=A1", "\r=A1", " =A1"])
def test_no_name_is_a_formula(name):
    write_csv([Prediction(name, name, 0.5)], "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert list(csv.reader(stream))[1] == ["'" + name, "'" + name, "0.5", "false"]


def test_names_line_up_and_cannot_steer_the_terminal():
    rows = [Prediction("猫猫.png", "a", 1), Prediction("\x1b[2J.png", "b", 0.5)]
    assert as_table(rows).splitlines()[1:] == [
        "猫猫.png     a           >99.9%",
        "\\x1b[2J.png  b            50.0%",
    ]


def test_the_weights_of_a_run_bring_its_classes_and_preprocessing():
    weights = ("--weights", "run/weights.safetensors")
    expected = as_json("evaluate", "run", "photos")
    assert as_json("evaluate", "two-block", "photos", *weights) == expected
    assert as_json("predict", "two-block", "photos", *weights)[0]["label"] == CLASSES[0]


def test_bare_weights():
    shutil.copy("run/weights.safetensors", "w.safetensors")
    result = as_json("evaluate", "two-block", "photos", "--weights", "w.safetensors")
    assert (result["classes"], result["images"]) == (CLASSES, 80)
    words = ("predict", "two-block", "photos", "--weights", "w.safetensors")
    assert "--input" in run(*words).stderr
    assert {p["label"] for p in as_json(*words, "--input", "1x16x16")} <= {"0", "1"}


def test_a_model_from_a_file_opens_again_without_it():
    folder = as_json("train", "photos", "--model", "net.py:Net", "--epochs", 1)["run"]
    expected = as_json("summary", "net.py:Net", "--input", "1x16x16")
    Path("net.py").unlink()
    assert as_json("summary", folder)["parameters"] == expected["parameters"] == 514
    assert (
        as_json("evaluate", folder, "photos")["images"]
        == as_json("inspect", "photos")["test_images"]
    )


def test_summary():
    result = as_json("summary", "lenet5")
    assert result["parameters"] == 61_706
    assert result["macs"] > result["parameters"]
    assert {"name", "type", "output_shape", "receptive_field"} <= result["layers"][0].keys()
    assert "Conv2d" in run("summary", "two-block", "--input", "3×64×64").stdout
    assert as_json("summary", "net.py:Net", "--input", "2x128")["macs"] == 512


def test_a_photo_of_a_digit_on_paper():
    convlens.fit(epochs=1, out="digits")
    photo = Image.new("RGB", (800, 600), (225, 220, 205))
    ImageDraw.Draw(photo).line([(500, 120), (640, 115), (560, 350)], (40, 40, 90), 12)
    photo.save("seven.jpg")
    result = run("predict", "digits", "seven.jpg", "--json")
    assert json.loads(result.stdout)[0]["label"] == "7"
    assert "inverted" in result.stderr


def test_inspect():
    Path("photos/README.txt").touch()
    result = as_json("inspect", "photos", "--out", "sheet.png")
    assert (result["images"], result["shape"]) == (80, [1, 16, 16])
    assert result["counts"] == dict.fromkeys(CLASSES, 40)
    assert Image.open("sheet.png").width > 200
    shown = run("inspect", "photos").stdout
    assert "README.txt" in shown
    assert "[red]猫" in shown


@pytest.mark.parametrize(
    "words",
    ["train photos --epochs 1", "evaluate run photos", "predict run photos", "inspect photos"],
)
def test_every_command_takes_skip_bad(words):
    Path("photos/=1+1/cut.png").write_bytes(b"\x89PNG")
    refused = run(*words.split())
    assert refused.exit_code == 1
    assert "cut.png" in refused.stderr
    assert run(*words.split(), "--skip-bad").exit_code == 0


def test_a_table_in_another_encoding():
    rows = [f"{'猫狗'[y]},{','.join(map(str, x.ravel()))}" for x, y in zip(*bars(20), strict=True)]
    Path("table.csv").write_text("\n".join(rows), encoding="gbk")
    assert "--encoding" in run("train", "table.csv").stderr
    result = as_json("train", "table.csv", "--encoding", "gbk", "--epochs", 1)
    assert sorted(result["classes"]) == ["狗", "猫"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train [/no]where", "[/no]where"),
        ("train photos --out run", "already holds a run"),
        ("train photos --out net.py/run", "cannot be written"),
        ("train photos --size big", "--size is a side"),
        ("train photos --device gpu", "no device called"),
        ("train photos --model net.py:Typo", "net.py, line 15: NameError"),
        ("train photos --model mlp --lr 1e30", "Lower the learning rate"),
        ("train photos --weights gone", "no file of weights"),
        ("train photos --weights net.py", "not a safetensors file"),
        ("train sample --augment crops --no-augment", "Drop one"),
        ("train sample --augment blur", "List any of shifts"),
        ("evaluate lenet5 photos", "has not been trained"),
        ("predict resnet34 photos", "pretrained weights: resnet18"),
        ("evaluate photos run", "is not a run"),
        ("predict net.py:Net photos", "has not been trained"),
        ("predict run gone.png", "gone.png"),
        ("predict run/weights.safetensors photos", "--weights"),
        ("predict run photos --csv net.py", "pass --overwrite"),
        ("inspect photos --out sheet.xyz", ".png"),
        ("summary resnet", "one of mlp"),
        ("summary mlp --input 28x28", "channels x height x width"),
        ("summary net.py:Net", "--input changes it"),
        ("summary run --input 3x9x9", "Leave out --input"),
    ],
)
def test_a_mistake_gets_a_sentence(words, message):
    result = run(*words.split(), "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.partition("Error: ")[2]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar():
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "convlens", "train", "photos", "--epochs", "1"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "\rReading  [" in shown
    assert "\rEpoch 1/1  [" in shown
