"""What is known of published data sets, but is not written in their files."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits

from convlens.data.readers.arrays import with_names
from convlens.data.readers.blocks import Block
from convlens.data.reading import RawSplit, Reading
from convlens.data.roles import words_of

FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
# Small letters that look like their capitals share the capital's class.
_MERGED = digits + ascii_uppercase + "abdefghnqrt"
EMNIST_CLASSES = {
    "letters": ascii_lowercase,
    "balanced": _MERGED,
    "bymerge": _MERGED,
    "byclass": digits + ascii_uppercase + ascii_lowercase,
}


def is_emnist(name: str) -> bool:
    return "emnist" in words_of(Path(name).name.lower())


def is_fashion(name: str) -> bool:
    """Its files are called as MNIST's are, so only a folder's name tells them apart."""
    nearest = [part for part in Path(name).absolute().parts if part != "raw"][-2:]
    return any(re.match(r"fashion.?mnist|fashion$|fmnist", part.lower()) for part in nearest)


def upright(blocks: Iterable[Block], name: str, reading: Reading) -> Iterator[Block]:
    for block in blocks:
        if is_emnist(name):
            reading.notice("EMNIST stores its images transposed, so they are turned upright.")
            block = Block(block.names, block.pixels.transpose(0, 2, 1, 3))
        yield block


def with_known_names(subset: RawSplit, name: str) -> RawSplit:
    if is_emnist(name):
        for word in words_of(Path(name).name.lower()):
            if word in EMNIST_CLASSES:
                return with_names(subset, list(EMNIST_CLASSES[word]), first=int(word == "letters"))
    elif is_fashion(name) and subset.split.images.shape[3] == 1:
        return with_names(subset, list(FASHION_CLASSES))
    return subset
