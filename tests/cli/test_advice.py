"""An error advises only options that its command has."""

import ast
from pathlib import Path

import pytest
from commands import run
from data_files import write_folders

import convlens
from convlens.cli.advice import advised_in, without_options
from convlens.cli.app import options_by_command, options_lacked_by

OPTIONS = options_by_command()


def written(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(
            part.value if isinstance(part, ast.Constant) else "X" for part in node.values
        )
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@pytest.fixture(scope="module")
def advice():
    """Every text in the source that names an option on a line after its first."""
    files = Path(convlens.__file__).parent.rglob("*.py")
    texts = {written(node) for file in files for node in ast.walk(ast.parse(file.read_bytes()))}
    return [text for text in texts if advised_in(text.partition("\n")[2])]


@pytest.mark.parametrize("command", OPTIONS)
def test_every_advised_option_exists(command, advice):
    assert len(advice) > 40
    lacking = options_lacked_by(command)
    for text in advice:
        repair = without_options(text, lacking).partition("\n")[2]
        assert set(advised_in(repair.replace("pip install --upgrade", ""))) <= OPTIONS[command]


@pytest.mark.parametrize(
    ("advice", "left"),
    [
        ("Remove it, or pass --skip-bad to go on.", "\n  Remove it."),
        ("Pass --size, or remove it.", "\n  Remove it."),
        (
            "Use larger images (--size), or another model.",
            "\n  Use larger images, or another model.",
        ),
        ("The shape is (1, 8): --size resizes them.", "\n  The shape is (1, 8)."),
        ("Rename it. Or pass --skip-bad.", "\n  Rename it."),
        ("Name it with --size.", ""),
        ("Set --size (--input here).", "\n  Set --input."),
        ("d/--size.png: broken", "\n  d/--size.png: broken"),
        ("Run `convlens train --size 8`.", "\n  Run `convlens train --size 8`."),
    ],
)
def test_the_rest_of_the_advice_stays(advice, left):
    assert without_options(f"Cause.\n  {advice}", {"--size", "--skip-bad"}) == f"Cause.{left}"


def test_a_shared_error_suits_each_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folders(Path("d"), {"a": 3, "b": 3})
    Path("d/a/cut.png").write_bytes(b"\x89PNG")
    assert "--skip-bad" in run("inspect", "d").stderr
    error = run("explore", "mlp", "--image", "d", "--save", "page.html").stderr
    assert "Repair or remove what is listed" in error
    assert set(advised_in(error)) <= OPTIONS["explore"]
