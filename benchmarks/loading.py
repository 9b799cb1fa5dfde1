"""Inputs and contestants for the loading benchmarks.

Each `make_` function writes an input under a folder and returns its path. Each other function is
one side of a comparison, takes that path, and returns how many images it read. Run each side in
its own process, so that peak memory is its own.
"""

import shutil
from pathlib import Path

import numpy as np

PHOTO_SIZE = (4000, 3000)
LOADED_SIDE = 64
LARGE_SIDE = 512


def make_mnist_csv(folder: Path, mnist: Path | str) -> Path:
    """All of a source's digits in one table, with the label first."""
    from convlens.data import load

    data = load(mnist)
    path = folder / "digits.csv"
    with path.open("w") as table:
        print("label", *(f"pixel{n}" for n in range(784)), sep=",", file=table)
        for part in (data.train, data.test):
            rows = np.column_stack([part.labels, part.images[:].reshape(len(part), -1)])
            np.savetxt(table, rows, "%d", ",")
    return path


def make_photos(folder: Path, count: int = 40) -> Path:
    """12-megapixel JPEGs. Their grain gives them the few megabytes that a phone's photo has."""
    return _make_class_folders(folder / "photos", count, PHOTO_SIZE, grain=6, different=4)


def make_small_images(folder: Path, count: int) -> Path:
    """For the scaling test: make `count` and ten times `count`."""
    return _make_class_folders(folder / f"small-{count}", count, (32, 32), grain=6, different=count)


def make_large_set(folder: Path, decoded_bytes: int = 4 * 2**30) -> Path:
    count = decoded_bytes // (3 * LARGE_SIDE**2) + 1
    size = LARGE_SIDE, LARGE_SIDE
    return _make_class_folders(folder / "large", count, size, grain=0, different=count)


def _make_class_folders(
    root: Path, count: int, size: tuple[int, int], grain: int, different: int
) -> Path:
    """Past the first `different` images, files are copies, which take as long to decode."""
    from PIL import Image

    random = np.random.default_rng(0)
    paths = [root / f"class-{number % 2}" / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= different:
            shutil.copy(paths[number % different], path)
            continue
        image = Image.fromarray(random.integers(20, 236, (9, 12, 3), np.uint8)).resize(size)
        if grain:
            speckle = random.integers(-grain, grain + 1, (size[1], size[0], 1), np.int16)
            image = Image.fromarray(np.clip(np.asarray(image) + speckle, 0, 255).astype(np.uint8))
        image.save(path, quality=90)
    return root


def convlens_load(path: Path) -> int:
    from convlens.data import load

    data = load(path)
    return len(data.train) + len(data.test)


def pandas_read_csv(path: Path) -> int:
    import pandas as pd

    return len(pd.read_csv(path))


def pillow_loop(folder: Path) -> int:
    from PIL import Image

    images = []
    for path in sorted(folder.glob("*/*.jpg")):
        with Image.open(path) as image:
            images.append(np.asarray(image.convert("RGB").resize((LOADED_SIDE, LOADED_SIDE))))
    return len(np.stack(images))


def convlens_stream(folder: Path, batch_size: int = 32) -> int:
    """Load the large set at full size, then draw an epoch of shuffled, normalised batches."""
    from convlens.data import Preprocessing, load

    data = load(folder, size=LARGE_SIDE)
    preprocessing = Preprocessing.from_images(data.train.images)
    order = np.random.default_rng(0).permutation(len(data.train))
    for start in range(0, len(order), batch_size):
        preprocessing(data.train.images[order[start : start + batch_size]])
    return len(data.train) + len(data.test)
