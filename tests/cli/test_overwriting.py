"""A command replaces only what convlens wrote, unless told to, and never an input."""

import os
import shutil
from pathlib import Path

import pytest
from commands import run
from data_files import write_folders
from PIL import Image

import convlens

# Each command that writes one file, and that file's endings.
WRITERS = {
    "evaluate run d --out": ".html",
    "predict run d --csv": ".csv",
    "inspect d --out": ".png .svg",
    "summary run --out": ".jpg .pdf",
    "explain run d/a/0.png --show saliency --out": ".webp",
    "explore run --image d/a/0.png --save": ".html",
    "export run --out": ".onnx",
    "steps --input d/a/0.png --show 1 --out": ".gif .html",
    "compare d --models mlp one-block --seeds 1 --epochs 1 --out": ".png",
    "filter d/a/0.png edge --out": ".npy .tif",
}
CASES = [(words, f"out{end}") for words, ends in WRITERS.items() for end in ends.split()]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    data = write_folders(folder / "d", {"a": 6, "b": 6})
    convlens.fit("one-block", data, epochs=1, out=folder / "run", verbose=False)
    return folder


@pytest.fixture(autouse=True)
def _workplace(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "work"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def succeeds(words):
    result = run(*words.split())
    assert result.exit_code == 0, result.stderr


def refusal(words):
    """It must come before any work, and change nothing."""
    before, result = contents(), run(*words.split())
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert contents() == before
    return result.stderr


def full_disk(descriptor):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize(("words", "name"), CASES)
def test_only_its_own_file_is_replaced_unasked(words, name, monkeypatch):
    if name.endswith(".onnx"):
        pytest.importorskip("onnx")
    words, out = f"{words} {name}", Path(name)
    out.write_text("mine")
    assert "--overwrite" in refusal(words)
    succeeds(f"{words} --overwrite")
    assert out.read_bytes() != b"mine"
    succeeds(words)

    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert "No space" in run(*words.split()).stderr
    assert contents() == before

    out.write_bytes(out.read_bytes() + b"edited")
    assert "--overwrite" in refusal(words)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(("words", "name"), CASES)
def test_no_link_leads_to_an_input(words, name, link):
    is_read = "d" in words.replace("/", " ").split()
    link(Path(name), "d/a/0.png" if is_read else "run/weights.safetensors")
    assert "is an input" in refusal(f"{words} {name} --overwrite")


@pytest.mark.parametrize(
    "words",
    [
        "explain run d --show patches --out d/b/0.png",
        "compare mlp-vs-cnn d --out d/a/../b/0.png",
        "inspect labels.csv --out d/b/0.png",
        "inspect stems.csv --out d/b/5.png",
        "inspect linked --out d/b/0.png",
        "predict run labels.csv --csv labels.csv",
        "predict run . --csv labels.csv",
        "predict run d --csv run/run.json",
        "predict one-block d --weights run/weights.safetensors --csv run/graph.json",
        "predict net.py:Net d --weights run --csv net.py",
        "summary run --out run/curves.png",
        "filter d edge --out d",
        "train d --model run --out run",
        "train d --weights run --out run",
    ],
)
def test_no_input_is_replaced_even_when_told(words):
    Path("labels.csv").write_text("".join(f"d/{c}/{i}.png,{c}\n" for c in "ab" for i in range(6)))
    Path("stems.csv").write_text("id,label\n4,x\n5,y\n")
    Path("net.py").write_text("# mine")
    Path("linked").mkdir()
    Path("linked/b").symlink_to("../d/b")
    assert "is an input" in refusal(f"{words} --overwrite")


def test_images_that_convlens_made_are_inputs_too():
    succeeds("filter d edge --out edges")
    assert "is an input" in refusal("inspect edges --out edges/a/0.png")
    assert "is an input" in refusal("filter edges edge --out edges")


def test_a_result_is_known_in_a_moved_folder_but_a_twin_of_a_photo_is_not():
    succeeds("summary run --out old/net.png")
    Path("old").rename("new")
    succeeds("summary run --out new/net.png")
    succeeds("filter d/a identity --out twins")
    shutil.copy("twins/0.png", "d/a/0.png")
    assert "--overwrite" in refusal("summary run --out d/a/0.png")


def test_a_picture_does_not_join_the_data():
    for words in ("inspect d --out d/a/new.png", "compare depth d --out d/figures/new.png"):
        assert "among the images" in refusal(words)


@pytest.mark.parametrize(
    "words",
    [
        "inspect d --out d/sheet.png",
        "predict run d --csv d/labels.csv",
        "summary run --out run/net.png",
        "filter d edge --out d/edges",
        "filter d/a/0.png edge",
    ],
)
def test_a_result_beside_its_inputs_can_be_made_again(words):
    succeeds(words)
    names = contents().keys()
    succeeds(words)
    assert contents().keys() == names


def test_a_batch_is_refused_whole():
    assert "--overwrite" in refusal("filter d/b sobel --out d/a")
    succeeds("filter d edge --out edges")
    Path("edges/a/0.png").unlink()
    Image.open("edges/b/5.png").rotate(90).save("edges/b/5.png")
    assert "5.png" in refusal("filter d box --out edges")


def test_a_link_stays_a_link_and_a_device_a_device():
    Path("link.png").symlink_to("target.png")
    succeeds("summary run --out link.png")
    succeeds("summary run --out target.png")
    assert Path("link.png").is_symlink()
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    succeeds("predict run d --csv pipe")
    assert b"probability" in os.read(reader, 100)
    os.close(reader)


def test_a_place_that_cannot_be_written_is_refused_first():
    Path("folder.png").mkdir()
    assert "is a folder" in refusal("compare depth --out folder.png")
    assert "not a folder" in refusal("compare depth --out d/a/0.png/under.png")


def test_a_run_is_replaced_only_when_told_and_only_by_a_finished_one():
    words = "train d --model mlp --epochs 1 --out run"
    Path("run/notes.txt").write_text("mine")
    assert "--overwrite" in refusal(words)
    assert "part of a run" in refusal("summary mlp --out run/curves.png")
    before = contents()
    assert run(*words.split(), "--overwrite", "--lr", "1e30").exit_code == 1
    assert contents().items() >= before.items()
    succeeds(f"{words} --overwrite")
    assert convlens.load_run("run").recipe.model == "mlp"
    assert contents().keys() == before.keys()
    assert b".replacement" not in Path("run/report.html").read_bytes()
    assert "holds other files" in refusal("train d --out d/a --overwrite")


def test_a_stopped_replacement_goes_on(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("convlens.training.fitting.write_run", stop)
        assert run(
            *["train", "d", "--model", "mlp", "--epochs", "1", "--out", "run", "--overwrite"]
        ).exit_code
    assert convlens.load_run("run").recipe.model == "one-block"
    succeeds("train --resume run/.replacement")
    assert convlens.load_run("run").recipe.model == "mlp"


def test_save_methods_replace_but_never_spoil(monkeypatch):
    image = convlens.zeros(3, 4, 4)
    for save in (convlens.explain.steps().save, lambda x: convlens.utils.save_image(image, x)):
        Path("mine.png").write_text("mine")
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full_disk)
            with pytest.raises((OSError, ValueError), match="No space"):
                save("mine.png")
        assert Path("mine.png").read_text() == "mine"
        save("mine.png")
        assert Image.open("mine.png").format == "PNG"
