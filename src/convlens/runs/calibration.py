"""From held-out images, a run learns how sure to be, and which images are unfamiliar."""

import math
from collections.abc import Callable

import numpy as np

from convlens.data import Split
from convlens.graph.operation import Array
from convlens.graph.probabilities import Calibration, as_logits
from convlens.runs.evaluation import logits_and_features
from convlens.runs.familiarity import MIN_GROUPS, Reference
from convlens.runs.features import Floats
from convlens.runs.held_out import HeldOut
from convlens.runs.run import Run

TEMPERATURES = (0.02, 500.0)  # the range that is searched
REFERENCE_IMAGES = 2000
THRESHOLD_IMAGES = 1000
SEARCH_STEPS = 18
MAX_LOGITS = 1_000_000  # the fit uses a sample of the images, where they have more than this
# With class weights, a class's temperature is the common one times its weight to one of these.
WEIGHT_POWERS = (0.25, 0.5, 0.75, 1.0, 1.5)


def calibrate(run: Run, held_out: HeldOut | None, train: Split) -> None:
    """Sets the run's calibration, and its reference for "unfamiliar"."""
    calibration = None
    if held_out is not None and len(held_out.split):
        split = held_out.split
        count = min(len(split), max(MAX_LOGITS // len(run.classes), 200))
        rows = np.random.default_rng(0).permutation(len(split))[:count]
        calibration = fit_calibration(
            as_logits(held_out.logits[rows], run.output_kind),
            split.labels[rows],
            count if split.groups is None else len(set(split.groups[rows].tolist())),
            run.recipe.class_weights if run.recipe else None,
        )
    run.set_calibration(calibration)
    run.reference = _reference(run, held_out, train)


def _reference(run: Run, held_out: HeldOut | None, train: Split) -> Reference | None:
    """None without held-out images: training images lie too near each other to set a threshold."""
    if held_out is None or not len(held_out.split):
        return None
    # A head that learned only these classes maps anything at all near to one of them.
    from_scratch = not (run.recipe and run.recipe.pretrained)
    split, known = held_out.split, None if from_scratch else held_out.features

    def features_of(images: Split, rows: Array) -> Floats:
        if known is not None and images is split:
            return known[rows]
        pixels = images.take(rows).images
        return logits_and_features(run.model, run.preprocessing, pixels, from_scratch)[1]

    asked = np.sort(np.random.default_rng(0).permutation(len(split))[:THRESHOLD_IMAGES])
    groups = np.arange(len(split)) if split.groups is None else split.groups
    if (group_count := len(set(groups[asked].tolist()))) < MIN_GROUPS:
        return None
    source = split if held_out.is_cross_validated else train
    kept = _spread_over_classes(source.labels)
    # After cross-validation the reference holds these very images, so each one's group is hidden.
    left_out = groups[asked, None] == groups[kept] if held_out.is_cross_validated else None
    features = features_of(source, kept), features_of(split, asked)
    return Reference.fit(*features, group_count, left_out, from_scratch)


def _spread_over_classes(labels: Array) -> Array:
    """Rows for the reference: every class's first image, then every second one, and so on."""
    rows = np.random.default_rng(0).permutation(len(labels))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    places = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return np.sort(rows[np.argsort(places, kind="stable")[:REFERENCE_IMAGES]])


def fit_calibration(
    logits: Array, labels: Array, groups: int, class_weights: list[float] | None = None
) -> Calibration:
    """The temperatures at which the top probability best foretells whether the label is right.

    As in Platt's scaling, the targets stop 1 / (groups + 2) short of 0 and 1: twenty images
    without a mistake are evidence for 95%, not for 100%.

    A net that saw a rare class more often than it occurs is too sure when it names that class.
    Shifting the logits would mend that, but undo the recall that the weights were for. So such
    classes get a higher temperature, which can lower their probability as far as a tie.
    """
    doubt = 1 / (groups + 2)
    targets = np.where(logits.argmax(axis=1) == labels, 1 - doubt, doubt)
    gaps = logits - logits.max(axis=1, keepdims=True)
    np.put_along_axis(gaps, logits.argmax(axis=1, keepdims=True), -np.inf, axis=1)
    margins = -gaps.max(axis=1)
    gaps += margins[:, None]  # the runner-up is at 0 now, so the sum below cannot underflow

    def fit(relative: Array) -> tuple[float, Calibration]:
        own = Calibration(tuple(relative)).temperature_of(logits)

        def loss(log_temperature: float) -> float:
            scales = (math.exp(-log_temperature) / own).astype(np.float32)
            log_odds = margins * scales[:, 0] - np.log(np.exp(gaps * scales).sum(axis=1))
            return float(np.sum(np.logaddexp(0, log_odds) - targets * log_odds))

        best = _minimum(loss, *np.log(TEMPERATURES))
        return loss(best), Calibration(tuple((math.exp(best) * relative).tolist()))

    loss, calibration = fit(np.ones(1))
    if class_weights:
        # A second parameter must earn its place, by Akaike's criterion for this many groups.
        other_loss, other = min(fit(np.power(class_weights, power)) for power in WEIGHT_POWERS)
        if other_loss + len(labels) / groups < loss:
            return other
    return calibration


def _minimum(function: Callable[[float], float], low: float, high: float) -> float:
    """By golden-section search."""
    ratio = (math.sqrt(5) - 1) / 2
    best = low + ratio * (high - low)
    least = function(best)
    for _ in range(SEARCH_STEPS):
        other = low + high - best
        value = function(other)
        if value < least:
            best, other, least = other, best, value
        low, high = (other, high) if other < best else (low, other)
    return best
