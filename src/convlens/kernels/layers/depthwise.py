"""Depthwise convolution: each channel has its own small kernel.

A tile is a run of outputs in one row, so a cell that is loaded once serves several windows.
"""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    load_run,
    rows_every,
    splat,
    store,
    tile_add,
    tile_correlate,
    tile_slide,
    tile_start,
    tile_store_first,
    tile_zeros,
)


class Sliding(NamedTuple):
    """The items are the rows of `dense`.

    For the input gradient, `image` is the output's gradient, read as if its cells lay `spread`
    apart with zeros between, and the kernel is flipped.
    """

    lanes: Fixed
    run: Fixed  # outputs in a tile
    span: Fixed  # the cells that they read
    kernel_width: Fixed
    stride: Fixed
    spread: Fixed
    phase: Fixed
    kernel_height: int
    row_stride: int
    row_spread: int
    top: int
    left: int
    image: Floats
    image_height: int
    image_width: int
    dense: Floats
    height: int
    width: int
    pitch: int
    weights: Floats  # (kernel_height, kernel_width, pitch)
    cell_stride: int  # negative, from the last cell, to flip the kernel
    bias: Floats  # may be None
    adds: int  # for `correlate`: whether `weights` already holds a sum


@Kernel
def slide(s: Sliding, start: int, stop: int) -> None:
    line, kernel_line = s.image_width * s.pitch, s.kernel_width * s.cell_stride
    for item in range(start, stop):
        image = s.image + item // s.height * s.image_height * line
        # The kernel's rows that meet a row of the image, and the first row that they meet.
        corner = item % s.height * s.row_stride - s.top
        row = max(0, -(-corner // s.row_spread))
        first = row * s.row_spread - corner
        rows = min(s.image_height - row, -((first - s.kernel_height) // s.row_spread))
        for j in range(0, s.width, s.run):
            column, dense = (
                j * s.stride // s.spread - s.left,
                s.dense + (item * s.width + j) * s.pitch,
            )
            for c in range(0, s.pitch, s.lanes):
                tile = tile_start(s.bias, c, s.run, s.lanes)
                for i in range(rows):
                    kernel = s.weights + (first + i * s.row_spread) * kernel_line + c
                    weights = load_run(
                        kernel, s.cell_stride, 0, s.kernel_width, s.kernel_width, s.lanes
                    )
                    cells = load_run(
                        image + (row + i) * line + c,
                        s.pitch,
                        column,
                        s.image_width,
                        s.span,
                        s.lanes,
                    )
                    tile = tile_slide(tile, cells, weights, s.stride, s.spread, s.phase)
                tile_store_first(rows_every(dense + c, s.pitch, s.width - j, s.run), s.lanes, tile)


@Kernel
def correlate(s: Sliding, start: int, stop: int) -> None:
    """The weight gradient, from the image and the gradient in `dense`."""
    line, kernel_line = s.image_width * s.pitch, s.kernel_width * s.pitch
    if not s.adds:
        for at in range(0, s.kernel_height * kernel_line, s.lanes):
            store(s.weights + at, splat(0, s.lanes))
    for item in range(start, stop):
        corner = item % s.height * s.row_stride - s.top
        image = s.image + (item // s.height * s.image_height + corner) * line
        dense = s.dense + item * s.width * s.pitch
        for i in range(max(0, -corner), min(s.kernel_height, s.image_height - corner)):
            for c in range(0, s.pitch, s.lanes):
                tile = tile_zeros(s.kernel_width, s.lanes)
                for j in range(0, s.width, s.run):
                    grads = load_run(dense + c, s.pitch, j, s.width, s.run, s.lanes)
                    column = j * s.stride - s.left
                    cells = load_run(
                        image + i * line + c, s.pitch, column, s.image_width, s.span, s.lanes
                    )
                    tile = tile_correlate(tile, cells, grads, s.stride)
                sums = rows_every(
                    s.weights + i * kernel_line + c, s.pitch, s.kernel_width, s.kernel_width
                )
                tile_add(sums, s.kernel_width, tile)
