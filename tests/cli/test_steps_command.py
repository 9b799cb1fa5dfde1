import json
import shlex

import pytest
from typer.testing import CliRunner

from convlens.cli.app import app


def run(line, *words):
    arguments = ["steps", *shlex.split(line), *map(str, words)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_with_no_arguments_it_prints_nine_windows():
    printed = run("").stdout
    assert printed.count("Step ") == 9
    assert "1×1 + 2×0 + 4×0 + 5×(-1) = -4" in printed


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("", [[-4, -4, 3], [-4, -4, 6], [7, 8, 9]]),
        ("--stride 2 --padding 1", [[-1, -3, 0], [-7, -4, 0], [0, 0, 0]]),
        ("--stride 2,1 --flip", [[4, 4, -3], [-7, -8, -9]]),
        ("--input '1 2 3 4 5 6 7 8 9' --kernel '1 1 1' --stride 3", [[6, 15, 24]]),
        ("--input '-1 2 | 3 4' --kernel '-1 | 2' --bias -0.5", [[6.5, 5.5]]),
        ("--input '1 2' --kernel 2 --kernel 3 --bias '0 1'", [[[2, 4]], [[4, 7]]]),
        ("--input '1 2' --kernel '1 1' --transposed", [[1, 3, 2]]),
        ("--input '1 2' --kernel 2 --kernel 3 --transposed", [[[2, 4]], [[3, 6]]]),
        ("--pool max --window 3 --ceil-mode", [[9, 0], [0, 0]]),
        ("--dilation 2 --im2col", [[-8, 2], [4, 5]]),
    ],
)
def test_json(line, output):
    assert json.loads(run(line, "--json").stdout)["output"] == output


def test_backward():
    result = json.loads(
        run("--input '1 2 3' --kernel '4 5' --backward --upstream '1 2' --json").stdout
    )
    assert result["kernel_gradient"] == [[5, 8]]
    assert result["input_gradient"] == [[4, 13, 10]]


@pytest.mark.parametrize("kind", ["png", "svg", "html", "gif"])
def test_files(kind, tmp_path):
    path = tmp_path / f"steps.{kind}"
    result = run("--input sample --at 60,140 --size 4 --show 1-2,9 --json --out", path)
    assert json.loads(result.stdout)["steps"] == 9
    assert str(path) in result.stderr
    assert path.stat().st_size > 1000


@pytest.mark.parametrize(
    "line",
    [
        "--input '1 2; 3'",
        "--kernel blurr",
        "--stride 1.5",
        "--padding -1",
        "--show 3-1",
        "--out a.b",
    ],
)
def test_a_mistake_is_a_sentence(line):
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")
