"""Every kernel, alone and fused, against its plain twin: the value and each gradient."""

from contextlib import contextmanager

import layer_cases
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from layer_cases import CHANNELS, SEEDS, as_images, noise, twin

from convlens.autograd import apply, read, recording, wrap
from convlens.errors import ShapeError
from convlens.graph.activation import Activation
from convlens.graph.convolution import Conv, Linear
from convlens.graph.joins import Add, Reshape
from convlens.graph.normalization import BatchNorm, Dropout
from convlens.graph.pooling import AdaptiveAvgPool, AvgPool, MaxPool
from convlens.kernels import plain

TOLERANCE = 1e-4
every_kind = pytest.mark.parametrize("cases", layer_cases.STRATEGIES)


def assert_close(found, expected, what, floor=0.0):
    """`floor` is the scale of a result whose terms cancel, and leave only their rounding."""
    found = read(found)
    assert (found.shape, found.dtype) == (expected.shape, np.float32), what
    largest = max(np.abs(expected).max(initial=0), floor)
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE * largest, err_msg=what)


def as_tensor(value, needs_grad=False):
    if not isinstance(value, np.ndarray):
        return value
    return wrap(value.astype(np.float32)).requires_grad_(needs_grad)


def learnable(layer, position):
    return not (isinstance(layer, BatchNorm) and position >= 3)


@every_kind
@settings(max_examples=20)
@given(data=st.data())
def test_each_layer_alone(cases, data):
    layer, operands = data.draw(cases())
    # Each set of wanted gradients is a plan of its own. -1 wants them all.
    frozen = data.draw(st.sampled_from([-1, -1, 0, 1]))
    tensors = [as_tensor(x, i != frozen and learnable(layer, i)) for i, x in enumerate(operands)]
    expected, backward = twin(layer, operands)
    output = apply(layer, *tensors)
    assert_close(output, expected, "output", floor=0.1)
    if not output.requires_grad:
        return
    [upstream] = noise(1, expected.shape)
    output.backward(as_tensor(upstream))
    for position, gradient in enumerate(backward(upstream)):
        if position == frozen and gradient is not None:
            assert tensors[position].grad is None
        elif gradient is not None:
            assert_close(tensors[position].grad, gradient, f"gradient {position}", floor=0.1)


@settings(max_examples=20)
@given(layer_cases.batch_norms())
def test_running_statistics_move_only_in_training(case):
    layer, (x, _, _, mean, variance, momentum) = case
    assume(mean is not None)
    tensors = [as_tensor(operand) for operand in case.operands]
    apply(layer, *tensors)
    if layer.training:
        mean, variance = plain.running_statistics(as_images(x), (mean, variance), momentum)
    assert_close(tensors[3], mean, "running mean", floor=0.1)
    assert_close(tensors[4], variance, "running variance")


@every_kind
@settings(max_examples=8)
@given(data=st.data())
def test_nan_reaches_every_output_that_depends_on_it(cases, data):
    layer, (x, *others) = data.draw(cases(st.sampled_from([3, 17])))
    assume(x.size)
    x = x.copy()
    x.flat[data.draw(st.integers(0, x.size - 1))] = np.nan
    # A twin that is NaN only through 0 × NaN does not really depend on the cell.
    moved = [twin(layer, [np.nan_to_num(x, nan=value), *others]).output for value in (-20, 20)]
    depends = np.abs(moved[0] - moved[1]) > 0.01
    output = read(apply(layer, *[as_tensor(operand) for operand in (x, *others)]))
    assert np.isnan(output[depends]).all()


@pytest.mark.parametrize("whole_channels", [False, True])
@pytest.mark.parametrize("shape", [(40, 17, 3, 5), (300, 3, 7)])
def test_dropout_scales_what_it_keeps_and_passes_the_gradient_there(shape, whole_channels):
    x = as_tensor(np.ones(shape), True)
    output = apply(Dropout(0.25, True, whole_channels), x)
    [upstream] = noise(0, shape)
    output.backward(as_tensor(upstream))
    kept = read(output) != 0
    assert 0.65 < kept.mean() < 0.85
    assert_close(output, kept / 0.75, "output")
    assert_close(x.grad, upstream * kept / 0.75, "gradient")
    channels = kept.reshape(*shape[:2], -1)
    assert (channels == channels[..., :1]).all() == whole_channels


def test_stochastic_depth_drops_whole_images():
    output = read(apply(Dropout(0.5, True, whole_images=True), as_tensor(np.ones((64, 3, 2, 5)))))
    assert {tuple(np.unique(image)) for image in output} == {(0,), (2,)}


@pytest.mark.parametrize(("p", "training", "factor"), [(0.5, False, 1), (0, True, 1), (1, True, 0)])
def test_dropout_without_chance(p, training, factor):
    [x] = noise(0, (3, 17))
    assert_close(apply(Dropout(p, training), as_tensor(x)), x * factor, "output")


def test_a_bias_sums_a_sparse_gradient_accurately():
    """After max-pool and ReLU most of a gradient is zero, but its first cell need not be."""
    upstream = np.zeros((1, 1, 20, 25))
    upstream[0, 0, 0, :2] = np.float32([2.1, -2.0])
    bias = as_tensor(np.zeros(1), True)
    x, weight = as_tensor(np.ones(upstream.shape)), as_tensor(np.ones((1, 1, 1, 1)))
    apply(Conv((1, 1), ((0, 0), (0, 0)), (1, 1)), x, weight, bias).backward(as_tensor(upstream))
    assert_close(bias.grad, upstream.sum(axis=(0, 2, 3)), "gradient of the bias")


class Chain:
    """Builds a list of steps on random weights. A step's sources are indexes into `values`."""

    def __init__(self, draw):
        self.draw = draw
        self.random = np.random.default_rng(draw(SEEDS))
        self.values, self.steps, self.leaves = [], [], {}
        self.training = draw(st.sampled_from([True, True, False]))
        batch = draw(st.sampled_from([3, 1, 2, 6, 0]))
        shape = (batch, draw(CHANNELS), draw(st.integers(1, 14)), draw(st.integers(1, 14)))
        self.x = self.leaf(shape, learns=draw(st.booleans()))

    def leaf(self, shape, scale=1.0, learns=True, positive=False):
        value = self.random.standard_normal(shape) * scale
        self.values.append(np.float32(value**2 + 0.5 if positive else value).astype(float))
        self.leaves[len(self.values) - 1] = learns
        return len(self.values) - 1

    def step(self, operation, *sources):
        operands = [self.values[s] if isinstance(s, int) else s for s in sources]
        try:
            operation.shape(*[None if x is None else np.shape(x) for x in operands])
        except ShapeError:
            assume(False)
        output, backward = twin(operation, operands)
        self.values.append(output)
        self.steps.append((operation, sources, len(self.values) - 1, backward))
        return len(self.values) - 1

    def conv(self, x, keep_shape=False):
        channels = self.values[x].shape[1]
        kernel = self.draw(st.sampled_from([3, 3, 1, 5]))
        filters, stride, padding = channels, 1, kernel // 2
        if not keep_shape:
            filters, stride = self.draw(CHANNELS), self.draw(st.sampled_from([1, 1, 2]))
            padding = self.draw(st.sampled_from([padding, 0]))
        weight = self.leaf((filters, channels, kernel, kernel), (channels * kernel**2) ** -0.5)
        bias = self.leaf((filters,)) if self.draw(st.booleans()) else None
        return self.step(Conv((stride,) * 2, ((padding,) * 2,) * 2, (1, 1)), x, weight, bias)

    def norm(self, x):
        shape = self.values[x].shape
        # With few values a channel's variance can be tiny, and rounding then swamps the result.
        assume(not self.training or self.values[x].size >= 6 * shape[1])
        affine = [self.leaf(shape[1:2]) for _ in range(2)]
        running = [self.leaf(shape[1:2], learns=False, positive=flag) for flag in (False, True)]
        return self.step(BatchNorm(self.training), x, *affine, *running, 0.1)

    def relu(self, x):
        assume(np.abs(self.values[x]).min(initial=1) > 1e-5)  # rounding could change its side
        return self.step(Activation("relu"), x)

    def smooth(self, x):
        return self.step(Activation(self.draw(st.sampled_from(["tanh", "silu", "gelu"]))), x)

    def pool(self, x):
        kernel, stride, padding = self.draw(st.sampled_from([(2, 2, 0), (2, 2, 0), (3, 2, 1)]))
        kind = self.draw(st.sampled_from([MaxPool, MaxPool, AvgPool]))
        ceil_mode = self.draw(st.sampled_from([False, False, True]))
        return self.step(kind((kernel,) * 2, (stride,) * 2, (padding,) * 2, (1, 1), ceil_mode), x)

    def average(self, x):
        return self.step(AdaptiveAvgPool((1, 1)), x)

    def flatten(self, x):
        batch, *cells = self.values[x].shape
        return self.step(Reshape((batch, int(np.prod(cells)))), x)

    def linear(self, x):
        features, outputs = self.values[x].shape[1], self.draw(CHANNELS)
        weight = self.leaf((outputs, features), features**-0.5)
        return self.step(Linear(), x, weight, self.leaf((outputs,)))

    def residual(self, x):
        inner = self.relu(self.norm(self.conv(x, keep_shape=True)))
        return self.step(Add(), self.norm(self.conv(inner, keep_shape=True)), x)

    def doubled(self, x):
        return self.step(Add(), x, x)

    def gradients(self, upstream):
        totals = {len(self.values) - 1: upstream}
        for _, sources, result, backward in reversed(self.steps):
            for source, gradient in zip(sources, backward(totals[result]), strict=False):
                if source is not None:
                    totals[source] = totals.get(source, 0) + gradient
        return totals

    def __repr__(self):
        lines = [f"input {self.values[0].shape}, with gradient: {self.leaves[0]}"]
        for operation, sources, result, _ in self.steps:
            lines.append(f"{result} = {operation}{sources}: {self.values[result].shape}")
        return "\n".join(lines)


@st.composite
def chains(draw, recipe):
    chain = Chain(draw)
    x = chain.x
    for name in recipe.split():
        x = getattr(chain, name)(x)
    return chain


@contextmanager
def inside_a_module():
    recording.state.modules.append(None)
    try:
        yield
    finally:
        recording.state.modules.pop()


def run_fused(chain, leaves):
    tensors = dict(leaves)
    with inside_a_module():
        for operation, sources, result, _ in chain.steps:
            operands = (tensors[s] if isinstance(s, int) else s for s in sources)
            tensors[result] = apply(operation, *operands)
    return tensors[result]  # the others die here, which lets the engine fuse them away


RECIPES = [
    "conv relu pool",
    "conv pool relu",
    "conv norm relu pool",
    "pool norm relu",
    "flatten linear",
    "residual relu",
    "conv residual relu pool",
    "conv smooth conv doubled",
    "conv relu pool conv relu pool flatten linear",
    "conv norm relu average flatten linear relu linear",
]


@pytest.mark.parametrize("recipe", RECIPES)
@settings(max_examples=12)
@given(data=st.data())
def test_fused_chains(recipe, data):
    chain = data.draw(chains(recipe))
    leaves = {i: as_tensor(chain.values[i], learns) for i, learns in chain.leaves.items()}
    output = run_fused(chain, leaves)
    assert_close(output, chain.values[-1], "output", floor=0.1)
    [upstream] = noise(1, chain.values[-1].shape)
    output.backward(as_tensor(upstream))
    expected = chain.gradients(upstream)
    learners = [index for index, learns in chain.leaves.items() if learns]
    # A bias before batch norm has no effect, so its gradient is what rounding leaves of the others.
    floor = 0.1 * max(np.abs(expected[index]).max(initial=0) for index in learners)
    for index in learners:
        assert_close(leaves[index].grad, expected[index], f"gradient of value {index}", floor)


@pytest.mark.parametrize("recipe", RECIPES)
@settings(max_examples=3)
@given(data=st.data())
def test_nan_passes_through_fused_chains(recipe, data):
    chain = data.draw(chains(recipe))
    assume(chain.values[0].size)
    chain.values[0][0, -1] = np.nan
    leaves = {i: as_tensor(chain.values[i], learns) for i, learns in chain.leaves.items()}
    # Without a convolution or a linear layer, the channels never mix.
    reached = read(run_fused(chain, leaves))[0, -1 if recipe == "pool norm relu" else ...]
    assert np.isnan(reached).all()
