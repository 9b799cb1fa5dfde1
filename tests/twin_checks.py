"""Compares a layer, or a fused chain of layers, with the plain twins: value and gradients."""

from contextlib import contextmanager

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from layer_cases import CHANNELS, SEEDS, noise, twin

from convlens.autograd import apply, read, recording, wrap
from convlens.errors import ShapeError
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.arithmetic import Add
from convlens.graph.ops.convolution import Conv, Linear
from convlens.graph.ops.layout import Reshape
from convlens.graph.ops.normalization import BatchNorm
from convlens.graph.ops.pooling import AdaptiveAvgPool, AvgPool, MaxPool

TOLERANCE = 1e-4


def assert_close(found, expected, what, floor=0.0):
    """`floor` is the scale of a result whose terms cancel, and leave only their rounding."""
    found = read(found)
    assert (found.shape, found.dtype) == (expected.shape, np.float32), what
    largest = max(np.abs(expected).max(initial=0), floor)
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE * largest, err_msg=what)


def as_tensor(value, needs_grad=False):
    if not isinstance(value, np.ndarray):
        return value
    tensor = wrap(value.astype(np.float32)).requires_grad_(needs_grad)
    tensor._is_from_input = False  # as in the middle of a net, where any algorithm may be chosen
    return tensor


def learnable(layer, position):
    return not (isinstance(layer, BatchNorm) and position >= 3)


def check_layer(layer, operands, frozen=-1):
    """`frozen` is the position of an operand that wants no gradient."""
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


def force_winograd(monkeypatch, pieces):
    """Makes Winograd, with the kernel cut to this size, seem to cost nothing."""

    def cycles(self):
        return 0 if tuple(axis.kernel for axis in self.axes) == pieces else np.inf

    monkeypatch.setattr("convlens.engine.lowering.conv.winograd.Winograd.cycles", cycles)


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


def check_chain(chain):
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
