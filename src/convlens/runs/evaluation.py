"""Runs a model on images, and scores its predictions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens import nn
from convlens.autograd import no_grad, wrap
from convlens.autograd.tracing import in_mode
from convlens.data import Preprocessing, Split
from convlens.data.store import Images, Pixels
from convlens.graph.probabilities import Calibration, OutputKind, probabilities, require_finite
from convlens.runs.familiarity import Reference
from convlens.runs.features import FeatureExtractor, Floats
from convlens.runs.results import ConfusedPair, Evaluation, Mistake, Outcomes

__all__ = ["ConfusedPair", "Evaluation", "Mistake"]

VALUES_IN_A_BATCH = 120_000
CHECKED_FOR_FAMILIARITY = 500  # test images: for a small net, the check costs more than the net
MISTAKES_KEPT = 12
MISTAKES_IN_A_PAIR = 6


def evaluate(
    model: nn.Module,
    preprocessing: Preprocessing,
    split: Split,
    classes: list[str],
    kind: OutputKind = "unknown",
    calibration: Calibration | None = None,
    reference: Reference | None = None,
    leaked: NDArray[np.bool_] | None = None,
) -> Evaluation:
    checked = np.random.default_rng(0).permutation(len(split)) < CHECKED_FOR_FAMILIARITY
    ranking = Ranker(model, preprocessing, kind, calibration, reference)(split.images, 1, checked)
    predicted, confidence = ranking.classes[:, 0], ranking.probabilities[:, 0]
    outcomes = Outcomes(split.labels, predicted, confidence, split.groups, leaked)
    names = [] if leaked is None else [split.names[row] for row in np.flatnonzero(leaked).tolist()]
    result = Evaluation.of_outcomes(classes, outcomes, names)
    result.unfamiliar_share = float(ranking.unfamiliar[checked].mean()) if reference else None

    def mistake(row: int) -> Mistake:
        image = split.images[row].copy()  # a view would keep all the images alive
        labels = int(split.labels[row]), int(predicted[row])
        return Mistake(split.names[row], image, *labels, float(confidence[row]))

    wrong = np.flatnonzero(predicted != split.labels)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    result.mistakes = [mistake(row) for row in wrong[:MISTAKES_KEPT].tolist()]
    for pair in result.confused_pairs:
        rows = wrong[(split.labels[wrong] == pair.true) & (predicted[wrong] == pair.said)]
        pair.mistakes.extend(map(mistake, rows[:MISTAKES_IN_A_PAIR].tolist()))
    return result


class Ranking(NamedTuple):
    """For each image, its likeliest classes in order."""

    classes: NDArray[np.intp]  # (N, top)
    probabilities: NDArray[np.float64]  # (N, top)
    unfamiliar: NDArray[np.bool_]  # (N,)


class Ranker:
    """From images to their `Ranking`, a batch at a time: all logits at once may be too many."""

    def __init__(
        self,
        model: nn.Module,
        preprocessing: Preprocessing,
        kind: OutputKind = "unknown",
        calibration: Calibration | None = None,
        reference: Reference | None = None,
    ) -> None:
        self.model, self.preprocessing, self.kind = model, preprocessing, kind
        self.calibration, self.reference = calibration, reference
        self.extract = FeatureExtractor(model, bool(reference and reference.before_head))

    def __call__(
        self, images: Images, top: int = 1, checked: NDArray[np.bool_] | None = None
    ) -> Ranking:
        """With `checked`, only those images can be found unfamiliar."""
        checked = np.ones(len(images), bool) if checked is None else checked
        ranking = Ranking(
            np.empty((len(images), top), np.intp),
            np.empty((len(images), top)),
            np.zeros(len(images), bool),
        )
        with evaluating(self.model):
            for rows in batch_slices(len(images), self.preprocessing):
                if self.reference is None:
                    outputs = scores(self.model, self.preprocessing, images[rows])
                else:
                    outputs, features = self.extract(self.preprocessing(images[rows]))
                    some = checked[rows]
                    ranking.unfamiliar[rows][some] = self.reference.is_unfamiliar(features[some])
                if top == 1:
                    best = outputs.argmax(axis=1, keepdims=True)
                else:
                    best = np.argsort(-outputs, axis=1, kind="stable")[:, :top]
                shares = probabilities(outputs, self.kind, self.calibration)
                ranking.classes[rows] = best
                ranking.probabilities[rows] = np.take_along_axis(shares, best, axis=1)
        return ranking


def classify(
    model: nn.Module, preprocessing: Preprocessing, images: Images, kind: OutputKind = "unknown"
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each image's predicted class, and the uncalibrated probability of that class."""
    ranking = Ranker(model, preprocessing, kind)(images)
    return ranking.classes[:, 0], ranking.probabilities[:, 0]


def logits_and_features(
    model: nn.Module, preprocessing: Preprocessing, images: Images, before_head: bool = False
) -> tuple[Floats, Floats]:
    """For one image or more: the raw outputs (N, classes), and the last layer's input (N, D)."""
    extract = FeatureExtractor(model, before_head)
    slices = batch_slices(len(images), preprocessing)
    outputs, features = zip(*(extract(preprocessing(images[rows])) for rows in slices), strict=True)
    _, firsts = np.unique(np.r_[*slices], return_index=True)
    return np.concatenate(outputs)[firsts], np.concatenate(features)[firsts]


def batch_size_for(preprocessing: Preprocessing) -> int:
    return min(max(VALUES_IN_A_BATCH // math.prod(preprocessing.shape), 16), 256)


def batch_slices(count: int, preprocessing: Preprocessing) -> list[slice]:
    """Batches of one size, so that the model is planned once. The last may repeat a few rows."""
    step = -(-count // -(-count // batch_size_for(preprocessing))) if count else 1
    starts = [min(start, count - step) for start in range(0, count, step)]
    return [slice(start, start + step) for start in starts]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """`eval()` and `no_grad()` for a while. Each layer then goes back to the mode it was in."""
    with in_mode(model, training=False), no_grad():
        yield


def scores(model: nn.Module, preprocessing: Preprocessing, images: Pixels) -> NDArray[np.float32]:
    """The model's outputs for uint8 (N, H, W, C) images."""
    return require_finite(model(wrap(preprocessing(images))).numpy())
