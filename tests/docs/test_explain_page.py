import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_page_runs_and_has_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "explain.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert (tmp_path / "seven.png").is_file()
    assert all((DOCS / name).is_file() for name in re.findall(r"\((images/.*?)\)", page))
