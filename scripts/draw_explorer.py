"""Takes the screenshot in docs/explorer.md. It needs the test extra, and Chromium on the PATH.

The page looks best with the Inter font installed.
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from convlens.explorer.opening import open_network
from convlens.explorer.server import serving

ROOT = Path(__file__).resolve().parents[1]
THREE = [
    *[(0.3, 0.26), (0.38, 0.2), (0.5, 0.17), (0.61, 0.2), (0.66, 0.28), (0.63, 0.38)],
    *[(0.55, 0.45), (0.45, 0.48), (0.57, 0.49), (0.66, 0.55), (0.7, 0.65), (0.66, 0.75)],
    *[(0.56, 0.82), (0.43, 0.83), (0.33, 0.8), (0.27, 0.74)],
]


def rounded(stroke):
    """Cuts each corner twice."""
    points = np.array(stroke)
    for _ in range(2):
        doubled = points.repeat(2, axis=0)
        points = (doubled[:-2] + 2 * doubled[1:-1] + doubled[2:]) / 4
    return points.tolist()


def main():
    sys.path.insert(0, str(ROOT / "tests"))
    import browsing

    with serving(open_network()) as address, browsing.chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1046}, color_scheme="dark")
        browsing.visit(page, address)
        browsing.draw(page, [rounded(THREE[:8]), rounded(THREE[7:])])
        page.mouse.click(*browsing.point_in(page, browsing.map_of(5, 7), 0.55, 0.45))
        page.wait_for_selector("#inspector")
        page.mouse.move(0, 0)
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    # Dropping the lowest bit of each colour cannot be seen, and makes the file smaller.
    picture = ImageOps.posterize(picture, 7)
    picture.save(ROOT / "docs" / "images" / "explorer.png", optimize=True)


if __name__ == "__main__":
    main()
