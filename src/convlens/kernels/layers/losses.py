"""Softmax and cross-entropy, with their gradients. The items are rows of scores."""

import math
from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    Longs,
    Vec,
    given,
    helper,
    lane,
    lane_max,
    lane_numbers,
    lane_sum,
    load_between,
    splat,
    store_first,
    where,
)
from convlens.kernels.layers.activations import exp, log

EACH, SUM, MEAN = range(3)


class Entropy(NamedTuple):
    lanes: Fixed
    logits: Floats  # (rows, classes)
    labels: Longs
    weights: Floats  # (classes,)
    classes: int
    ignored: int
    smoothing: float
    reduction: int
    loss: Floats  # one value, or one for each row
    grad: Floats  # may be None


class Rows(NamedTuple):
    lanes: Fixed
    is_log: int
    classes: int
    source: Floats  # for the gradient, the forward pass's output
    grad: Floats
    target: Floats


@helper
def _scores(e: Entropy | Rows, logits: Floats, c: int) -> Vec:
    """Lanes past the last class are minus infinity, which has no probability."""
    x = load_between(logits + c, 0, e.classes - c, e.lanes)
    if c + e.lanes > e.classes:
        x = where(lane_numbers(e.lanes) < e.classes - c, x, -math.inf)
    return x


@helper
def _exponentials(
    e: Entropy | Rows, logits: Floats, powers: Floats, keep: bool
) -> tuple[float, float]:
    """The largest score, and the sum of exp(score - largest). It can keep the sum's terms."""
    top, total = splat(-math.inf, e.lanes), splat(0, e.lanes)
    for c in range(0, e.classes, e.lanes):
        x = _scores(e, logits, c)
        top = where(x > top, x, top)
    largest = lane_max(top)
    for c in range(0, e.classes, e.lanes):
        power = exp(_scores(e, logits, c) - largest)
        total += power
        if keep:
            store_first(powers + c, e.classes - c, power)
    return largest, lane_sum(total)


@Kernel
def softmax(r: Rows, start: int, stop: int) -> None:
    for n in range(start, stop):
        logits, target = r.source + n * r.classes, r.target + n * r.classes
        largest, partition = _exponentials(r, logits, target, not r.is_log)
        log_partition = log(splat(partition, r.lanes)) + 0 * partition  # `log` loses a NaN
        for c in range(0, r.classes, r.lanes):
            if r.is_log:
                value = _scores(r, logits, c) - largest - log_partition
            else:
                value = _scores(r, target, c) * (1 / partition)
            store_first(target + c, r.classes - c, value)


@Kernel
def softmax_back(r: Rows, start: int, stop: int) -> None:
    for n in range(start, stop):
        first, end, sums = n * r.classes, (n + 1) * r.classes, splat(0, r.lanes)
        for at in range(first, end, r.lanes):
            grad = load_between(r.grad + at, 0, end - at, r.lanes)
            sums += grad if r.is_log else grad * load_between(r.source + at, 0, end - at, r.lanes)
        total = lane_sum(sums)
        for at in range(first, end, r.lanes):
            grad = load_between(r.grad + at, 0, end - at, r.lanes)
            y = load_between(r.source + at, 0, end - at, r.lanes)
            value = grad - exp(y) * total if r.is_log else y * (grad - total)
            store_first(r.target + at, end - at, value)


@Kernel
def cross_entropy(e: Entropy, start: int, stop: int) -> None:
    """The items are rows. One call must do them all."""
    all_weights, counted, total_loss = 0.0, 0.0, 0.0
    for c in range(e.classes):
        all_weights += e.weights[c]
    for n in range(start, stop):
        if e.labels[n] != e.ignored:
            counted += e.weights[e.labels[n]]
    scale = 1 / counted if e.reduction == MEAN else 1.0
    spread = e.smoothing / e.classes
    for n in range(start, stop):
        logits, label = e.logits + n * e.classes, e.labels[n]
        grads, weighted = e.grad + n * e.classes, splat(0, e.lanes)
        largest, partition = _exponentials(e, logits, grads, given(e.grad))
        for c in range(0, e.classes if spread else 0, e.lanes):
            x = load_between(logits + c, 0, e.classes - c, e.lanes) - largest
            weighted += x * load_between(e.weights + c, 0, e.classes - c, e.lanes)
        log_partition = lane(log(splat(partition, e.lanes)), 0)

        # The target gives `own` to the label, and `spread` times its weight to every class.
        loss = own = 0.0
        if label != e.ignored:
            own = (1 - e.smoothing) * e.weights[label]
            loss = own * (log_partition - (logits[label] - largest))
            if spread:
                loss += spread * (log_partition * all_weights - lane_sum(weighted))
        total_loss += loss
        if e.reduction == EACH:
            e.loss[n] = loss
        if given(e.grad):
            mass = (own + spread * all_weights) / partition
            for c in range(0, e.classes, e.lanes):
                grad = load_between(grads + c, 0, e.classes - c, e.lanes) * mass
                grad -= spread * load_between(e.weights + c, 0, e.classes - c, e.lanes)
                grad = splat(0, e.lanes) if label == e.ignored else grad * scale
                store_first(grads + c, e.classes - c, grad)
            if label != e.ignored:
                grads[label] -= own * scale
    if e.reduction != EACH:
        e.loss[0] = total_loss * scale
