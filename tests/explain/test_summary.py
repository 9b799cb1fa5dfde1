import json
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from layer_cases import twin
from random_nets import random_net

import convlens as torch
import convlens.nn.functional as F
from convlens import nn, summary
from convlens.autograd.tracing import trace
from convlens.errors import ArgumentError, ShapeError
from convlens.graph.ir import INPUT, Ref
from convlens.nn.graph_module import freeze, thaw


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.compute = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.compute(self, x)


def last(model, shape):
    return summary(model, shape).to_json()["layers"][-1]


def two_block(second_pool=2):
    layers = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(second_pool)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1568, 10))


def vgg16_features():
    layers, channels = [], 3
    for width, repeats in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(repeats):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers)


def test_textbook_shapes_and_counts():
    assert last(nn.Conv2d(3, 16, 5), (3, 32, 32))["output_shape"] == [16, 28, 28]
    assert summary(nn.Conv2d(1, 8, 3), (1, 28, 28)).parameters == 80
    assert summary(nn.Conv2d(3, 64, 3, bias=False), (3, 224, 224)).parameters == 1728
    assert last(nn.MaxPool2d(2), (1, 7, 7))["output_shape"] == [1, 3, 3]
    assert last(nn.MaxPool2d(2, ceil_mode=True), (1, 7, 7))["output_shape"] == [1, 4, 4]


def test_a_dense_layer_on_a_photo():
    def dense(net, x):
        return F.linear(x.flatten(1), net.weight)

    weight = nn.Parameter(torch.zeros(1).expand(1000, 224 * 224 * 3))  # it takes no memory
    result = summary(Net(dense, weight=weight), (3, 224, 224))
    assert result.parameters == result.macs == 150_528_000


def test_textbook_receptive_field():
    layers = [nn.Conv2d(1, 1, 3), nn.MaxPool2d(2), nn.Conv2d(1, 1, 3), nn.MaxPool2d(2)]
    row = last(nn.Sequential(*layers, nn.Conv2d(1, 1, 3)), (1, 28, 28))
    assert (row["receptive_field"], row["receptive_offset"]) == ([18, 18], [8.5, 8.5])


def test_vgg16_s_last_pool():
    result = summary(vgg16_features(), (3, 224, 224)).to_json()
    row = result["layers"][-1]
    assert (row["receptive_field"], row["receptive_stride"]) == ([212, 212], [32, 32])
    assert (result["parameters"], result["macs"]) == (14_714_688, 15_346_630_656)


def test_a_module_called_twice_counts_its_parameters_once_and_its_operations_twice():
    conv = nn.Conv2d(2, 2, 3, padding=1)
    result = summary(nn.Sequential(conv, conv), (2, 5, 5))
    assert [row.parameters for row in result.layers] == [38, 0]
    assert (result.parameters, result.macs) == (38, 2 * 25 * 36)
    assert "shared" in str(result)


def test_multiply_adds_of_groups_and_transposed_convolutions():
    assert summary(nn.Conv2d(4, 6, 3, groups=2), (4, 5, 5)).macs == 6 * 9 * 2 * 9
    assert summary(nn.ConvTranspose2d(4, 6, 2, stride=2), (4, 5, 5)).macs == 4 * 25 * 6 * 4


def test_a_wrong_linear_layer_is_named_with_both_sizes():
    with pytest.raises(
        ShapeError, match=r"Linear \(7\) expects 1568 features but got 512"
    ) as error:
        summary(two_block(second_pool=3), (1, 28, 28))
    assert "32 × 4 × 4" in str(error.value)


def test_mistakes_in_the_arguments():
    with pytest.raises(ShapeError, match=r"try \(1, 28, 28\)"):
        summary(two_block(), (64, 1, 28, 28))
    with pytest.raises(ShapeError, match=r"try \(1, 28, 28\)"):
        summary(two_block(), (28, 28))
    for shape in ["1x28x28", (), (1, -28, 28), (1, 2.5), 28, (10**9, 10**9)]:
        with pytest.raises(ArgumentError, match="shape of an input"):
            summary(two_block(), shape)
    with pytest.raises(ArgumentError, match="not the class"):
        summary(nn.ReLU, (1,))


def test_functional_calls_get_rows():
    def forward(net, x):
        return net.fc(F.max_pool2d(F.relu(net.conv(x)), 2).view(len(x), -1))

    model = Net(forward, conv=nn.Conv2d(1, 2, 3), fc=nn.Linear(18, 4), idle=nn.Linear(1, 1))
    result = summary(model, (1, 8, 8))
    assert [(row.name, row.type, row.output_shape, row.memory) for row in result.layers] == [
        ("conv", "Conv2d", (2, 6, 6), 288),
        ("relu", "ReLU", (2, 6, 6), 288),
        ("max_pool2d", "MaxPool2d", (2, 3, 3), 72),
        ("reshape", "Reshape", (18,), 0),
        ("fc", "Linear", (4,), 16),
    ]
    assert result.notes == ["2 of the parameters are in no layer that ran."]


def test_a_branch_on_a_value_is_followed_and_noted():
    result = summary(Net(lambda net, x: x if x.sum() > 0 else -x), (4,))
    assert "other paths" in result.notes[0]


@pytest.mark.parametrize("seed", range(60))
def test_formulas_give_the_shapes_and_a_stored_model_has_the_same_table(seed):
    model, (_, *shape) = random_net(torch, seed)
    result = summary(model, shape)
    assert sum(row.parameters for row in result.layers) == result.parameters
    for row in result.layers:
        if row.formula:
            sizes = eval(f"[{row.formula}]", {"ceil": math.ceil})
            changed = row.output_shape[1:] if "Conv" in row.type or "Pool" in row.type else None
            assert set(sizes) == set(changed) if changed else set(sizes) <= set(row.output_shape)
    description, constants = freeze(model, shape)
    arrays = {key: value.numpy() for key, value in model.state_dict().items()}
    assert summary(thaw(description, arrays | constants), shape).layers == result.layers


@st.composite
def signal_layers(draw):
    """One step of a net on signals, with weights of 1 so that nothing cancels."""
    kernel, stride, dilation = (draw(st.integers(1, most)) for most in (4, 3, 2))
    padding = draw(st.integers(0, kernel // 2))
    ones, wide = torch.ones(1, 1, kernel), torch.ones(1, 1, 3)
    factor = draw(st.sampled_from([2, 3, 1.5]))
    steps = {
        "conv": lambda x: F.conv1d(x, ones, None, stride, padding, dilation),
        "pool": lambda x: F.avg_pool1d(x, kernel, stride, padding),
        "transposed": lambda x: F.conv_transpose1d(x, ones, None, stride, padding, 0, 1, dilation),
        "nearest": lambda x: F.interpolate(x, scale_factor=factor),
        "linear": lambda x: F.interpolate(x, scale_factor=factor, mode="linear"),
        "branches": lambda x: (
            F.conv1d(x, ones, padding="same") + F.conv1d(x, wide, None, 1, dilation, dilation)
        ),
        "down and up": lambda x: x + F.interpolate(F.avg_pool1d(x, 2), x.shape[2] // 2 * 2),
    }
    name = draw(st.sampled_from(sorted(steps)))
    steps[name].__qualname__ = f"{name} {kernel=} {stride=} {dilation=} {padding=} {factor=}"
    return steps[name]


def influence(model, length):
    """For each output cell, the input cells that change it: the twins run on one-hot signals."""
    traced = trace(model, (length, 1, length))
    values = {INPUT: np.eye(length)[:, None]}
    values |= {Ref("tensor", name): array for name, array in traced.constants.items()}
    for index, node in enumerate(traced.graph.nodes):
        operands = [values.get(operand, operand) for operand in node.operands]
        is_constant = not node.reads()
        output = (
            node.operation.forward(*operands) if is_constant else twin(node.operation, operands)[0]
        )
        values[Ref("node", index)] = output
    return values[traced.graph.output][:, 0].T > 1e-9


@settings(max_examples=150)
@given(st.lists(signal_layers(), min_size=1, max_size=3))
def test_receptive_fields_match_brute_force(steps):
    def forward(net, x):
        for step in steps:
            x = step(x)
        return x

    length = 144
    try:
        row = summary(Net(forward), (1, length)).layers[-1]
    except ShapeError:  # "down and up" on an odd length
        assume(False)
    reached = influence(Net(forward), length)
    assume(reached.any())
    [field] = row.field
    assume(field.size < length / 4)
    cells = [
        cell for cell in range(len(reached) // 3, 2 * len(reached) // 3 + 1) if reached[cell].any()
    ]
    spans = np.array([np.flatnonzero(reached[cell])[[0, -1]] for cell in cells])
    assert field.size == (spans[:, 1] - spans[:, 0] + 1).max()
    # The middles lie on the line that the stride and offset give: all of them if the fields are
    # evenly spaced, and after upsampling one in each repeat of the pattern.
    drift = np.abs(spans.mean(axis=1) - (field.offset + field.stride * np.array(cells)))
    is_even = len({tuple(step) for step in np.diff([cells, *spans.T]).T}) == 1
    assert (drift.max() if is_even else drift.min()) < 1e-9


def test_height_and_width_have_their_own_fields():
    model = nn.Sequential(
        nn.Conv2d(1, 1, (1, 7), stride=(2, 1)), nn.Conv2d(1, 1, 3, dilation=(2, 1))
    )
    row = last(model, (1, 32, 32))
    assert (row["receptive_field"], row["receptive_stride"]) == ([9, 9], [2, 1])
    assert row["receptive_offset"] == [4, 4]


def test_fields_pass_through_channels_last_layers_crops_and_gates():
    def channels_last(net, x):
        y = net.fc(net.norm(net.conv(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        return net.conv(y[:, :, 1::2])

    def gated(net, x):
        return net.conv(x * x.mean((2, 3), keepdim=True))

    parts = {"conv": nn.Conv2d(2, 2, 3), "norm": nn.LayerNorm(2), "fc": nn.Linear(2, 2)}
    row = last(Net(channels_last, **parts), (2, 20, 20))
    assert (row["receptive_field"], row["receptive_offset"]) == ([7, 5], [4, 2])
    assert last(Net(gated, **parts), (2, 20, 16))["receptive_field"] == [20, 16]


def test_a_field_that_cannot_be_told_is_not_guessed():
    result = summary(Net(lambda net, x: x + x.flip(3)), (1, 8, 8))
    assert result.layers[-1].receptive_field is None
    assert "?" in str(result)


@pytest.mark.parametrize("width", [80, 100, 120])
def test_the_table_fits_and_loses_no_name(width):
    name = "a_very_long_name_for_a_block_of_layers"
    model = Net(lambda net, x: getattr(net, name)(x), **{name: vgg16_features()})
    text = summary(model, (3, 224, 160)).text(width)
    assert max(map(len, text.splitlines())) <= width
    assert f"{name}.30" in text
    assert "(224+2-3)//1+1" in text.replace(" ", "")


def test_names_stay_text():
    model = nn.Sequential()
    model.add_module("<b>\x1b[2J", nn.ReLU())
    result = summary(model, (1, 4, 4))
    assert "\x1b" not in str(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert json.loads(json.dumps(result.to_json()))["layers"][0]["name"] == "<b>\x1b[2J"
