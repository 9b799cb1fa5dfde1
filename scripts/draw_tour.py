"""Runs the commands of docs/tour.md, and redraws its pictures.

python scripts/draw_tour.py PHOTOS

PHOTOS is a folder with a folder for each class, or a zip of one. Chromium must be on the PATH.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGE = (DOCS / "tour.md").read_text("utf-8")
LARGEST = (900, 800)
# The other pictures are written by a command, under the name that they have in the page.
ELSEWHERE = {"last-layer.png": "last-layer/curves.png"}


def sections():
    """The page's numbered steps, each as a list of what follows `python` on a command line."""
    for section in PAGE.split("\n## ")[1:]:
        commands = []
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL):
            if language == "python":
                commands.append(["-c", code])
            else:
                commands += [["-m", *shlex.split(line)] for line in code.splitlines()]
        yield commands


def pictures():
    return re.findall(r"\(images/tour-(.*?)\)", PAGE)


def photograph(page, picture):
    browser = shutil.which("chromium") or sys.exit("Chromium is not on the PATH.")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [
        *("--headless", "--disable-gpu", "--hide-scrollbars", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        f"--user-data-dir={picture.parent / 'browser'}",
        "--window-size=1040,1530",
        f"--screenshot={picture}",
        *(["--no-sandbox"] if is_root else []),
    ]
    subprocess.run([browser, *flags, page.as_uri()], check=True, capture_output=True)


def main(photos):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for commands in sections():
            for words in commands:
                words = [photos if word == "photos" else word for word in words]
                subprocess.run([sys.executable, *words], cwd=folder, check=True)
        photograph(folder / "digits" / "report.html", folder / "report.png")
        for name in pictures():
            with Image.open(folder / ELSEWHERE.get(name, name)) as original:
                picture = original.convert("RGB")
            # Fewer pixels and colours keep the repository small.
            picture.thumbnail(LARGEST, Image.Resampling.LANCZOS)
            picture.quantize().save(DOCS / "images" / f"tour-{name}", optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
