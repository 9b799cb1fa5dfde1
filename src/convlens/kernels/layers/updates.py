"""The optimisers' steps. A rule updates one vector of a parameter and of its state."""

from typing import NamedTuple

from convlens.kernels import language as kl
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Fixed, FixedFunction, Floats, Vec, helper

Updated = tuple[Vec, Vec, Vec, Vec]
SIGN, DECAY, SHRINK, RATE, RULE_SETTINGS = range(5)
"""Indices into `settings`. The rule's hyperparameters start at RULE_SETTINGS."""


class Update(NamedTuple):
    lanes: Fixed
    rule: FixedFunction
    size: int
    settings: Floats
    value: Floats
    grad: Floats
    first: Floats | None = None  # the rule's state, such as Adam's moments
    second: Floats | None = None
    third: Floats | None = None


@Kernel
def update(u: Update, start: int, stop: int) -> None:
    """The items are vectors."""
    for at in range(start * u.lanes, stop * u.lanes, u.lanes):
        count = u.size - at
        value = kl.load_between(u.value + at, 0, count, u.lanes)
        grad = kl.load_between(u.grad + at, 0, count, u.lanes) * u.settings[SIGN]
        if u.settings[DECAY]:
            grad += value * u.settings[DECAY]
        first = second = third = grad
        if kl.given(u.first):
            first = kl.load_between(u.first + at, 0, count, u.lanes)
        if kl.given(u.second):
            second = kl.load_between(u.second + at, 0, count, u.lanes)
        if kl.given(u.third):
            third = kl.load_between(u.third + at, 0, count, u.lanes)
        step, first, second, third = u.rule(u.settings + RULE_SETTINGS, grad, first, second, third)
        kl.store_first(u.value + at, count, value * u.settings[SHRINK] - step * u.settings[RATE])
        if kl.given(u.first):
            kl.store_first(u.first + at, count, first)
        if kl.given(u.second):
            kl.store_first(u.second + at, count, second)
        if kl.given(u.third):
            kl.store_first(u.third + at, count, third)


@helper
def sgd(s: Floats, grad: Vec, velocity: Vec, second: Vec, third: Vec) -> Updated:
    momentum, grad_scale, nesterov = s[0], s[1], s[2]
    velocity = velocity * momentum + grad * grad_scale if momentum else grad
    return grad + velocity * momentum if nesterov else velocity, velocity, second, third


@helper
def adam(s: Floats, grad: Vec, mean: Vec, square: Vec, max_square: Vec) -> Updated:
    mean_rate, square_rate, root_correction, eps, amsgrad = s[0], s[1], s[2], s[3], s[4]
    mean += (grad - mean) * mean_rate
    square += (grad * grad - square) * square_rate
    max_square = kl.where(max_square > square, max_square, square) if amsgrad else square
    return mean / (kl.square_root(max_square) * root_correction + eps), mean, square, max_square


@helper
def rmsprop(s: Floats, grad: Vec, square: Vec, velocity: Vec, mean: Vec) -> Updated:
    rate, eps, momentum, centred = s[0], s[1], s[2], s[3]
    square += (grad * grad - square) * rate
    mean += (grad - mean) * rate
    step = grad / (kl.square_root(square - mean * mean if centred else square) + eps)
    velocity = velocity * momentum + step if momentum else step
    return velocity, square, velocity, mean


@helper
def adadelta(s: Floats, grad: Vec, square: Vec, step_square: Vec, third: Vec) -> Updated:
    rate, eps = s[0], s[1]
    square += (grad * grad - square) * rate
    step = grad * kl.square_root((step_square + eps) / (square + eps))
    return step, square, step_square + (step * step - step_square) * rate, third
