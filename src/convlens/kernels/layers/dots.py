"""The linear layer's forward pass, which reads the weights as PyTorch lays them out."""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    given,
    load_between,
    row,
    rows_every,
    tile_at_least,
    tile_lane_sums,
    tile_of,
    tile_store_first,
    tile_sum,
    tile_update,
    tile_zeros,
)

OUTPUTS_AT_ONCE = 4
_BLOCK = 32  # rows that stay in cache while the weights stream past


class Dots(NamedTuple):
    """y[n, o] = bias[o] + Σ x[n, k] · weights[o, k]. Cells of y past `outputs` become zero."""

    height: Fixed
    lanes: Fixed
    x: Floats
    depth: int  # the length of a row of x and of the weights, in whole vectors
    weights: Floats
    outputs: int
    bias: Floats  # may be None
    floor: float  # 0 is a ReLU
    y: Floats
    y_stride: int
    all_rows: int  # 0 where the items are rows; else they are fours of outputs, for so many rows


@Kernel
def dots(d: Dots, start: int, stop: int) -> None:
    first, end, first_four, last_four = start, stop, 0, (d.y_stride + 3) // OUTPUTS_AT_ONCE
    if d.all_rows:
        first, end, first_four, last_four = 0, d.all_rows, start, stop
    for block in range(first, end, _BLOCK):
        last = min(block + _BLOCK, end)
        for four in range(first_four, last_four):
            o = four * OUTPUTS_AT_ONCE
            weights = rows_every(d.weights + o * d.depth, d.depth, d.outputs - o, OUTPUTS_AT_ONCE)
            bias = load_between(d.bias + o, 0, d.outputs - o if given(d.bias) else 0, 4)
            for n in range(block, last, d.height):
                x = rows_every(d.x + n * d.depth, d.depth, last - n, d.height)
                a = b = c = e = tile_zeros(d.height, d.lanes)
                for k in range(0, d.depth if o < d.outputs else 0, d.lanes):
                    a = tile_update(a, x, k, row(weights, 0) + k, 1)
                    b = tile_update(b, x, k, row(weights, 1) + k, 1)
                    c = tile_update(c, x, k, row(weights, 2) + k, 1)
                    e = tile_update(e, x, k, row(weights, 3) + k, 1)
                sums = tile_sum(tile_lane_sums(a, b, c, e), tile_of(bias, d.height))
                y = rows_every(d.y + n * d.y_stride + o, d.y_stride, last - n, d.height)
                tile_store_first(y, d.y_stride - o, tile_at_least(sums, d.floor))
