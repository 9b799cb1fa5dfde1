"""Small models that between them use what the random nets leave out, in convlens or PyTorch."""

import os

import numpy as np
import pytest
from random_nets import random_weights

import convlens

SHAPE = (4, 9, 10)


def import_onnxruntime():
    """ONNX Runtime with its reporting switched off, or a skipped test."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = pytest.importorskip("onnxruntime")
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def in_place(lib, F, x):
    y = x * 2
    y += x.mean(1, keepdim=True)
    return y.view(x.size(0), -1).relu_()


# Each takes the library, its functional module, and a batch of SHAPE.
CASES = {
    "pads": lambda lib, F, x: F.pad(
        F.pad(F.pad(x, (1, 2, 0, 3), "reflect"), (2, 0, 1, 1), "replicate"), (1, -1), value=2
    ),
    "circular": lambda lib, F, x: F.pad(x, (1, 2, 2, 1), "circular"),
    "max pool": lambda lib, F, x: F.max_pool2d(x, (2, 3), (3, 2), 1, (1, 2), ceil_mode=True),
    "mean pool": lambda lib, F, x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "bare mean pool": lambda lib, F, x: F.avg_pool2d(x, 3, 2, 1, True, False),
    "divisor": lambda lib, F, x: F.avg_pool2d(x, 2, 2, 0, True, True, 3),
    "adaptive": lambda lib, F, x: F.adaptive_max_pool2d(F.adaptive_avg_pool2d(x, (4, 13)), 3),
    "nearest": lambda lib, F, x: F.interpolate(F.interpolate(x, (14, 7)), scale_factor=1.7),
    "bilinear": lambda lib, F, x: F.interpolate(
        F.interpolate(x, (14, 7), mode="bilinear"), scale_factor=1.7, mode="bilinear"
    ),
    "corners": lambda lib, F, x: F.interpolate(x, None, 1.5, "bilinear", True),
    "response norm": lambda lib, F, x: F.local_response_norm(x, 4, 0.5, 0.6, 2),
    "layer norm": lambda lib, F, x: F.layer_norm(x, (9, 10)),
    "activations": lambda lib, F, x: F.gelu(F.leaky_relu(x, 0.3), approximate="tanh").softmax(2),
    "arithmetic": lambda lib, F, x: (1 - x.abs().sqrt() / 3) ** 2 * x.clamp(-1, 0.5).exp(),
    "choice": lambda lib, F, x: lib.where(x > 0.2, x, lib.zeros_like(x)).maximum(x.flip(1, 3)),
    "slices": lambda lib, F, x: x[:, 1, ::2, None][..., -4:],
    "joins": lambda lib, F, x: lib.stack(x.chunk(2, 1), 2).transpose(1, 3).repeat(1, 1, 2, 1, 1),
    "sums": lambda lib, F, x: x.std((2, 3)) + x.amax(2).sum(2) + x.norm(2, 3).logsumexp(2),
    "batch last": lambda lib, F, x: x.permute(1, 2, 3, 0).reshape(36, -1).t(),
    "products": lambda lib, F, x: x @ x.transpose(2, 3),
    "in place": in_place,
    "two outputs": lambda lib, F, x: (x.mean((2, 3)), x.argmax(1)),
}


def model_of(lib, function):
    class Case(lib.nn.Module):
        def forward(self, x):
            return function(lib, lib.nn.functional, x)

    return Case().eval()


def with_random_weights(model, seed=0):
    model.load_state_dict(random_weights(model, seed), strict=False)
    return model.eval()


def images(shape, count=5):
    return np.random.default_rng(count).normal(size=(count, *shape)).astype(np.float32)


def outputs(model, x, lib=convlens):
    with lib.no_grad():
        results = model(lib.tensor(x))
    return [y.numpy() for y in (results if isinstance(results, tuple) else [results])]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        scale = max(1, np.abs(theirs).max())
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * scale, rtol=0, strict=True)
