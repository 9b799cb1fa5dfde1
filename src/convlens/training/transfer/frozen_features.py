"""Training only a net's last layer. What reaches that layer is computed once for each image."""

import hashlib
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from convlens import nn
from convlens.autograd import Tensor, read, wrap
from convlens.data import Preprocessing, Split
from convlens.models.blocks import last_linear
from convlens.runs.evaluation import evaluating, scores
from convlens.runs.progress import Progress
from convlens.runs.recipe import Recipe
from convlens.training.batches import Batches, Labels

IMAGES_IN_A_BATCH = 16
LENGTH = 5  # of a typical feature vector once it is scaled; about that of ResNet-18's own


class FeatureBatches(Batches):
    """The training images' features, for `head`, a linear layer that stands in for the model's.

    They are centred and scaled, so that one learning rate suits every net. `install` undoes that.
    """

    def __init__(
        self,
        model: nn.Module,
        part: Split,
        preprocessing: Preprocessing,
        recipe: Recipe,
        progress: Progress,
    ) -> None:
        super().__init__(part, preprocessing, recipe)
        _, self.target = last_linear(model)
        # (views, images, features): the second view, if there is one, is the mirror image.
        self.features = _features(model, part, preprocessing, recipe.flip, progress)
        self.mean = self.features.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
        self.features -= self.mean
        self.scale = float(self.features.std()) * math.sqrt(self.target.in_features) / LENGTH or 1.0
        self.features /= self.scale
        # Logistic regression has a single best answer, so it needs no random start.
        with nn.init.without_random_draws():
            self.head = nn.Linear(self.target.in_features, self.target.out_features)

    def epoch(self, epoch: int, skip: int = 0) -> Iterator[tuple[Tensor, Labels]]:
        batches = self.rows(epoch)
        for step in range(skip, self.per_epoch):
            rows = batches[step]
            random = np.random.default_rng([self.recipe.seed, epoch, step + 1])
            views = random.integers(len(self.features), size=len(rows))
            yield wrap(self.features[views, rows]), self.part.labels[rows]

    def install(self) -> None:
        """Gives the model's last layer what `head` has learned."""
        weight = read(self.head.weight) / self.scale
        bias = read(self.head.get_parameter("bias")) - (weight * self.mean).sum(axis=1)
        self.target.load_state_dict({"weight": weight, "bias": bias})


def _features(
    model: nn.Module, part: Split, preprocessing: Preprocessing, flip: bool, progress: Progress
) -> NDArray[np.float32]:
    _, layer = last_linear(model)
    features = np.empty((1 + flip, len(part), layer.in_features), np.float32)
    inputs: list[Tensor] = []
    hook = layer.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    try:
        with evaluating(model):
            for start in range(0, len(part), IMAGES_IN_A_BATCH):
                some = slice(start, start + IMAGES_IN_A_BATCH)
                images = part.images[some]
                for view, pixels in enumerate([images, images[:, :, ::-1]][: len(features)]):
                    scores(model, preprocessing, pixels)
                    features[view, some] = read(inputs.pop())
                progress.counting("Features", start + len(images), len(part))
    finally:
        hook.remove()
    return features


def frozen_sha256(model: nn.Module) -> str:
    """A checksum of all but the last layer: what a checkpoint of that layer alone leaves out."""
    path, _ = last_linear(model)
    checksum = hashlib.sha256()
    for key, tensor in model.state_dict().items():
        if not key.startswith(f"{path}."):
            checksum.update(np.ascontiguousarray(read(tensor)).data)
    return checksum.hexdigest()
