import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from commands import run
from hub import weights_or_skip
from PIL import Image


@pytest.fixture
def insects(shared, tmp_path):
    """Three photos in each of two folders that have ImageNet's names."""
    with zipfile.ZipFile(shared / "ants-bees.zip") as archive:
        for kind in ("ant", "bee"):
            (tmp_path / "insects" / kind).mkdir(parents=True)
            names = sorted(name for name in archive.namelist() if f"val/{kind}s/" in name)
            for number, name in enumerate([name for name in names if name.endswith(".jpg")][:3]):
                (tmp_path / "insects" / kind / f"{number}.jpg").write_bytes(archive.read(name))
    return tmp_path / "insects"


@pytest.mark.parametrize(
    ("name", "parameters"), [("resnet18", 11_689_512), ("efficientnet-b0", 5_288_548)]
)
def test_summary_is_of_the_published_net(name, parameters):
    assert json.loads(run("summary", name, "--json").stdout)["parameters"] == parameters


@pytest.mark.pretrained
def test_a_name_means_the_pretrained_net(insects):
    file = weights_or_skip("efficientnet_b0")
    by_name = run("predict", "efficientnet_b0", insects, "--json")
    assert "timm/efficientnet_b0.ra_in1k" in by_name.stderr
    labels = [row["label"] for row in json.loads(by_name.stdout)]
    right = sum(np.array(labels) == ["ant"] * 3 + ["bee"] * 3)
    assert right >= 4
    by_file = run("predict", "efficientnet_b0", insects, "--weights", file, "--json")
    assert by_file.stdout == by_name.stdout
    scored = json.loads(run("evaluate", "efficientnet_b0", insects, "--json").stdout)
    assert scored["accuracy"] == right / 6


def test_a_net_with_no_published_weights_is_refused():
    result = run("predict", "resnet34", "photo.jpg")
    assert result.exit_code == 1
    assert "has not been trained" in result.stderr


def test_offline(tmp_path):
    for name in ("a/1", "a/2", "a/3", "b/4", "b/5", "b/6"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (100, 100), int(name[-1])).save(tmp_path / "photos" / f"{name}.png")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "convlens", "train", "photos"]
    done = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("HF_ENDPOINT", "--weights FILE", "--no-pretrained"))
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "runs").exists()
