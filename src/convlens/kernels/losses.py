"""Cross-entropy and its gradient, in one pass."""

import math
from typing import NamedTuple

from convlens.kernels.functions import exp, log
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


@helper
def _scores(e: Entropy, logits: Floats, c: int) -> Vec:
    """Lanes past the last class are minus infinity, which has no probability."""
    x = load_between(logits + c, 0, e.classes - c, e.lanes)
    if c + e.lanes > e.classes:
        x = where(lane_numbers(e.lanes) < e.classes - c, x, -math.inf)
    return x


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
        top = splat(-math.inf, e.lanes)
        for c in range(0, e.classes, e.lanes):
            x = _scores(e, logits, c)
            top = where(x > top, x, top)
        largest = lane_max(top)
        powers = weighted = splat(0, e.lanes)
        grads = e.grad + n * e.classes
        for c in range(0, e.classes, e.lanes):
            power = exp(_scores(e, logits, c) - largest)
            powers += power
            if given(e.grad):
                store_first(grads + c, e.classes - c, power)
        for c in range(0, e.classes if spread else 0, e.lanes):
            x = load_between(logits + c, 0, e.classes - c, e.lanes) - largest
            weighted += x * load_between(e.weights + c, 0, e.classes - c, e.lanes)
        partition = lane_sum(powers)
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
