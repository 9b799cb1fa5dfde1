"""Tiny data sets that any net learns in a few steps."""

import numpy as np
from PIL import Image


def bars(count=120, side=16, seed=0, labels=None):
    """Noisy grey images with a bright bar: across for class 0, down for class 1."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2 if labels is None else np.asarray(labels)
    images = random.integers(0, 100, (len(labels), side, side), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        place = random.integers(2, side - 4)
        (image.T if label else image)[place : place + 2] = 255
    return images, labels


def write_class_folders(root, names=("across", "down"), count=80, seed=0):
    for number, (image, label) in enumerate(zip(*bars(count, seed=seed), strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{number}.png")
    return root


def weights_of(run):
    return {key: tensor.numpy().tobytes() for key, tensor in run.model.state_dict().items()}
