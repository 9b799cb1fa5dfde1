"""The 3 × 3 mean of uint8 pixels. It is so little work that gathering would double it."""

from typing import NamedTuple

from convlens.kernels import language as kl
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Address, Fixed, Longs, Pixels, Shorts, helper

ITEM_ROWS = 8


class SmallBox(NamedTuple):
    lanes: Fixed  # at most the width, less a pixel at each end
    source: Address
    width: int
    row_origins: Longs  # as in `Gather`, but never NOWHERE
    border_origins: Longs
    height: int
    channels: int
    target: Address


@helper
def _row_sums(b: SmallBox, image: Pixels, padded_row: int) -> Shorts:
    cells = image + b.row_origins[padded_row] * b.width
    left, right = cells + -b.channels, cells + b.channels
    sides = kl.load_shorts(left, b.lanes) + kl.load_shorts(right, b.lanes)
    return sides + kl.load_shorts(cells, b.lanes)


@helper
def _edge_column(b: SmallBox, top: int, bottom: int, left: int, x: int, right: int) -> None:
    image, result = kl.pixels_at(b.source, 1), kl.pixels_at(b.target, 1)
    above = middle = 0
    for y in range(top, bottom + 2):
        row = image + b.row_origins[y] * b.width
        below = int(row[left]) + int(row[x]) + int(row[right])
        if y >= top + 2:
            result[(y - 2) * b.width + x] = (above + middle + below + 4) // 9
        above, middle = middle, below


@Kernel
def small_box(b: SmallBox, start: int, stop: int) -> None:
    image, result = kl.pixels_at(b.source, 1), kl.pixels_at(b.target, 1)
    end = b.width - b.channels
    for item in range(start, stop):
        top, bottom = item * ITEM_ROWS, min((item + 1) * ITEM_ROWS, b.height)
        for column in range(0, end, b.lanes):
            x = min(max(column, b.channels), end - b.lanes)
            above, middle = _row_sums(b, image + x, top), _row_sums(b, image + x, top + 1)
            for y in range(top, bottom):
                kl.prefetch(image + (y + ITEM_ROWS + 1) * b.width + x)
                kl.prefetch(result + (y + ITEM_ROWS) * b.width + x)
                below = _row_sums(b, image + x, y + 2)
                kl.store_means(result + y * b.width + x, above + middle + below, 9)
                above, middle = middle, below
        for x in range(b.channels):
            _edge_column(b, top, bottom, b.border_origins[x], x, x + b.channels)
            beyond = b.border_origins[b.channels + x]
            _edge_column(b, top, bottom, end + x - b.channels, end + x, beyond)
