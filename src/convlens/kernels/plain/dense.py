"""The linear layer, ReLU and the loss of a classifier."""

import numpy as np

from convlens.kernels.plain.windows import Array


def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """x is (N, K), weight is (O, K) and bias is (O,)."""
    output = x @ weight.T
    return output if bias is None else output + bias


def linear_backward(grad: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The gradients of x, weight and bias."""
    return grad @ weight, grad.T @ x, grad.sum(axis=0)


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def relu_backward(grad: Array, x: Array) -> Array:
    return np.where(x > 0, grad, 0)


def softmax(scores: Array) -> Array:
    """Each row of logits as probabilities."""
    return np.exp(_log_softmax(scores))


def cross_entropy(scores: Array, labels: Array) -> float:
    """The mean of −log(the probability given to the right class). Logits are (N, classes)."""
    return -_log_softmax(scores)[np.arange(len(scores)), labels].mean()


def cross_entropy_backward(scores: Array, labels: Array) -> Array:
    """The gradient of the logits: the softmax minus the one-hot labels, over the batch size."""
    one_hot = np.arange(scores.shape[1]) == labels[:, None]
    return (softmax(scores) - one_hot) / len(scores)


def _log_softmax(scores: Array) -> Array:
    # Shifting a row changes nothing in the result, and keeps exp from overflowing.
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
