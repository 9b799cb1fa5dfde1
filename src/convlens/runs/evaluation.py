"""Running a model on images, and scoring what it says."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens import nn
from convlens.autograd import no_grad, wrap
from convlens.autograd.tracing import trace
from convlens.data import Preprocessing, Split
from convlens.data.reading import counted
from convlens.data.store import Pixels
from convlens.errors import RunError
from convlens.graph.probabilities import OutputKind, output_kind, probabilities
from convlens.runs.confusion import Counts, SparseConfusion
from convlens.runs.text import printable, table

PIXELS_IN_A_BATCH = 100_000
MAX_CLASSES_LISTED = 50
MAX_CLASSES_IN_JSON_MATRIX = 1000
MISTAKES_KEPT = 12


class Mistake(NamedTuple):
    """A test image that was given the wrong label. Classes are positions in `classes`."""

    name: str
    image: Pixels  # (H, W, C), as the model got it
    true: int
    said: int
    probability: float  # of what was said


class Evaluation:
    """What a model said of the test images. `mistakes` are the surest few; a run stores none."""

    def __init__(
        self,
        classes: list[str],
        confusion: SparseConfusion | Counts,
        mistakes: Iterable[Mistake] = (),
    ) -> None:
        if not isinstance(confusion, SparseConfusion):
            confusion = SparseConfusion.of_matrix(confusion)
        self.classes, self.sparse_confusion, self.mistakes = classes, confusion, list(mistakes)

    @cached_property
    def confusion(self) -> Counts:
        """`confusion[true, said]` counts the test images of one class that were given a label."""
        return self.sparse_confusion.matrix(len(self.classes))

    @property
    def images(self) -> int:
        return int(self.sparse_confusion.images.sum())

    @property
    def accuracy(self) -> float:
        true, said, images = self.sparse_confusion
        return int(images[true == said].sum()) / self.images

    @property
    def counts(self) -> dict[str, int]:
        """The number of test images of each class."""
        true, _, images = self.sparse_confusion
        return self._totals(true, images)

    @property
    def recall(self) -> dict[str, float | None]:
        """The share of each class's images that were labelled right; None if it has none."""
        return self._shares_right(self.sparse_confusion.true)

    @property
    def precision(self) -> dict[str, float | None]:
        """The share of the images given each label that deserved it; None if it was never given."""
        return self._shares_right(self.sparse_confusion.said)

    def _totals(self, labels: Counts, images: Counts) -> dict[str, int]:
        totals = np.bincount(labels, images, len(self.classes)).astype(int)
        return dict(zip(self.classes, totals.tolist(), strict=True))

    def _shares_right(self, labels: Counts) -> dict[str, float | None]:
        true, said, images = self.sparse_confusion
        right, totals = self._totals(labels, images * (true == said)), self._totals(labels, images)
        return {name: right[name] / total if total else None for name, total in totals.items()}

    @property
    def commonest_class_accuracy(self) -> float:
        """The score to beat: that of always guessing the commonest class."""
        return max(self.counts.values()) / self.images

    def to_json(self) -> dict[str, Any]:
        if len(self.classes) <= MAX_CLASSES_IN_JSON_MATRIX:
            confusion = {"confusion": self.confusion.tolist()}
        else:
            confusion = {"confusion_cells": self.sparse_confusion.cells().tolist()}
        return {
            "accuracy": self.accuracy,
            "images": self.images,
            "classes": self.classes,
            **confusion,
            "precision": self.precision,
            "recall": self.recall,
            "counts": self.counts,
            "commonest_class_accuracy": self.commonest_class_accuracy,
        }

    def __repr__(self) -> str:
        recall, counts = self.recall, self.counts
        listed, heading = self.classes, "Class"
        if len(listed) > MAX_CLASSES_LISTED:
            tested = [name for name in listed if counts[name]]
            listed = sorted(tested, key=lambda name: recall[name] or 0)[:MAX_CLASSES_LISTED]
            heading = f"Class (the worst {len(listed)} of {len(self.classes):,})"
        rows = [[heading, "Recall", "Test images"]]
        for name in listed:
            share = "-" if recall[name] is None else f"{recall[name]:.1%}"
            rows.append([name, share, f"{counts[name]:,}"])
        commonest = printable(max(counts, key=counts.__getitem__))
        return (
            f"{table(rows)}\n\n"
            f"Test accuracy: {self.accuracy:.2%} on {counted(self.images, 'image')}. "
            f'Always guessing "{commonest}" would score {self.commonest_class_accuracy:.2%}.'
        )


def evaluate(
    model: nn.Module, preprocessing: Preprocessing, split: Split, classes: list[str]
) -> Evaluation:
    predicted, confidence = np.empty(len(split), np.intp), np.empty(len(split))
    step, kind = batch_size_for(preprocessing), output_kind_of(model, preprocessing)
    with evaluating(model):
        for start in range(0, len(split), step):
            rows = slice(start, start + step)
            outputs = scores(model, preprocessing, split.images[rows])
            predicted[rows] = outputs.argmax(axis=1)
            confidence[rows] = probabilities(outputs, kind).max(axis=1)
    wrong = np.flatnonzero(predicted != split.labels)
    mistakes = []
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_KEPT]].tolist():
        labels = int(split.labels[row]), int(predicted[row])
        image = split.images[row].copy()  # a view would keep all the images alive
        mistakes.append(Mistake(split.names[row], image, *labels, float(confidence[row])))
    return Evaluation(classes, SparseConfusion.of_labels(split.labels, predicted), mistakes)


def output_kind_of(model: nn.Module, preprocessing: Preprocessing) -> OutputKind:
    return output_kind(trace(model, (2, *preprocessing.shape)))


def batch_size_for(preprocessing: Preprocessing) -> int:
    return min(max(PIXELS_IN_A_BATCH // math.prod(preprocessing.shape[1:]), 16), 256)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """`eval()` and `no_grad()` for a while. Each layer then goes back to the mode it was in."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with no_grad():
            yield
    finally:
        for module, was_training in modes:
            module.training = was_training


def scores(model: nn.Module, preprocessing: Preprocessing, images: Pixels) -> NDArray[np.float32]:
    outputs = model(wrap(preprocessing(images))).numpy()
    if not np.isfinite(outputs).all():
        raise RunError(
            "The model's outputs are not finite numbers, so its training diverged.\n"
            "  Train it again with a lower learning rate."
        )
    return outputs
