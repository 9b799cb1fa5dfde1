"""The built-in networks by the names that `fit` and the command line take."""

from collections.abc import Callable
from typing import NamedTuple

from convlens import nn
from convlens.models import classics, defaults
from convlens.models.classics import ImageShape


class BuiltIn(NamedTuple):
    build: Callable[[ImageShape, int], nn.Module]
    usual_shape: ImageShape


BUILT_IN = {
    "mlp": BuiltIn(classics.mlp, (1, 28, 28)),
    "one-block": BuiltIn(classics.one_block, (1, 28, 28)),
    "two-block": BuiltIn(classics.two_block, (1, 28, 28)),
    "lenet5": BuiltIn(classics.lenet5, (1, 32, 32)),
    "bn-cnn": BuiltIn(classics.bn_cnn, (1, 28, 28)),
    "digit-cnn": BuiltIn(defaults.digit_cnn, (1, 28, 28)),
    "grey-cnn": BuiltIn(defaults.grey_cnn, (1, 28, 28)),
    "photo-cnn": BuiltIn(defaults.photo_cnn, (3, 32, 32)),
}
