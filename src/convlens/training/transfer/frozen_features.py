"""A linear probe: only the last layer is trained, on features that are computed once."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from convlens import nn
from convlens.autograd import Tensor, read, wrap
from convlens.data import Preprocessing, Split
from convlens.models.blocks import last_linear
from convlens.runs.evaluation import evaluating, scores
from convlens.runs.progress import Progress
from convlens.runs.recipe import Recipe
from convlens.training.batches import Batches, Indices, Labels

IMAGES_IN_A_BATCH = 16
FEATURE_NORM = 5  # of a typical feature vector once it is scaled; about that of ResNet-18's own


class FeatureBatches(Batches):
    """The training images' features, for `head`, a linear layer that stands in for the model's.

    They are centred and scaled, so that one learning rate suits every net. `install` undoes that.
    """

    def __init__(
        self,
        model: nn.Module,
        split: Split,
        preprocessing: Preprocessing,
        recipe: Recipe,
        progress: Progress,
    ) -> None:
        super().__init__(split, preprocessing, recipe)
        _, self.target = last_linear(model)
        # (views, images, features): the second view, if there is one, is the mirror image.
        self.features = _features(model, split, preprocessing, recipe.flip, progress)
        self.mean = self.features.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
        self.features -= self.mean
        self.scale = (
            float(self.features.std()) * math.sqrt(self.target.in_features) / FEATURE_NORM or 1.0
        )
        self.features /= self.scale
        # Logistic regression is convex, so it needs no random initialisation.
        with nn.init.without_random_draws():
            self.head = nn.Linear(self.target.in_features, self.target.out_features)

    def batch(self, rows: Indices, epoch: int, step: int) -> tuple[Tensor, Labels]:
        random = np.random.default_rng([self.recipe.seed, epoch, step + 1])
        views = random.integers(len(self.features), size=len(rows))
        return wrap(self.features[views, rows]), self.split.labels[rows]

    def install(self) -> None:
        """Gives the model's last layer what `head` has learned."""
        weight = read(self.head.weight) / self.scale
        bias = read(self.head.get_parameter("bias")) - (weight * self.mean).sum(axis=1)
        self.target.load_state_dict({"weight": weight, "bias": bias})


def _features(
    model: nn.Module, split: Split, preprocessing: Preprocessing, flip: bool, progress: Progress
) -> NDArray[np.float32]:
    _, layer = last_linear(model)
    features = np.empty((1 + flip, len(split), layer.in_features), np.float32)
    inputs: list[Tensor] = []
    hook = layer.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    try:
        with evaluating(model):
            for start in range(0, len(split), IMAGES_IN_A_BATCH):
                some = slice(start, start + IMAGES_IN_A_BATCH)
                images = split.images[some]
                for view, pixels in enumerate([images, images[:, :, ::-1]][: len(features)]):
                    scores(model, preprocessing, pixels)
                    features[view, some] = read(inputs.pop())
                progress.counting("Features", start + len(images), len(split))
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
