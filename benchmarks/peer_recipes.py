"""The yardstick recipes in PyTorch, for timing as whole processes.

    python benchmarks/peer_recipes.py mnist FOLDER --seed 0

It is written to be quick: the images stay in memory and are batched by indexing, the nets are
channels-last, the optimiser is fused, and neither torchvision nor a DataLoader is involved.
"""

import argparse
import gzip
import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

SHIFT = 2


def read_idx(folder):
    """(images, labels) for training and for testing. Images are (N, H, W, C) bytes."""

    def read(name, header):
        content = gzip.decompress((Path(folder) / f"{name}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(content, np.uint8, offset=header).copy())

    return [
        (read(f"{part}-images-idx3", 16).view(-1, 28, 28, 1), read(f"{part}-labels-idx1", 8).long())
        for part in ("train", "t10k")
    ]


def read_zip(path):
    from PIL import Image

    with zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(name) for name in archive.namelist() if name.endswith(".jpg")]
        files = (Image.open(io.BytesIO(archive.read(str(name)))) for name in names)
        images = torch.from_numpy(np.stack([np.asarray(file.convert("RGB")) for file in files]))
    classes = sorted({name.parts[-2] for name in names})
    labels = torch.tensor([classes.index(name.parts[-2]) for name in names])
    is_train = torch.tensor([name.parts[-3] == "train" for name in names])
    return [(images[rows], labels[rows]) for rows in (is_train, ~is_train)]


def pooled(inputs, outputs, kernel, padding=0):
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, bias=False)
    return [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def grey_net(width):
    return nn.Sequential(
        *[*pooled(1, width, 5), *pooled(width, 2 * width, 3), nn.Flatten()],
        *[nn.Linear(50 * width, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU(inplace=True)],
        nn.Linear(128, 10),
    )


def colour_net():
    layers = []
    for inputs, width in (3, 32), (32, 64), (64, 128):
        layers += [*pooled(inputs, width, 3, 1), nn.Conv2d(width, width, 3, padding=1, bias=False)]
        layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))


def flip_and_shift(images):
    """One gather does both. Edge pixels repeat."""
    count, side = images.shape[:2]
    shifts = torch.randint(-SHIFT, SHIFT + 1, (2, count, 1))
    rows, columns = (torch.arange(side) + shifts).clamp(0, side - 1)
    columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    return images[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]


class Recipe(NamedTuple):
    read: Callable
    build: Callable
    epochs: int
    batch_size: int
    lr: float
    augment: Callable = lambda images: images


RECIPES = {
    "mnist": Recipe(read_idx, lambda: grey_net(16), 2, 128, 8e-3),
    "fashion": Recipe(read_idx, lambda: grey_net(32), 4, 128, 8e-3),
    "cifar": Recipe(read_zip, colour_net, 15, 64, 6e-3, flip_and_shift),
}


def train(model, recipe, images, labels, normalise):
    per_epoch = len(labels) // recipe.batch_size
    optimizer = torch.optim.AdamW(model.parameters(), recipe.lr, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.lr, total_steps=recipe.epochs * per_epoch, anneal_strategy="linear"
    )
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    for _ in range(recipe.epochs):
        for rows in torch.randperm(len(labels)).split(recipe.batch_size)[:per_epoch]:
            optimizer.zero_grad()
            criterion(model(normalise(recipe.augment(images[rows]))), labels[rows]).backward()
            optimizer.step()
            schedule.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("data", help="a folder of gzipped IDX files, or a zip of class folders")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    recipe = RECIPES[arguments.recipe]
    recipe = recipe._replace(epochs=arguments.epochs or recipe.epochs)

    (images, labels), (test_images, test_labels) = recipe.read(arguments.data)
    deviation, mean = torch.std_mean(images[::10].float(), dim=(0, 1, 2))

    def normalise(batch):
        # Permuted, (N, H, W, C) pixels are already channels-last.
        return ((batch - mean) / deviation).permute(0, 3, 1, 2)

    model = recipe.build().to(memory_format=torch.channels_last)
    train(model, recipe, images, labels, normalise)
    model.eval()
    with torch.inference_mode():
        said = torch.cat([model(normalise(batch)).argmax(1) for batch in test_images.split(250)])
    print(json.dumps({"test_accuracy": (said == test_labels).float().mean().item()}))


if __name__ == "__main__":
    main()
