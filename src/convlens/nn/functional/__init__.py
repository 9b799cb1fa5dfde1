"""The layers and losses as functions, with PyTorch's names."""

from typing import TYPE_CHECKING

from convlens.nn.functional.activation import (
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    relu_,
    sigmoid,
    silu,
    softmax,
    tanh,
)
from convlens.nn.functional.classification import cross_entropy, nll_loss, one_hot
from convlens.nn.functional.convolution import (
    conv1d,
    conv2d,
    conv_transpose1d,
    conv_transpose2d,
    linear,
    unfold,
)
from convlens.nn.functional.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    l1_loss,
    mse_loss,
)
from convlens.nn.functional.normalization import (
    batch_norm,
    dropout,
    dropout2d,
    layer_norm,
    local_response_norm,
)
from convlens.nn.functional.padding import pad
from convlens.nn.functional.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    interpolate,
    max_pool1d,
    max_pool2d,
)
from convlens.nn.functional.vectors import cosine_similarity, normalize, pairwise_distance
from convlens.nn.missing import lacks

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "gelu",
    "interpolate",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "local_response_norm",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "relu",
    "relu_",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
    "unfold",
]


if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
