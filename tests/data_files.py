"""Small data sets written in the forms that the readers take."""

import gzip
import struct
import zipfile
from functools import cache

import numpy as np
from PIL import Image

from convlens.data import load


@cache
def digits(count=60):
    """(N, 28, 28) digits from the shipped sample, and their labels."""
    train = load("sample").train
    return train.images[:count, :, :, 0], train.labels[:count]


def smooth_colours(count, side=32, seed=0):
    """Colour images in which, as in photos, neighbouring pixels are alike."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    return np.stack([np.asarray(Image.fromarray(one).resize((side, side))) for one in coarse])


def photo(seed, size=(96, 128)):
    """Colour clouds with detail at every scale, as a photo has."""
    layers = [
        np.asarray(Image.fromarray(noise((seed, side), (side, side, 3))).resize(size[::-1]))
        for side in (4, 8, 16, 32)
    ]
    return np.average(layers, axis=0, weights=[4, 3, 2, 1]).astype(np.uint8)


def noise(seed, shape=(8, 8, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def write_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_folders(root, counts, shape=(8, 8, 3)):
    """{"train/cat": 3} gives root/train/cat/0.png to 2.png, and no two images are alike."""
    for place, (folder, count) in enumerate(counts.items()):
        for number in range(count):
            write_image(root / folder / f"{number}.png", noise((place, number), shape))
    return root


def zip_of(folder):
    path = folder.with_suffix(".zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*"), reverse=True):
            archive.write(file, file.relative_to(folder.parent))
    return path


def idx_bytes(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, split, images, labels, ending="-ubyte.gz"):
    folder.mkdir(parents=True, exist_ok=True)
    pack = gzip.compress if ending.endswith(".gz") else bytes
    (folder / f"{split}-images-idx3{ending}").write_bytes(pack(idx_bytes(images)))
    (folder / f"{split}-labels-idx1{ending}").write_bytes(pack(idx_bytes(labels)))
    return folder


def cifar_bytes(images, labels):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return np.column_stack([labels, planes]).astype(np.uint8).tobytes()


def contents(data):
    """Every (class name, pixels) of both splits, in an order that the split does not touch."""
    splits = (data.train, data.test)
    return sorted(
        (data.classes[label], image.tobytes())
        for split in splits
        for label, image in zip(split.labels, split.images[:], strict=True)
    )


def expected(images, labels):
    return sorted(
        (str(label), image.tobytes()) for label, image in zip(labels, images, strict=True)
    )
