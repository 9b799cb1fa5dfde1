"""What a model says of images that it did not train on. Every choice is made from this."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.data import Split


class HeldOut(NamedTuple):
    """Validation images, or, after cross-validation, the training images themselves."""

    split: Split
    logits: NDArray[np.float32]  # (N, classes); the model's raw outputs
    features: NDArray[np.float32] | None = None  # (N, D): the last layer's input, if it is at hand
    is_cross_validated: bool = False
