"""Runs one function under convlens and under PyTorch, and compares what they give.

    check(lambda torch, x, y: torch.cat([x, y]).sum(0), (2, 3), (4, 3))

The function's first argument is the library. Each further input is a shape, which stands for
random float32 numbers, or a NumPy array. Floating-point inputs require gradients.
"""

import numpy as np
import pytest

import convlens


def check(function, *inputs, gradients=True, tolerance=1e-5, seed=0):
    """Compares values, types, shapes, and the gradients under a random upstream gradient."""
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(seed)
    arrays = [
        random.standard_normal(given, np.float32) if isinstance(given, tuple) else given
        for given in inputs
    ]
    ours, theirs = (_run(library, function, arrays, gradients) for library in (convlens, torch))
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        assert_same(ours[name], expected, tolerance, name)


def assert_same(actual, expected, tolerance=1e-5, name="value"):
    """Floating-point arrays may differ by `tolerance` times the largest value; nothing else may."""
    if not isinstance(expected, np.ndarray):
        assert type(actual) is type(expected), name
        if isinstance(expected, float):
            expected = pytest.approx(expected, rel=tolerance, nan_ok=True)
        assert actual == expected, name
        return
    assert isinstance(actual, np.ndarray), name
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.1)
        np.testing.assert_allclose(actual, expected, 0, tolerance * float(scale), err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def _run(library, function, arrays, gradients):
    """Everything that can be compared, by name."""
    tensors = [library.tensor(x, requires_grad=gradients and x.dtype.kind == "f") for x in arrays]
    random = np.random.default_rng(1)
    seen, losses = {}, []
    for position, output in enumerate(_flattened(function(library, *tensors))):
        if not library.is_tensor(output):
            seen[f"output {position}"] = output
            continue
        value = seen[f"output {position}"] = output.detach().numpy().copy()
        seen[f"whether output {position} requires grad"] = output.requires_grad
        if output.requires_grad:
            upstream = library.tensor(random.standard_normal(value.shape).astype(value.dtype))
            losses.append((output * upstream).sum())
    if losses:
        sum(losses).backward()
    for position, tensor in enumerate(tensors):
        seen[f"input {position} afterwards"] = tensor.detach().numpy()
        if tensor.is_leaf:
            grad = tensor.grad
            seen[f"gradient of input {position}"] = None if grad is None else grad.numpy()
    return seen


def _flattened(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in _flattened(part)]
    return [result]
