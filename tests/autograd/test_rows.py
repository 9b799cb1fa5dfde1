"""`x[i]` has a short cut where no gradient is wanted. It must be the same view as `x[i,]`."""

import pytest

import convlens


@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 0)])
@pytest.mark.parametrize("index", [0, 2, -3])
def test_a_row_shares_memory(shape, index):
    x = convlens.zeros(shape)
    row = x[index]
    row.add_(1)
    assert row.shape == shape[1:]
    assert row.tolist() == x[index,].tolist()
    assert x.sum() == row.numel()


def test_a_row_follows_a_later_write_that_has_a_gradient():
    x, weight = convlens.zeros(2, 3), convlens.ones(3, requires_grad=True)
    first, second = x[0], x[1]
    first += 2 * weight
    x += weight
    (x.sum() + second.sum()).backward()
    assert weight.grad.tolist() == [5, 5, 5]


@pytest.mark.parametrize(("shape", "index"), [((3,), 3), ((3, 2), -4), ((), 0), ((3,), 2**70)])
def test_a_row_that_is_not_there(shape, index):
    with pytest.raises(IndexError, match="does not fit"):
        convlens.zeros(shape)[index]
