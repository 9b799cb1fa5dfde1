"""What is kept of images before they are resized, so that every reading size gives one split."""

import hashlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.data.store import Collector, Images, Pixels, subset

if TYPE_CHECKING:
    from PIL import Image

SIDE = 32


class Originals(NamedTuple):
    thumbnails: Images  # (N, H, W, C). Those that are larger than SIDE are shrunk when compared
    digests: NDArray[np.uint64]  # equal for images that are identical at their own size

    def take(self, rows: NDArray[np.intp]) -> "Originals":
        return Originals(subset(self.thumbnails, rows), self.digests[rows])

    @classmethod
    def of_picture(cls, image: "Image.Image") -> "Originals":
        stored = image.tobytes()
        digests = np.frombuffer(hashlib.sha256(stored).digest(), "<u8", 1)
        if image.size == (SIDE, SIDE):  # Pillow's calls would take longer than the decoding
            return cls(resized(np.frombuffer(stored, np.uint8).reshape(1, SIDE, SIDE, -1)), digests)
        return cls(thumbnail(image)[None], digests)


class OriginalsCollector:
    """Joins blocks of originals, with the thumbnails on disk if they are many."""

    def __init__(self) -> None:
        self._thumbnails: Collector | None = None
        self._digests = bytearray()

    def add(self, block: Originals) -> None:
        self._thumbnails = self._thumbnails or Collector(block.thumbnails.shape[1:])
        self._thumbnails.add(block.thumbnails[:])
        self._digests += block.digests.tobytes()

    def result(self) -> Originals | None:
        if self._thumbnails is None:
            return None
        return Originals(self._thumbnails.images(), np.frombuffer(self._digests, np.uint64))


def thumbnail(image: "Image.Image") -> Pixels:
    """(SIDE, SIDE, 3)."""
    from PIL import Image

    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(small.convert("RGB"))


def is_tiny(shape: tuple[int, ...]) -> bool:
    """Whether (N, H, W, C) images have fewer pixels than a thumbnail."""
    return shape[1] * shape[2] < SIDE * SIDE


def resized(pixels: Pixels) -> Pixels:
    """(N, SIDE, SIDE, 3), whatever the images' size."""
    count, height, width, channels = pixels.shape
    if (height, width) == (SIDE, SIDE) and channels in (1, 3):
        return pixels if channels == 3 else pixels.repeat(3, axis=3)
    from PIL import Image

    results = np.empty((count, SIDE, SIDE, 3), np.uint8)
    for row, image in enumerate(pixels[..., 0] if channels == 1 else pixels):
        results[row] = thumbnail(Image.fromarray(image))
    return results
