"""A forward pass made of tensor functions survives JSON, and runs at another batch size."""

import json

import pytest

import convlens as torch
from convlens.nn.freezing import freeze
from convlens.nn.graph_module import thaw

FORWARDS = [
    "y = (2 - x) * x / 3 + x.abs() ** 0.5 - x.exp() % 2",
    "y = torch.where(x > 0, x, 0.1).clamp(max=1).masked_fill(x < -1, 5).double().float()",
    "y = (x - x.mean((2, 3), keepdim=True)) / x.std(1, keepdim=True) + x.norm(dim=1)[:, None]",
    "y = x.max(1).values + x.amin(1) + x.argmax(1) + x.topk(2, 1).values.sum(1)",
    "y = x[:, 1, ..., None, ::2] + x[:, [2, 0], 0].cumsum(1)[..., None].sum()",
    "y = x.permute(0, 2, 3, 1).contiguous().view(x.size(0), -1).log_softmax(1)",
    "y = torch.cat([x, x.flip(3), x.roll(1, 2), x[:, :1].expand(-1, 2, -1, -1)], 1)",
    "y = torch.stack(x.chunk(2, 3), 1).repeat(1, 2, 1, 1, 1).unfold(3, 2, 2)",
    "y = (x @ x.mT).softmax(-1) + torch.einsum('nchw,ndhv->nwv', x, x)[:, None]",
    "y = torch.zeros_like(x); y[:, 0] = x[:, 1]; y[x > 1] = 2; y *= x",
]


class Net(torch.nn.Module):
    def __init__(self, code):
        super().__init__()
        self.code = code

    def forward(self, x):
        names = {"torch": torch, "x": x}
        exec(self.code, names)
        return names["y"]


@pytest.mark.parametrize("code", FORWARDS)
def test_a_stored_forward_pass_gives_the_same(code):
    description, arrays = freeze(Net(code), (3, 4, 4))
    stored = thaw(json.loads(json.dumps(description)), arrays)
    x = torch.randn(7, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    assert torch.equal(stored(x), Net(code)(x))
