"""Results that once differed from PyTorch's without a word."""

import numpy as np
import pytest

import convlens
from convlens import nn
from convlens.autograd import apply
from convlens.graph.operation import Operation
from convlens.graph.ops.reductions import Sum
from convlens.nn import functional as F
from convlens.nn.graph_module import freeze, thaw


@pytest.fixture(scope="module")
def near_30000():
    return np.float32(30_000 + 3 * np.random.default_rng(0).standard_normal((2, 16, 300, 300)))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_layer_norm_of_many_large_values(near_30000, axes):
    exact, last = near_30000.astype(float), tuple(range(-axes, 0))
    expected = (exact - exact.mean(last, keepdims=True)) / exact.std(last, keepdims=True)
    x = convlens.tensor(near_30000, requires_grad=True)
    output = F.layer_norm(x, x.shape[-axes:])
    np.testing.assert_allclose(output.detach().numpy(), expected, atol=1e-3)
    output.backward(convlens.full(x.shape, 0.7))  # each row's sum is fixed, so this is zero
    assert x.grad.abs().max() < 1e-3


@pytest.mark.parametrize("before", [[], [nn.ReLU()]])
@pytest.mark.parametrize("pool", [nn.AdaptiveAvgPool2d(1), nn.AvgPool2d(300)])
def test_averages_of_many_large_values(near_30000, before, pool):
    found = nn.Sequential(*before, pool)(convlens.tensor(near_30000)).numpy()
    np.testing.assert_allclose(found[..., 0, 0], near_30000.mean((2, 3), float), atol=0.01)


def test_the_average_of_infinity_is_infinite():
    x = convlens.ones(1, 3, 9, 9)
    x[0, 1, 0, 0] = np.inf
    assert nn.Sequential(nn.ReLU(), nn.AdaptiveAvgPool2d(1))(x).flatten()[1] == np.inf


@pytest.mark.parametrize("make", ["Tensor", "FloatTensor", "LongTensor", "DoubleTensor"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("source", ["array", "tensor"])
def test_constructors_share_memory_where_pytorchs_do(make, dtype, source):
    def outcome(library):
        array = np.zeros(3, dtype)
        result = getattr(library, make)(array if source == "array" else library.from_numpy(array))
        array[0] = 5
        return result.tolist(), result.numpy().dtype

    try:
        expected = outcome(pytest.importorskip("torch"))
    except TypeError:  # PyTorch refuses a tensor of another type, and convlens converts it
        expected = [0, 0, 0], getattr(convlens, make).dtype
    assert outcome(convlens) == expected


def test_gradients_pass_through_the_constructor():
    weight = convlens.ones(3, requires_grad=True)
    (2 * convlens.Tensor(weight)).sum().backward()
    assert weight.grad.tolist() == [2, 2, 2]


class Breaks(nn.Module):
    def forward(self, x):
        raise KeyError


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_failed_forward_pass_leaves_batch_norm_as_it_was(is_stored):
    norm, x = nn.Sequential(nn.BatchNorm2d(3)), convlens.randn(4, 3, 5, 5)
    before = {key: value.numpy().copy() for key, value in norm.state_dict().items()}
    if is_stored:
        description, constants = freeze(norm, (3, 5, 5))
        norm = thaw(description, before | constants)
    with pytest.raises(KeyError):
        nn.Sequential(norm, Breaks())(x)
    for key, value in norm.state_dict().items():
        np.testing.assert_array_equal(value.numpy(), before[key])
    norm(x)
    assert norm[0].num_batches_tracked == 1


@pytest.mark.parametrize("base", [Operation, Sum])
def test_operations_with_plain_attributes_do_not_share_a_plan(base, monkeypatch):
    monkeypatch.setattr("convlens.graph.operation.OPERATIONS", {})

    class Scale(base):
        def __init__(self, factor):
            vars(self).update(factor=factor, axes=())

        def shape(self, x):
            return x

        def forward(self, x):
            return x * self.factor

    class Net(nn.Module):
        def forward(self, x, factor):
            return apply(Scale(factor), x.relu())

    assert [Net()(convlens.ones(1, 1), factor).item() for factor in (2, 3)] == [2, 3]
