"""`load`: from any source to a `Data`."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from convlens.data.parts import Data, Numbered, Part
from convlens.errors import DataError


def load(
    source: Any,
    *,
    size: int | tuple[int, int] | None = None,
    seed: int = 0,
    encoding: str | None = None,
    skip_bad: bool = False,
) -> Data:
    """Read a data set. So far: "sample", and a folder of gzipped IDX files."""
    folder = Path(__file__).parent / "sample" if source == "sample" else Path(source)
    parts = []
    for prefix in ("train", "t10k"):
        path = folder / f"{prefix}-images-idx3-ubyte.gz"
        if not path.exists():
            raise DataError(f"{path} does not exist.")
        images = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
        packed = (folder / f"{prefix}-labels-idx1-ubyte.gz").read_bytes()
        labels = np.frombuffer(gzip.decompress(packed), np.uint8, offset=8).astype(np.int64)
        names = Numbered(str(path), np.arange(len(labels)))
        parts.append(Part(images.reshape(-1, 28, 28, 1), labels, names))
    split = {"method": "own", "description": "The source's own training and test parts."}
    return Data(parts[0], parts[1], [str(digit) for digit in range(10)], split, str(source))
