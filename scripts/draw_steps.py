"""Draws the pictures of docs/steps.md.

python scripts/draw_steps.py
"""

import subprocess
import sys
from pathlib import Path

from PIL import Image

from convlens.explain import steps

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
MOST_WIDTH = 1400

PICTURES = {
    "steps.gif": {},
    "steps-padding.png": {"kernel": "edge", "padding": 2, "dilation": 2, "stride": 2, "show": [2]},
    "steps-channels.png": {
        "input": "1 2 0; 0 1 3; 2 1 0 | 0 -1 1; 2 0 1; 1 3 -2",
        "kernel": "1 0; 0 -1 | 2 1; -1 0",
        "bias": 0.5,
        "show": [1, 4],
    },
    "steps-photo.png": {"input": "sample", "kernel": "sobel_x", "at": (60, 140), "show": [7]},
    "steps-pooling.png": {"pool": "max", "show": [1, 3]},
    "steps-transposed.png": {
        "input": "1 2; 3 -1",
        "kernel": "1 2; 0 -1",
        "transposed": True,
        "show": [1, 2],
    },
    "steps-im2col.png": {"im2col": True, "show": [5]},
    "steps-backward.png": {"backward": True, "show": [1, 2]},
}


def shrink(path):
    """Fewer pixels and colours keep the repository small."""
    with Image.open(path) as original:
        picture = original.convert("RGB")
    picture.thumbnail((min(MOST_WIDTH, picture.width * 2 // 3), picture.height))
    picture.quantize().save(path, optimize=True)


for name, options in PICTURES.items():
    steps(**options).save(IMAGES / name)
lesson = [sys.executable, ROOT / "examples" / "x_and_o.py", "--picture", IMAGES / "x-and-o.png"]
subprocess.run(lesson, check=True)
for name in [*PICTURES, "x-and-o.png"]:
    if name.endswith(".png"):
        shrink(IMAGES / name)
