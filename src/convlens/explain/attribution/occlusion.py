"""Occlusion sensitivity: covers one patch after another, and measures the class score."""

import itertools
from numbers import Integral
from typing import Any

import numpy as np

from convlens.errors import ArgumentError
from convlens.explain.attribution.heat_maps import SIGNED, HeatMap
from convlens.explain.attribution.methods import SMALL_SIDE
from convlens.explain.inputs import Inputs, batch_size, prepare_inputs
from convlens.graph.operation import Array

MAX_PATCHES = 100_000
Patch = tuple[slice, slice]


def occlusion(
    model: Any,
    x: Any,
    target: Any = None,
    *,
    size: int | None = None,
    stride: int | None = None,
    fill: float = 0.0,
) -> HeatMap:
    """Occlusion sensitivity (Zeiler and Fergus, 2014) of the class's logit y:

        heat[pixel] = mean(y(x) - y(x with a patch filled)), over the patches that cover the pixel

    Args:
        model: A module or a run.
        x: A float (C, H, W) or (N, C, H, W) input, or photos: paths, Pillow images or uint8 arrays.
        target: A class's number or name, or one for each image. By default, the predicted class.
        size: A patch's side. By default a quarter of the image's, or a fifth up to 64 pixels.
        stride: The distance between patches. By default, half their size.
        fill: In the model's own units, where 0 is the mean colour of normalised images.

    Returns:
        A `HeatMap`, whose array is (H, W), or (N, H, W) for a batch.

    Example:
        >>> model, x = convlens.models.two_block(), convlens.rand(1, 28, 28)
        >>> convlens.explain.occlusion(model, x, size=7).shape
        (28, 28)
    """
    inputs = prepare_inputs(model, x)
    patches = _patches(inputs.x.shape[2:], size, stride)
    maps, scores, targets = [], [], []
    for index, image in enumerate(inputs.x):
        scores.append(inputs.probe.scores(image[None]))
        targets.append(inputs.targets(target, scores[-1], index))
        drops = scores[-1] - _occluded_scores(inputs, image, patches, fill)
        total, count = np.zeros((2, *image.shape[1:]), np.float32)
        for patch, drop in zip(patches, drops[:, targets[-1][0]], strict=True):
            total[patch] += drop
            count[patch] += 1
        maps.append(total / np.maximum(count, 1))
    found = np.stack(maps), np.concatenate(targets), np.concatenate(scores)
    return HeatMap("Occlusion", inputs, *found, SIGNED, is_signed=True)


def _patches(sides: tuple[int, ...], size: int | None, stride: int | None) -> list[Patch]:
    for name, value in {"size": size, "stride": stride}.items():
        if value is not None and not (isinstance(value, Integral) and value > 0):
            raise ArgumentError(f"occlusion's {name} is a number of pixels, not {value!r}.")
    size = size or max(max(sides) // (5 if max(sides) <= SMALL_SIDE else 4), 1)
    stride = stride or max(size // 2, 1)
    by_axis = []
    for side in sides:
        last = max(side - size, 0)  # one patch always reaches the far edge
        by_axis.append([slice(start, start + size) for start in [*range(0, last, stride), last]])
    rows, columns = by_axis
    if len(rows) * len(columns) > MAX_PATCHES:
        raise ArgumentError(
            f"That is more than {MAX_PATCHES:,} patches, each a run of the model.\n"
            "  Use a larger stride."
        )
    return list(itertools.product(rows, columns))


def _occluded_scores(inputs: Inputs, image: Array, patches: list[Patch], fill: float) -> Array:
    # Batches of one size share one trace and one plan, so the last is padded.
    batches = -(-len(patches) // batch_size(image.shape))
    step = -(-len(patches) // batches)
    scores = []
    for first in range(0, len(patches), step):
        batch = np.repeat(image[None], step, axis=0)
        for copy, (rows, columns) in zip(batch, patches[first : first + step], strict=False):
            copy[:, rows, columns] = fill
        scores.append(inputs.probe.scores(batch))
    return np.concatenate(scores)[: len(patches)]
