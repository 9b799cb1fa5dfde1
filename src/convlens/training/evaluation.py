"""Running a model on images, and scoring what it says."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import convlens
from convlens import nn
from convlens.autograd import wrap
from convlens.data import Part, Preprocessing
from convlens.data.reading import counted
from convlens.data.store import Pixels
from convlens.errors import RunError
from convlens.graph.softmax import Softmax
from convlens.training.text import printable, table

PIXELS_IN_A_BATCH = 100_000
MOST_CLASSES_LISTED = 50
MISTAKES_KEPT = 12


class Mistake(NamedTuple):
    """A test image that was given the wrong label. Classes are positions in `classes`."""

    name: str
    image: Pixels  # (H, W, C), as the model got it
    true: int
    said: int
    probability: float  # of what was said


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`confusion[true, said]` counts the test images of one class that were given a label."""

    classes: list[str]
    confusion: NDArray[np.int64]
    mistakes: list[Mistake] = field(default_factory=list)  # the surest few. A run stores none

    @property
    def images(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.images

    @property
    def counts(self) -> dict[str, int]:
        """The number of test images of each class."""
        return dict(zip(self.classes, self.confusion.sum(axis=1).tolist(), strict=True))

    @property
    def recall(self) -> dict[str, float | None]:
        """The share of each class's images that were labelled right; None if it has none."""
        pairs = zip(self.counts.items(), self.confusion.diagonal().tolist(), strict=True)
        return {name: right / count if count else None for (name, count), right in pairs}

    @property
    def precision(self) -> dict[str, float | None]:
        """The share of the images given each label that deserved it; None if it was never given."""
        given, right = self.confusion.sum(axis=0).tolist(), self.confusion.diagonal().tolist()
        triples = zip(self.classes, right, given, strict=True)
        return {name: hits / count if count else None for name, hits, count in triples}

    @property
    def commonest_class_accuracy(self) -> float:
        """The score to beat: that of always guessing the commonest class."""
        return max(self.counts.values()) / self.images

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "images": self.images,
            "classes": self.classes,
            "confusion": self.confusion.tolist(),
            "precision": self.precision,
            "recall": self.recall,
            "counts": self.counts,
            "commonest_class_accuracy": self.commonest_class_accuracy,
        }

    def __repr__(self) -> str:
        recall, counts = self.recall, self.counts
        listed, heading = self.classes, "Class"
        if len(listed) > MOST_CLASSES_LISTED:
            tested = [name for name in listed if counts[name]]
            listed = sorted(tested, key=lambda name: recall[name] or 0)[:MOST_CLASSES_LISTED]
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
    model: nn.Module, preprocessing: Preprocessing, part: Part, classes: list[str]
) -> Evaluation:
    said, sureness = np.empty(len(part), np.intp), np.empty(len(part))
    step = batch_size_for(preprocessing)
    with evaluating(model):
        for start in range(0, len(part), step):
            some = slice(start, start + step)
            outputs = scores(model, preprocessing, part.images[some])
            said[some], sureness[some] = outputs.argmax(axis=1), probabilities(outputs).max(axis=1)
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (part.labels, said), 1)

    wrong = np.flatnonzero(said != part.labels)
    mistakes = []
    for row in wrong[np.argsort(-sureness[wrong], kind="stable")[:MISTAKES_KEPT]].tolist():
        labels = int(part.labels[row]), int(said[row])
        image = part.images[row].copy()  # a view would keep all the images alive
        mistakes.append(Mistake(part.names[row], image, *labels, float(sureness[row])))
    return Evaluation(classes, confusion, mistakes)


def batch_size_for(preprocessing: Preprocessing) -> int:
    return min(max(PIXELS_IN_A_BATCH // math.prod(preprocessing.shape[1:]), 16), 256)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """`eval()` and `no_grad()` for a while. Each layer then goes back to the mode it was in."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with convlens.no_grad():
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


def probabilities(outputs: NDArray[np.float32]) -> NDArray[np.float32]:
    """The softmax of each row, unless the model ends in a softmax of its own."""
    if outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, rtol=0, atol=1e-5):
        return outputs
    return Softmax(1).forward(outputs)
