"""The optimisers' steps. A rule updates one vector of a parameter and of its state."""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    FixedFunction,
    Floats,
    Vec,
    given,
    helper,
    load_between,
    square_root,
    store_first,
    where,
)

Updated = tuple[Vec, Vec, Vec, Vec]
SIGN, DECAY, SHRINK, RATE, OWN = range(5)
"""The places in `settings`. A rule's own settings start at OWN."""


class Update(NamedTuple):
    lanes: Fixed
    rule: FixedFunction
    size: int
    settings: Floats
    value: Floats
    grad: Floats
    first: Floats  # the rule's state; those that it does not use are None
    second: Floats
    third: Floats


@Kernel
def update(u: Update, start: int, stop: int) -> None:
    """The items are vectors."""
    for at in range(start * u.lanes, stop * u.lanes, u.lanes):
        count = u.size - at
        value = load_between(u.value + at, 0, count, u.lanes)
        grad = load_between(u.grad + at, 0, count, u.lanes) * u.settings[SIGN]
        if u.settings[DECAY]:
            grad += value * u.settings[DECAY]
        first = second = third = grad
        if given(u.first):
            first = load_between(u.first + at, 0, count, u.lanes)
        if given(u.second):
            second = load_between(u.second + at, 0, count, u.lanes)
        if given(u.third):
            third = load_between(u.third + at, 0, count, u.lanes)
        step, first, second, third = u.rule(u.settings + OWN, grad, first, second, third)
        store_first(u.value + at, count, value * u.settings[SHRINK] - step * u.settings[RATE])
        if given(u.first):
            store_first(u.first + at, count, first)
        if given(u.second):
            store_first(u.second + at, count, second)
        if given(u.third):
            store_first(u.third + at, count, third)


@helper
def sgd(s: Floats, grad: Vec, velocity: Vec, second: Vec, third: Vec) -> Updated:
    momentum, fresh_share, nesterov = s[0], s[1], s[2]
    velocity = velocity * momentum + grad * fresh_share if momentum else grad
    return grad + velocity * momentum if nesterov else velocity, velocity, second, third


@helper
def adam(s: Floats, grad: Vec, mean: Vec, square: Vec, peak: Vec) -> Updated:
    mean_rate, square_rate, root_correction, eps, amsgrad = s[0], s[1], s[2], s[3], s[4]
    mean += (grad - mean) * mean_rate
    square += (grad * grad - square) * square_rate
    peak = where(peak > square, peak, square) if amsgrad else square
    return mean / (square_root(peak) * root_correction + eps), mean, square, peak


@helper
def rmsprop(s: Floats, grad: Vec, square: Vec, velocity: Vec, mean: Vec) -> Updated:
    rate, eps, momentum, centred = s[0], s[1], s[2], s[3]
    square += (grad * grad - square) * rate
    mean += (grad - mean) * rate
    step = grad / (square_root(square - mean * mean if centred else square) + eps)
    velocity = velocity * momentum + step if momentum else step
    return velocity, square, velocity, mean


@helper
def adadelta(s: Floats, grad: Vec, square: Vec, step_square: Vec, third: Vec) -> Updated:
    rate, eps = s[0], s[1]
    square += (grad * grad - square) * rate
    step = grad * square_root((step_square + eps) / (square + eps))
    return step, square, step_square + (step * step - step_square) * rate, third
