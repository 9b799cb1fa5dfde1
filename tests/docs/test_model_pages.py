"""The pages' Python blocks run, in order, and their assertions hold."""

import json
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def run(page):
    names = {}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page}, block {number}", "exec"), names)
    return names


def test_the_numpy_network_learns_as_nn_does():
    assert run("from-scratch.md")["loss"] < 0.1


def test_the_summary_page_shows_the_real_table(capsys):
    run("summary.md")
    assert [capsys.readouterr().out] == blocks("summary.md", "text")


def test_the_format_page_shows_a_real_node():
    [shown] = blocks("graph-format.md", "json")
    assert json.loads(shown) in run("graph-format.md")["description"]["graphs"]["eval"]["nodes"]
