"""Every tensor function against PyTorch: values, types and gradients."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from oracle import check

TIES = np.array([[1, 3, 3, 0], [2, 2, -1, -1], [0, 0, 0, 0]], np.float32)
ODD = np.array([[np.nan, 1, -np.inf], [np.inf, 0, -2]], np.float32)
WHOLE = np.array([[3, -7, 0, 5], [2, 2, -1, 9], [4, 1, 1, -8]])
PLACES = np.array([[2, 0], [1, 1], [0, 2]])
MASK = WHOLE > 1
M, CUBE = (3, 4), (2, 3, 4)
TYPES = ["bool", "uint8", "int8", "int32", "int64", "float32", "float64"]

# Each case is an expression in `torch`, x, y and z, then the inputs that those stand for.
CASES = [
    ("x + y, x - y, x * y, x / y", CUBE, (3, 1)),
    ("x + 2, 2 - x, 0.5 * x, 2 / x, x / 3, -x, +x, abs(x)", M),
    ("x + y, y * x, y / x, x - y", (), M),
    ("torch.add(x, y, alpha=2), x.sub(y, alpha=0.5), x.mul(y), x.true_divide(y)", M, M),
    ("x ** 2, x ** 3, x ** 0, x.abs() ** 0.5, x.abs() ** y, 2 ** x, x.pow(-1), x.square()", M, M),
    ("x ** 2, x ** 0, x.abs() ** 1.5, 0 ** x.abs()", TIES),
    ("x % 0.7, x % y, 2 % y.detach()", M, M),
    ("x.div(y, rounding_mode='floor'), x.div(y, rounding_mode='trunc')", M, M),
    ("x // 2, x // -3, x % 3, x % -3, x / 2, x ** 2, x.div(2, rounding_mode='trunc')", WHOLE),
    ("x.byte() + 250, x.byte() * -1, 300 - x.byte(), x.byte() / 255, x.byte() > 4.5", WHOLE),
    ("x.detach() // 0.3, x / 0, x.log(), x * y", M, WHOLE),
    ("x * np.float64(2), np.float32(2) * x, x + np.int64(1)", M),
    ("x.addcmul(y, z, value=2), x.addcdiv(y, z), x.lerp(y, 0.3), x.lerp(y, z)", M, M, M),
    ("torch.maximum(x, y), torch.min(x, y), x.max(y), x.minimum(y)", TIES, TIES[0]),
    ("x.clamp(0, 2), x.clamp(min=1), x.clip(max=0), x.clamp(2, 1), x.clamp_min(0)", TIES),
    ("x.clamp(y, z), x.clamp_max(y)", M, (4,), (3, 1)),
    ("x.clamp(0, 2), x.clamp(0.5), x.abs(), x.sign(), x.floor(), x.relu(), x.sqrt()", WHOLE),
    ("torch.where(x > 0, x, y), torch.where(x > 0, 1.0, y), x.where(x < 0, 2)", M, (4,)),
    ("torch.where(x, 1, 0), torch.where(x, 1.0, 0), torch.where(x), x.nonzero()", MASK),
    ("x.masked_fill(y, -2.5), x.masked_select(y), x.long().masked_fill(y, 7)", M, MASK),
    ("x == y, x != y, x < y, x <= 1, x > 0.5, 2 >= x, x.eq(3), torch.ge(x, y)", TIES, WHOLE),
    ("x & y, x | y, x ^ y, ~x, x + y, x * y, x * 2, x & True, x.logical_not()", MASK, WHOLE < 3),
    ("x & 3, ~x, x.logical_and(y), x.logical_or(y), x.logical_xor(y)", WHOLE, TIES),
    ("x.isnan(), x.isinf(), x.isfinite(), x.detach().nan_to_num(1, 2), x.sign()", ODD),
    ("x.isclose(y), x.allclose(x + 1e-9), x.allclose(y), x.equal(x), x.equal(x[0])", M, M),
    ("x.exp(), x.expm1(), x.sin(), x.cos(), x.atan(), x.sign(), x.reciprocal(), x.clone()", M),
    ("[f(x.abs()) for f in (torch.log, torch.log2, torch.log10, torch.log1p)]", M),
    ("x.abs().sqrt(), x.abs().rsqrt(), (x / 4).tan(), (x / 4).asin(), (x / 4).acos()", M),
    ("x.floor(), x.ceil(), x.round(), x.trunc(), x.round(decimals=1), (y / 2).round()", M, TIES),
    ("x.double().relu(), x.double().sigmoid(), x.double().tanh()", M),
    ("torch.relu(x), torch.sigmoid(x), torch.tanh(x), y.sigmoid()", M, WHOLE),
    ("x.softmax(0), x.softmax(dim=-1), x.log_softmax(1), (x * 100).log_softmax(2)", CUBE),
    ("x.softmax(0), x.log_softmax(0), x.cumsum(0), x.sum(0), x.max(0), x.argmax(), x.sort()", ()),
    ("x.flatten(), x.squeeze(), x.unsqueeze(0), x.t(), x[None], x[...], x.mean(), x.flip(0)", ()),
    ("x.median(), x.median(0), x.topk(1), x.roll(1), x.prod(), x.norm(), x.view(1, 1)", ()),
    ("x.sum(), x.sum(1), x.sum((0, 2), keepdim=True), x.sum(axis=-1, keepdims=True)", CUBE),
    ("x.mean(), x.mean([0, 2]), x.mean(1, True), x.mean(dtype=torch.double), x.prod(1)", CUBE),
    ("x.sum(), x.sum(0), x.sum(dtype=torch.int32), x.cumsum(1), x.byte().sum(), x.prod(0)", MASK),
    ("x.prod(), x.prod(0), x.prod(1, keepdim=True)", TIES),
    ("x.sum(), x.sum(0), x.sum(1), x.mean(), x.max(1), x.view(-1, 3), x.any()", (0, 3)),
    ("x.var(), x.std(), x.std(False), x.var(1, unbiased=False), x.std((0, 2), True, True)", CUBE),
    ("x.std(1), x.var(0, correction=2), x.norm(dim=1), x.norm(1), x.detach().norm(0)", TIES),
    ("x.norm(), x.norm(3, 1), x.norm(np.inf), x.norm(-np.inf, 0), x.norm(2, (1, 2), True)", CUBE),
    ("torch.linalg.norm(x), torch.linalg.norm(x, 1, 1), torch.linalg.vector_norm(x, 3)", M),
    ("x.logsumexp(1), x.logsumexp((0, 1), True), x.cumsum(0), x.cumsum(-1)", CUBE),
    ("x.any(), x.all(), x.any(0), x.all(1, keepdim=True), x.count_nonzero(1)", TIES),
    ("x.max(), x.min(), x.max(1), x.min(0, keepdim=True), x.amax(1), x.amin((0, 1))", TIES),
    ("x.max(1).values, x.max(dim=0).indices, x.argmax(), x.argmin(1), x.argmax(1, True)", CUBE),
    ("x.max(), x.max(1), x.argmin(1), x.sort(1, True), x.median(1), x.median()", ODD),
    ("x.sort(dim=1, stable=True), x.sort(dim=1, descending=True, stable=True)", TIES),
    ("x.argsort(0), x.topk(2), x.topk(1, 0, largest=False), x.median(), x.median(2, True)", CUBE),
    ("x.unique(), x.unique(return_inverse=True, return_counts=True), x.unique(dim=0)", WHOLE),
    ("x.flatten().bincount(minlength=5), x.flatten().bincount(y.detach())", PLACES, (6,)),
    ("x.detach().histc(4), x.detach().histc(5, -1, 1)", CUBE),
    ("x.view(-1), x.view(4, -1), x.reshape((6, 4)), x.view_as(x.T), x.ravel()", (6, 4)),
    ("x.flatten(), x.flatten(1), torch.flatten(x, 0, 1), x.unflatten(2, (-1, 2))", CUBE),
    ("x.squeeze(), x.squeeze(0), x.squeeze(1), x.squeeze((0, 2)), x.unsqueeze(-1)", (1, 3, 1)),
    ("x.permute(2, 0, 1), x.transpose(0, -1).reshape(-1), x.mT.contiguous(), x[0].t()", CUBE),
    ("x.movedim(0, -1), x.movedim((0, 1), (2, 0)), x.swapaxes(0, 1), x.diagonal(1, 1, 2)", CUBE),
    ("x.expand(2, -1, 4), x.expand_as(y), x.expand(1, 3, 1), x.broadcast_to(M)", (3, 1), M),
    ("x.unfold(1, 2, 1), x.unfold(0, 2, 2).unfold(1, 2, 2)", (4, 5)),
    ("x.repeat(2, 1), x.repeat(2, 2, 3), x.tile((2,)), x.repeat(1, 1)", M),
    ("x.repeat_interleave(2), x.repeat_interleave(torch.tensor([1, 0, 2]), 0)", M),
    ("x.flip(0), torch.flip(x, dims=[1, 2]), x.roll(1), x.roll((1, -2), (1, 2))", CUBE),
    ("[x.rot90(k, (1, 2)) for k in range(-1, 4)]", CUBE),
    ("torch.cat([x, y, x]), torch.cat((x, x), axis=1), torch.concat([y, z])", M, (1, 4), WHOLE),
    ("torch.cat([torch.tensor([]), x]), torch.vstack([x, y]), torch.hstack([y, y])", M, (4,)),
    ("torch.stack([x, y]), torch.stack([x, y], -1), torch.stack([x.sum(), y.sum()])", M, M),
    ("x.split(2), x.split([1, 3], 1), x.chunk(3, 1), x.chunk(2), x.unbind(1), list(x)", M),
    ("torch.meshgrid(x, y, indexing='ij'), torch.meshgrid([x, y], indexing='xy')", (2,), (3,)),
    ("x[0], x[-1, 2], x[1, 2, 3], x[:, 1:], x[..., ::2], x[None, :, None], x[5:], x[()]", CUBE),
    ("x[[1, 1, 0]], x[:, [0, 2]], x[[0, 1], :, [1, 3]], x[0, :, [1, 2]], x[..., [0]], x[[]]", CUBE),
    ("x[:, y], x[:, y, 0], x[y[1, 0]], x[np.int64(1)], x[range(2), [2, 0]]", CUBE, PLACES),
    (
        "x[:, y], x[..., y], x[x > 0], x[0, y], x[[True, False]], x[True], x[:, y.numpy()]",
        CUBE,
        MASK,
    ),
    ("x[:, [0], ..., [1]], x[None, [0], None], x[: torch.tensor(1)]", CUBE),
    ("x.select(1, -1), x.narrow(1, -3, 2), x.index_select(1, y[:, 0])", M, PLACES),
    ("x.gather(1, y), x.gather(0, y), x.gather(1, y[:2]), x.scatter(1, y, 5.0)", M, PLACES),
    ("x.scatter(1, y[:, :1], z[:, :1]), x.scatter_add(1, y, z)", M, PLACES, (3, 2)),
    ("x.tril(), x.triu(1), x.diag(), x[0].diag(-1), x.trace(), x[0].outer(x[1])", M),
    ("x.mm(y), x.mv(y[:, 0]), x[0].dot(x[1]), x[None].bmm(y[None])", M, (4, 2)),
    ("x @ x.T", WHOLE),
    ("x @ y", (40, 50), (50, 60)),
    ("torch.einsum('bij,jk->kbi', x, y), torch.einsum('bij,bkj->bik', x, x)", CUBE, (4, 2)),
    ("torch.einsum('ij->j', x), torch.einsum('ji', x), torch.einsum('ij,ij,kj', x, x, x)", M),
    (
        "x.double(), x.long(), x.bool(), x.int(), x.to(torch.float64), x.type_as(y), x.to(y)",
        M,
        WHOLE,
    ),
    ("x.type(torch.LongTensor), x.type('torch.DoubleTensor'), x.type(), x.to('cpu', float)", M),
    ("x.tolist(), x[0, 0].item(), len(x), x.numel(), x.size(-1), x.dim(), x.T.stride()", WHOLE),
    ("torch.zeros_like(x), torch.ones_like(x, dtype=torch.long), torch.full_like(x, 2)", M),
    ("x.new_zeros(2), x.new_ones((1, 2)), x.new_full((2,), 3), x.new_tensor([1.5])", WHOLE),
    ("torch.zeros(2, 3), torch.ones(size=(2,)), torch.zeros(()), torch.eye(2, 3), torch.ones([])",),
    ("torch.full((2,), 1), torch.full([2], 1.0), torch.full((), True), torch.linspace(0, 1, 7)",),
    ("torch.arange(4), torch.arange(1, 2, 0.25), torch.arange(5, 0, -2), torch.arange(3.0)",),
    ("torch.arange(end=3), torch.arange(start=1, end=3, dtype=torch.float), torch.arange(0)",),
    ("[torch.tensor(v) for v in (1, 1.5, True, [], [[1, 2.0]], range(3), np.ones(2), [True, 2])]",),
    ("torch.tensor([np.float32(1), 2.0]), torch.tensor([np.float64(1)])",),
    ("torch.tensor(np.uint8(3)), torch.tensor([np.ones(2), np.ones(2)])",),
    ("torch.tensor([x[0, 0], x[1, 1]]), torch.tensor([x[0, :1], x[1, :1]])", M),
    ("torch.Tensor([[1, 2]]), torch.Tensor(), torch.LongTensor([1]), torch.Tensor(np.ones(2))",),
    ("torch.Tensor(2, 3).shape, torch.FloatTensor(torch.Size([4])).shape, torch.empty(2).shape",),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0][:60])
def test_matches_pytorch(case):
    expression, *inputs = case

    def run(torch, *tensors):
        return eval(expression, globals() | dict(zip("xyz", tensors, strict=False), torch=torch))

    check(run, *inputs)


@pytest.mark.parametrize("function", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_types_mix_as_in_pytorch(function):
    def every_pair(torch):
        tensors = [torch.ones(shape, dtype=getattr(torch, t)) for t in TYPES for shape in [(), 2]]
        pairs = itertools.product(tensors, [*tensors, True, 3, 0.5])
        return [(function(a, b), function(b, a)) for a, b in pairs]

    check(every_pair)


@given(arrays.mutually_broadcastable_shapes(signature="(n?,k),(k,m?)->(n?,m?)", max_dims=2))
def test_matrix_products_of_any_rank(shapes):
    check(lambda torch, a, b: a @ b, *shapes.input_shapes)


@given(arrays.mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_dims=3))
def test_broadcasting(shapes):
    check(lambda torch, a, b, c: torch.where(a > 0, a * b, c - a), *shapes.input_shapes)


@given(st.data())
def test_any_mixture_of_indices(data):
    def part(size):
        place = st.integers(-size, size - 1)
        slices = st.builds(slice, st.none() | place, st.none() | place, st.integers(1, 3))
        return st.one_of(place, slices, st.lists(place, min_size=1, max_size=1))

    shape = (3, 4, 2, 5)
    key = [data.draw(part(size)) for size in shape[: data.draw(st.integers(1, 4))]]
    for extra in data.draw(st.sets(st.sampled_from([None, ...]))):
        key.insert(data.draw(st.integers(0, len(key))) if extra is None else len(key), extra)

    def read_and_write(torch, x, value):
        changed = x.clone()
        changed[tuple(key)] = value
        return x[tuple(key)], changed

    check(read_and_write, shape, ())


def test_a_long_sum_along_an_outer_axis_does_not_drift():
    pixels = np.full((200_000, 3), 0.1, np.float32)
    check(lambda torch, x: (x.sum(0), x.mean(0)), pixels, gradients=False)
