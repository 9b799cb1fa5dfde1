"""Runs a model on images, and scores its predictions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from convlens import nn
from convlens.autograd import no_grad, wrap
from convlens.autograd.tracing import in_mode
from convlens.data import Preprocessing, Split
from convlens.data.store import Images, Pixels
from convlens.graph.probabilities import Calibration, OutputKind, probabilities, require_finite
from convlens.runs.features import FeatureExtractor, Floats
from convlens.runs.results import ConfusedPair, Evaluation, Mistake, Outcomes

__all__ = ["ConfusedPair", "Evaluation", "Mistake"]

PIXELS_IN_A_BATCH = 100_000
MISTAKES_KEPT = 12
MISTAKES_IN_A_PAIR = 6


def evaluate(
    model: nn.Module,
    preprocessing: Preprocessing,
    split: Split,
    classes: list[str],
    kind: OutputKind = "unknown",
    calibration: Calibration | None = None,
    leaked: NDArray[np.bool_] | None = None,
) -> Evaluation:
    predicted, confidence = classify(model, preprocessing, split.images, kind, calibration)
    outcomes = Outcomes(split.labels, predicted, confidence, split.groups, leaked)
    names = [] if leaked is None else [split.names[row] for row in np.flatnonzero(leaked).tolist()]
    result = Evaluation.of_outcomes(classes, outcomes, names)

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


def classify(
    model: nn.Module,
    preprocessing: Preprocessing,
    images: Images,
    kind: OutputKind = "unknown",
    calibration: Calibration | None = None,
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each image's predicted class, and the probability of that class."""
    predicted, confidence = np.empty(len(images), np.intp), np.empty(len(images))
    with evaluating(model):
        for rows in batch_slices(len(images), preprocessing):
            outputs = scores(model, preprocessing, images[rows])
            predicted[rows] = outputs.argmax(axis=1)
            confidence[rows] = probabilities(outputs, kind, calibration).max(axis=1)
    return predicted, confidence


def logits_and_features(
    model: nn.Module, preprocessing: Preprocessing, images: Images
) -> tuple[Floats, Floats]:
    """For one image or more: the raw outputs (N, classes), and the last layer's input (N, D)."""
    extract = FeatureExtractor(model)
    slices = batch_slices(len(images), preprocessing)
    outputs, features = zip(*(extract(preprocessing(images[rows])) for rows in slices), strict=True)
    return np.concatenate(outputs), np.concatenate(features)


def batch_size_for(preprocessing: Preprocessing) -> int:
    return min(max(PIXELS_IN_A_BATCH // math.prod(preprocessing.shape[1:]), 16), 256)


def batch_slices(count: int, preprocessing: Preprocessing) -> list[slice]:
    step = batch_size_for(preprocessing)
    return [slice(start, start + step) for start in range(0, count, step)]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """`eval()` and `no_grad()` for a while. Each layer then goes back to the mode it was in."""
    with in_mode(model, training=False), no_grad():
        yield


def scores(model: nn.Module, preprocessing: Preprocessing, images: Pixels) -> NDArray[np.float32]:
    """The model's outputs for uint8 (N, H, W, C) images."""
    return require_finite(model(wrap(preprocessing(images))).numpy())
