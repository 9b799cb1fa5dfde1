"""Writes in place, and what views and gradients make of them, against PyTorch."""

import random

import numpy as np
import pytest
from oracle import check

import convlens
from convlens.autograd import recording
from convlens.errors import GradientError

STATEMENTS = [
    "x += y",
    "x -= 2",
    "x *= y",
    "x *= x.clone()",
    "x /= y",
    "x **= 2",
    "x %= 0.7",
    "x += x",
    "x.add_(y, alpha=2).neg_().abs_()",
    "x.addcmul_(y, y, value=0.5)",
    "x.lerp_(y, 0.25)",
    "x.exp_()",
    "x.clamp_(-0.5, 0.5)",
    "x.relu_()",
    "x.sigmoid_()",
    "x.zero_()",
    "x.fill_(3)",
    "x.fill_(y[0])",
    "x.copy_(y)",
    "x.copy_(y.double())",
    "x.masked_fill_(y > 0, 1)",
    "x.scatter_(1, torch.tensor([[0], [2], [1]]), 1)",
    "x[0] = y",
    "x[0] = y[None, None]",
    "x[1, 2] = y[0]",
    "x[:, 1] = 5",
    "x[1:] += y",
    "x[0] = x[1]",
    "x[x > 0] = 0",
    "x[x > 0] *= 2",
    "x[[0, 2]] = y",
    "x[[0, 1], [3, 2]] = y[:2]",
    "x[1][2:].mul_(y[:2])",
    "x.T[1].zero_()",
    "x.view(-1)[::5] = y[:3]",
    "x.diagonal().add_(y[1:])",
    "x.unsqueeze_(0)",
    "x.unsqueeze_(1).squeeze_().t_().mul_(2)",
    "row = x[0]; x *= 3; x = row",
    "x = torch.zeros(3, 4); row = x[1]; x[1] = y; x = row",
    "x.detach_()",
    "x.data.mul_(2)",
    "x.data = x.data * 2",
    "x.detach().numpy()[0] = 1",
]


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_write_matches_pytorch(statement, gradients):
    def run(torch, x, y):
        names = {"torch": torch, "x": x + 1, "y": y}
        before = names["x"]
        exec(statement, names)
        return names["x"], before

    check(run, (3, 4), (4,), gradients=gradients)


def random_program(torch, seed, *inputs):
    """Cuts views from tensors, computes new ones and writes to any of them. Returns them all."""
    choose = random.Random(seed)
    tensors = [inputs[0] + 0, inputs[1] + 0, torch.ones(3, 4)]

    def operand_for(x):
        fitting = [other for other in tensors if other.shape in (x.shape, x.shape[-1:], ())]
        fitting.append(inputs[0][0, 0])
        return choose.choice(fitting).clone()  # PyTorch refuses operands that overlap the target

    views = [
        lambda x: x[choose.randrange(len(x))],
        lambda x: x[choose.randrange(len(x)) :],
        lambda x: x[..., ::2],
        lambda x: x.transpose(0, -1),
        lambda x: x.unsqueeze(0),
        lambda x: x.flatten(1) if x.ndim > 1 and x.is_contiguous() else x,
        lambda x: x.view(-1) if x.is_contiguous() else x,
    ]
    results = [
        lambda x: x + operand_for(x),
        lambda x: x * 0.5,
        lambda x: x.clone().sin(),
        lambda x: x.sum(0),
        lambda x: x[[0, -1]],
        lambda x: x.clone().relu() + operand_for(x),
        lambda x: (y := x.clone().tanh()) + y,
        lambda x: x + x,
    ]
    writes = [
        lambda x: x.add_(operand_for(x)),
        lambda x: x.mul_(-1.5),
        lambda x: x.add_(x),
        lambda x: x.copy_(operand_for(x)),
        lambda x: x.clamp_(min=-0.3),
        lambda x: x.__setitem__(-1, operand_for(x[-1])),
        lambda x: x.__setitem__(x > 0.5, 0.25),
    ]
    for _ in range(14):
        x = choose.choice([tensor for tensor in tensors if tensor.ndim][choose.choice([0, -1]) :])
        steps = choose.choice([views, results, writes])
        if torch is not convlens:
            _ = x.grad_fn  # until asked, PyTorch takes a view of a rewritten tensor for a leaf
        result = choose.choice(steps)(x)
        if steps is not writes:
            # A new tensor's layout is each library's own choice, and decides what `view` allows.
            tensors.append(result if steps is views else result.contiguous())
    return tensors


@pytest.mark.parametrize("in_module", [False, True], ids=["at once", "recorded"])
@pytest.mark.parametrize("seed", range(100))
def test_random_programs_of_views_and_writes(seed, in_module):
    def run(torch, *inputs):
        class Program(torch.nn.Module):
            def forward(self, *inputs):
                return random_program(torch, seed, *inputs)

        return Program()(*inputs) if in_module else random_program(torch, seed, *inputs)

    check(run, (3, 4), (2, 3, 4))


def test_a_weight_is_updated_by_hand():
    weight = convlens.ones(2, requires_grad=True)
    same = weight
    for _ in range(2):
        (weight * weight).sum().backward()
        with convlens.no_grad():
            weight -= 0.25 * weight.grad
        weight.grad.zero_()
    assert weight is same
    assert weight.is_leaf
    assert weight.tolist() == [0.25, 0.25]


@pytest.mark.parametrize("write", ["x += 1", "x[0] = 1", "x[:1].zero_()", "x.unsqueeze_(0)"])
def test_a_leaf_is_not_changed_while_gradients_are_recorded(write):
    x = convlens.full((2,), 5.0, requires_grad=True)
    with pytest.raises(GradientError, match="no_grad"):
        exec(write, {"x": x})
    assert x.tolist() == [5, 5]


def test_a_write_to_what_backward_needs_is_refused():
    x = convlens.ones(2, requires_grad=True) + 1
    y = x.log()
    x[0] = 3
    with pytest.raises(GradientError, match="changed in place"):
        y.sum().backward()


def test_a_write_to_what_backward_does_not_need_is_allowed():
    def run(torch, x):
        inner = x + 1
        results = [inner * 2, inner / 3, inner @ torch.ones(4), inner.exp(), inner.max(0).values]
        inner += 1
        return results

    check(run, (4,))


def test_an_array_refilled_before_backward_does_not_change_the_gradient():
    array = np.array([1, 2], np.float32)
    weight = convlens.ones(2, requires_grad=True)
    loss = (convlens.from_numpy(array) * weight).sum()
    array[:] = 0
    loss.backward()
    assert weight.grad.tolist() == [1, 2]


@pytest.mark.parametrize(
    "expression",
    [
        "x.view(x.size(0), -1)",
        "x.contiguous().reshape(x.shape[0], 32)",
        "convlens.flatten(x, 1).log_softmax(1)",
        "x.float().to('cpu').softmax(1)",
        "x + x",
        "x.add_(x).relu_()",
    ],
)
def test_what_a_forward_pass_commonly_does_runs_nothing_yet(expression):
    recording.state.modules.append(object())
    try:
        x = convlens.ones(3, 2, 4, 4).relu()
        result = eval(expression, {"x": x, "convlens": convlens})
        assert x._array is None
        assert result._array is None
    finally:
        recording.state.modules.pop()
        recording.discard()
