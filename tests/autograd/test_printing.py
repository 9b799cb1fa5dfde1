import numpy as np
import pytest
from oracle import check

import convlens


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("tensor([[1, -20], [3, 4]])", "tensor([[  1, -20],\n        [  3,   4]])"),
        ("tensor([1.0, 0.25], requires_grad=True)", "tensor([1.0000, 0.2500], requires_grad=True)"),
        ("ones(2, requires_grad=True).sum()", "tensor(2., grad_fn=<SumBackward>)"),
        ("ones(1).double()", "tensor([1.], dtype=torch.float64)"),
        ("arange(2000)", "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
    ],
)
def test_known_texts(expression, text):
    assert repr(eval(f"convlens.{expression}")) == text


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (30,), (3, 17), (2, 2, 3), (8, 2, 9, 10)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
@pytest.mark.parametrize("scale", [1e-6, 1, 50, 1e9])
def test_the_text_is_pytorch_s(shape, dtype, scale):
    values = np.asarray(np.random.default_rng(0).standard_normal(shape) * scale)
    values = values if "float" in dtype else values.astype(np.int64)
    check(lambda torch, x: (repr(x), f"{x}", str(x.long().float())), values.astype(dtype))


def test_odd_values_and_options():
    def texts(torch, x):
        plain = repr(x)
        torch.set_printoptions(precision=2, linewidth=30, sci_mode=False)
        try:
            return plain, repr(x), repr(x.detach() * 1e-6)
        finally:
            torch.set_printoptions(profile="default")

    check(texts, np.array([np.nan, np.inf, -np.inf, 0, 1.5, -22.25], np.float32))
    assert repr(convlens.tensor(0.5)) == "tensor(0.5000)"
