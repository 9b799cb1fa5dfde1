"""Training on several ranks: each takes a shard of every batch, and their gradients are summed."""

import numpy as np

from convlens import nn, optim
from convlens.autograd import Tensor, read, wrap, writable
from convlens.autograd.random import default_generator
from convlens.errors import ArgumentError
from convlens.training.batches import Batches, Indices, Labels
from convlens.training.distributed.ranks import Ranks
from convlens.training.learner import Learner, batch_norms


class Shards(Batches):
    """One rank's shard of each batch. Together the ranks see just what one process would."""

    def __init__(self, whole: Batches, ranks: Ranks) -> None:
        super().__init__(whole.split, whole.preprocessing, whole.recipe)
        self.ranks = ranks

    def batch(self, rows: Indices, epoch: int, step: int) -> tuple[Tensor, Labels]:
        own = np.array_split(np.arange(len(rows)), self.ranks.count)[self.ranks.rank]
        images = self.distorted(rows, epoch, step, own)
        if self.recipe.augment:
            ys, xs = self.pixel_sources(epoch, step, len(rows))
            images = images[np.arange(len(own))[:, None, None], ys[own], xs[own]]
        return wrap(self.preprocessing(images)), self.split.labels[rows[own]]


class RankLearner(Learner):
    """Every rank takes the same step from the same sums, so no weights are ever sent."""

    def __init__(
        self, model: nn.Module, batches: Batches, optimizer: optim.Optimizer, ranks: Ranks
    ) -> None:
        super().__init__(model, batches, optimizer)
        self.ranks = ranks
        self.norms = [layer for layer in batch_norms(model.train()) if layer.training]
        _require_enough_images(batches, ranks.count, least=2 if self.norms else 1)
        self.parameters: list[Tensor] = optimizer.param_groups[0]["params"]
        ends = np.cumsum([parameter.numel() for parameter in self.parameters])
        # All that a step sends: the gradients, then the loss, the accuracy and the image count.
        self.bucket = np.zeros(ends[-1] + 3, np.float32)
        *slots, self.scores = np.split(self.bucket, ends)
        self.slots = [slot.reshape(p.shape) for slot, p in zip(slots, self.parameters, strict=True)]

    def forward_backward(self, images: Tensor, labels: Labels, step: int) -> tuple[float, float]:
        default_generator.manual_seed(self.step_seed(step, self.ranks.rank))
        loss, accuracy = super().forward_backward(images, labels, step)
        # Shards may differ in size, so each one's means are weighted by its share of the batch.
        share = len(labels) / self.batches.size_of(step)
        for parameter, slot in zip(self.parameters, self.slots, strict=True):
            if parameter.grad is not None:
                np.multiply(read(parameter.grad), share, out=slot)
                parameter.grad = wrap(slot)
        self.scores[:] = loss * share, round(accuracy * len(labels)), len(labels)
        self.ranks.all_reduce(self.bucket)
        loss, right, count = self.scores.tolist()
        return loss, right / count

    def merge_statistics(self) -> None:
        for norm in self.norms:
            for name in ("running_mean", "running_var"):
                statistic = writable(getattr(norm, name))
                self.ranks.all_reduce(statistic)
                statistic /= self.ranks.count


def _require_enough_images(batches: Batches, ranks: int, least: int) -> None:
    smallest = len(batches.split) // batches.per_epoch
    if smallest < least * ranks:
        need = "batch norm needs two on each" if least == 2 else "each needs one"
        raise ArgumentError(
            f"A batch of {smallest} is too few images for {ranks} ranks: {need}.\n"
            "  Raise --batch-size, or start fewer ranks."
        )
