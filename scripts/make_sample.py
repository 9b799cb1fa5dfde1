"""Make the digits that the package ships: python scripts/make_sample.py MNIST_FOLDER"""

import argparse
import gzip
import struct
from pathlib import Path

import numpy as np

from convlens.data import Split, load

SAMPLE = Path(__file__).resolve().parents[1] / "src" / "convlens" / "data" / "sample"
SEED = 0


def draw(part: Split, each: int, random: np.random.Generator) -> Split:
    """Equally many of each digit, in their original order."""
    chosen = [
        random.choice(np.flatnonzero(part.labels == digit), each, replace=False)
        for digit in range(10)
    ]
    return part.take(np.sort(np.concatenate(chosen)))


def write_idx(path: Path, array: np.ndarray) -> None:
    header = struct.pack(f">HBB{array.ndim}I", 0, 0x08, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes(), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's four IDX files")
    mnist = load(parser.parse_args().mnist)
    random = np.random.default_rng(SEED)
    for prefix, part, each in (("train", mnist.train, 1000), ("t10k", mnist.test, 200)):
        sample = draw(part, each, random)
        write_idx(SAMPLE / f"{prefix}-images-idx3-ubyte.gz", sample.images[:][..., 0])
        write_idx(SAMPLE / f"{prefix}-labels-idx1-ubyte.gz", sample.labels)


if __name__ == "__main__":
    main()
