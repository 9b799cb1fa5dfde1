"""What cannot fit is refused at once, and `inspect` and `compare` agree with `train` on sizes."""

import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import as_json, run
from data_files import noise
from PIL import Image

from convlens import capacity, filters
from convlens.cli.advice import advised_in
from convlens.cli.app import options_by_command
from convlens.errors import CapacityError


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(capacity, "memory_limit", lambda: 2**30)
    for number, pixels in enumerate(noise(0, (12, 100, 120, 3))):
        Path("d", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"d/{'ab'[number % 2]}/{number}.png")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("filter sample edge --padding 20000", "less padding"),
        ("filter sample edge --padding 3000", "less padding"),
        ("filter d edge --padding 20000 --stride 500 --out many", "less padding"),
        ("filter sample edge --dilation 20000", "smaller kernel"),
        ("steps --padding 20000", "less padding"),
        ("explain two-block d/a/0.png --input 3x20000x20000", "smaller --input"),
        ("explain two-block d/a/0.png --input 3x4000x4000", "smaller --input"),
        ("explore vgg16 --input 3x2000x2000 --save page.html", "smaller --input"),
        ("predict resnet18 d --input 3x4096x4096", "smaller --input"),
        ("train d --model two-block --size 2000", "--batch-size"),
        ("train d --fine-tune --size 2000", "--batch-size"),
        ("train --size 200 --batch-size 4000 --model bn-cnn", "--batch-size"),
        ("explain two-block d/a/0.png --input 3x1000x1000", "smaller --input"),
        ("compare depth d --size 1000", "smaller --size"),
        ("inspect d --size 20000", "4096"),
    ],
)
def test_what_cannot_fit_is_refused_at_once(words, message):
    result = run(*words.split())
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert set(advised_in(result.stderr)) <= options_by_command()[words.split()[0]]
    assert [path.name for path in Path().iterdir()] == ["d"]


def test_images_that_would_fill_the_disk_are_refused(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**30))
    assert "GB free" in run("inspect", "sample", "--size", 1000).stderr
    assert as_json("inspect", "d", "--size", 300)["shape"] == [3, 300, 300]


@pytest.mark.parametrize(
    "model", ["mlp", "two-block", "lenet5", "digit-cnn", "vgg-small", "vgg11", "net.py:net"]
)
def test_a_summary_needs_no_memory_for_its_input(model):
    Path("net.py").write_text(
        "from convlens import nn\n"
        "net = nn.Sequential(nn.Flatten(), nn.LayerNorm(12 * 10**8), nn.Linear(12 * 10**8, 100))\n"
        "nn.init.xavier_normal_(net[2].weight)\n"
    )
    tracemalloc.start()
    table = as_json("summary", model, "--input", "3x20000x20000", "--out", "net.svg")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * 2**20
    if model == "two-block":
        assert table["parameters"] == 448 + 4_640 + (32 * 5_000**2 + 1) * 10


def test_a_filter_allocates_nothing_before_it_refuses():
    photo = filters.sample_photo()
    tracemalloc.start()
    with pytest.raises(CapacityError, match="40,"):
        filters.correlate(photo, [[1]], padding=20_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**24


@pytest.mark.parametrize(
    ("words", "shape"),
    [("d", [3, 192, 192]), ("d --size 40", [3, 40, 40]), ("sample --size 96", [3, 96, 96])],
)
def test_inspect_states_the_size_that_train_uses(words, shape):
    assert as_json("inspect", *words.split())["shape"] == shape


def test_compare_uses_the_recipe_that_it_names():
    words = "compare", "d", "--models", "mlp", "one-block", "--seeds", 1, "--epochs", 5
    assert "train --no-pretrained" in " ".join(run(*words).stderr.split())
    for result in as_json(*words)["results"]:
        trained = as_json("train", "d", "--model", result["name"], "--no-pretrained", "--epochs", 5)
        assert result["recipe"] | {"seed": 0} == trained["recipe"]
        assert result["test_accuracy"] == trained["test_accuracy"]
