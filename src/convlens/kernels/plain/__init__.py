"""What each layer computes, in plain NumPy: slow, short, and the oracle for the fast kernels.

Images are float64 arrays of shape (N, C, H, W). A signal is an image one row high.
`name_backward` takes the gradient of the loss for `name`'s output, then `name`'s own arguments,
and gives the gradients for those arguments.
"""

from convlens.kernels.plain.convolution import (
    conv,
    conv_backward,
    conv_by_loops,
    conv_transpose,
    conv_transpose_backward,
    im2col,
)
from convlens.kernels.plain.dense import (
    cross_entropy,
    cross_entropy_backward,
    linear,
    linear_backward,
    relu,
    relu_backward,
    softmax,
)
from convlens.kernels.plain.normalization import (
    batch_norm,
    batch_norm_backward,
    layer_norm,
    layer_norm_backward,
    local_response_norm,
    local_response_norm_backward,
    running_statistics,
)
from convlens.kernels.plain.pooling import avg_pool, avg_pool_backward, max_pool, max_pool_backward
from convlens.kernels.plain.resizing import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    adaptive_max_pool_backward,
    upsample,
    upsample_backward,
)
from convlens.kernels.plain.windows import Slide, pad, windows

__all__ = [
    "Slide",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "conv",
    "conv_backward",
    "conv_by_loops",
    "conv_transpose",
    "conv_transpose_backward",
    "cross_entropy",
    "cross_entropy_backward",
    "im2col",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "linear_backward",
    "local_response_norm",
    "local_response_norm_backward",
    "max_pool",
    "max_pool_backward",
    "pad",
    "relu",
    "relu_backward",
    "running_statistics",
    "softmax",
    "upsample",
    "upsample_backward",
    "windows",
]
