"""Runs a model on images, and scores its predictions."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens import nn
from convlens.autograd import no_grad, wrap
from convlens.autograd.tracing import in_mode
from convlens.data import Preprocessing, Split
from convlens.data.reading import counted
from convlens.data.store import Images, Pixels
from convlens.graph.probabilities import OutputKind, probabilities, require_finite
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
    said: int  # the predicted class
    probability: float  # of the predicted class


class Evaluation:
    """Test results. `mistakes` has the most confident errors, and is not saved with a run."""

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
        """`confusion[true, predicted]` is the number of test images with that pair of classes."""
        return self.sparse_confusion.matrix(len(self.classes))

    @property
    def images(self) -> int:
        return int(self.sparse_confusion.images.sum())

    @property
    def accuracy(self) -> float:
        true, predicted, images = self.sparse_confusion
        return int(images[true == predicted].sum()) / self.images

    @property
    def counts(self) -> dict[str, int]:
        """The number of test images of each class."""
        true, _, images = self.sparse_confusion
        return self._totals(true, images)

    @property
    def recall(self) -> dict[str, float | None]:
        """True positives over the images of each class; None if it has none."""
        return self._fractions_correct(self.sparse_confusion.true)

    @property
    def precision(self) -> dict[str, float | None]:
        """True positives over the predictions of each class; None if there are none."""
        return self._fractions_correct(self.sparse_confusion.predicted)

    def _totals(self, labels: Counts, images: Counts) -> dict[str, int]:
        totals = np.bincount(labels, images, len(self.classes)).astype(int)
        return dict(zip(self.classes, totals.tolist(), strict=True))

    def _fractions_correct(self, labels: Counts) -> dict[str, float | None]:
        true, predicted, images = self.sparse_confusion
        right, totals = (
            self._totals(labels, images * (true == predicted)),
            self._totals(labels, images),
        )
        return {name: right[name] / total if total else None for name, total in totals.items()}

    @property
    def commonest_class_accuracy(self) -> float:
        """The majority-class baseline."""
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
    model: nn.Module,
    preprocessing: Preprocessing,
    split: Split,
    classes: list[str],
    kind: OutputKind = "unknown",
) -> Evaluation:
    predicted, confidence = classify(model, preprocessing, split.images, kind)
    wrong = np.flatnonzero(predicted != split.labels)
    mistakes = []
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_KEPT]].tolist():
        labels = int(split.labels[row]), int(predicted[row])
        image = split.images[row].copy()  # a view would keep all the images alive
        mistakes.append(Mistake(split.names[row], image, *labels, float(confidence[row])))
    return Evaluation(classes, SparseConfusion.of_labels(split.labels, predicted), mistakes)


def classify(
    model: nn.Module, preprocessing: Preprocessing, images: Images, kind: OutputKind = "unknown"
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each image's predicted class, and the probability of that class."""
    predicted, confidence = np.empty(len(images), np.intp), np.empty(len(images))
    step = batch_size_for(preprocessing)
    with evaluating(model):
        for start in range(0, len(images), step):
            rows = slice(start, start + step)
            outputs = scores(model, preprocessing, images[rows])
            predicted[rows] = outputs.argmax(axis=1)
            confidence[rows] = probabilities(outputs, kind).max(axis=1)
    return predicted, confidence


def batch_size_for(preprocessing: Preprocessing) -> int:
    return min(max(PIXELS_IN_A_BATCH // math.prod(preprocessing.shape[1:]), 16), 256)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """`eval()` and `no_grad()` for a while. Each layer then goes back to the mode it was in."""
    with in_mode(model, training=False), no_grad():
        yield


def scores(model: nn.Module, preprocessing: Preprocessing, images: Pixels) -> NDArray[np.float32]:
    """The model's outputs for uint8 (N, H, W, C) images."""
    return require_finite(model(wrap(preprocessing(images))).numpy())
