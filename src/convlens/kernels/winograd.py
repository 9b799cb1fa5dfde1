"""Winograd's F(4 × 4, 3 × 3): 36 multiplications where the direct way takes 144.

Images and kernels are read as polynomials and evaluated at six points along each axis, where
convolving is only multiplying. These kernels go to the points and back; `products` multiplies.
The points are 0, ±A, ±B and infinity. With A · B near 1 the error is a fraction of what the usual
1 and 2 give.
"""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    Run,
    Vec,
    given,
    helper,
    load,
    load_run,
    prefetch,
    splat,
    stack_floats,
    store,
    where,
)

TILE, SIDE, POINTS = 4, 6, 36
A, B = 5 / 8, 3 / 2
_AA, _BB = A * A, B * B
_AT_ZERO, _AT_A, _AT_B = 1 / (_AA * _BB), 0.5 / (_AA * (_AA - _BB)), 0.5 / (_BB * (_BB - _AA))


@helper
def _spread_image(d: Run) -> Run:
    even_a, odd_a = d[4] - _BB * d[2], d[3] - _BB * d[1]
    even_b, odd_b = d[4] - _AA * d[2], d[3] - _AA * d[1]
    return (
        d[4] + _AA * _BB * d[0] - (_AA + _BB) * d[2],
        even_a + A * odd_a,
        even_a - A * odd_a,
        even_b + B * odd_b,
        even_b - B * odd_b,
        d[5] + _AA * _BB * d[1] - (_AA + _BB) * d[3],
    )


@helper
def _spread_gradient(d: Run) -> Run:
    even_a, odd_a = d[0] + _AA * d[2], d[1] + _AA * d[3]
    even_b, odd_b = d[0] + _BB * d[2], d[1] + _BB * d[3]
    return (
        d[0],
        even_a + A * odd_a,
        even_a - A * odd_a,
        even_b + B * odd_b,
        even_b - B * odd_b,
        d[3],
    )


@helper
def _collect_image(m: Run) -> Run:
    even_a, odd_a, even_b, odd_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return (
        m[0] + even_a + even_b,
        A * odd_a + B * odd_b,
        _AA * even_a + _BB * even_b,
        m[5] + _AA * A * odd_a + _BB * B * odd_b,
    )


@helper
def _spread_kernel(first: Vec, middle: Vec, last: Vec) -> Run:
    even_a, odd_a = _AT_A * (first + _AA * last), _AT_A * A * middle
    even_b, odd_b = _AT_B * (first + _BB * last), _AT_B * B * middle
    return _AT_ZERO * first, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, last


@helper
def _collect_kernel(m: Run) -> Run:
    even_a, even_b = _AT_A * (m[1] + m[2]), _AT_B * (m[3] + m[4])
    middle = _AT_A * A * (m[1] - m[2]) + _AT_B * B * (m[3] - m[4])
    return _AT_ZERO * m[0] + even_a + even_b, middle, m[5] + _AA * even_a + _BB * even_b


@helper
def _store_six(target: Floats, step: int, values: Run) -> None:
    store(target, values[0])
    store(target + step, values[1])
    store(target + 2 * step, values[2])
    store(target + 3 * step, values[3])
    store(target + 4 * step, values[4])
    store(target + 5 * step, values[5])


class Tiles(NamedTuple):
    """Images, and the points of their tiles as (tile, point, channel). The items are tiles."""

    lanes: Fixed
    image: Floats
    height: int
    width: int
    pitch: int
    top: int  # padding
    left: int
    down: int  # tiles in an image
    across: int
    points: Floats
    point_stride: int
    # `collect_images` ends as `products.convolve` does.
    bias: Floats
    scale: Floats
    shift: Floats
    residual: Floats
    floor: float


@helper
def _corner(t: Tiles, tile: int) -> tuple[int, int, int]:
    """Where the tile's image starts, and its first row and column there."""
    band = tile // t.across
    image = band // t.down
    row, column = (band - image * t.down) * TILE, (tile - band * t.across) * TILE
    return image * t.height * t.width * t.pitch, row - t.top, column - t.left


@Kernel
def spread_images(t: Tiles, start: int, stop: int) -> None:
    half, line = stack_floats(t.lanes, POINTS), t.width * t.pitch
    for tile in range(start, stop):
        first, top, left = _corner(t, tile)
        points = t.points + tile * POINTS * t.point_stride
        is_inside = 0 <= top <= t.height - SIDE and 0 <= left <= t.width - SIDE
        for c in range(0, t.pitch, t.lanes):
            for i in range(SIDE):
                row = t.image + first + (top + i) * line + c
                if is_inside:
                    cells = load_run(row + left * t.pitch, t.pitch, 0, SIDE, SIDE, t.lanes)
                else:
                    width = t.width if 0 <= top + i < t.height else 0
                    cells = load_run(row, t.pitch, left, width, SIDE, t.lanes)
                if i >= SIDE - TILE:
                    for j in range(SIDE, SIDE + TILE):  # the cells that only the next tile reads
                        prefetch(row + (left + j) * t.pitch)
                _store_six(half + i * t.lanes, SIDE * t.lanes, _spread_image(cells))
            for j in range(SIDE):
                cells = load_run(half + j * SIDE * t.lanes, t.lanes, 0, SIDE, SIDE, t.lanes)
                _store_six(
                    points + j * t.point_stride + c, SIDE * t.point_stride, _spread_image(cells)
                )


@Kernel
def spread_gradients(t: Tiles, start: int, stop: int) -> None:
    half, line = stack_floats(t.lanes, POINTS), t.width * t.pitch
    for tile in range(start, stop):
        first, top, left = _corner(t, tile)
        points = t.points + tile * POINTS * t.point_stride
        for c in range(0, t.pitch, t.lanes):
            for i in range(TILE):
                width = t.width if top + i < t.height else 0
                row = t.image + first + (top + i) * line + c
                cells = load_run(row, t.pitch, left, width, TILE, t.lanes)
                _store_six(half + i * t.lanes, TILE * t.lanes, _spread_gradient(cells))
            for j in range(SIDE):
                cells = load_run(half + j * TILE * t.lanes, t.lanes, 0, TILE, TILE, t.lanes)
                _store_six(
                    points + j * t.point_stride + c, SIDE * t.point_stride, _spread_gradient(cells)
                )


@Kernel
def collect_images(t: Tiles, start: int, stop: int) -> None:
    half = stack_floats(t.lanes, POINTS)
    for tile in range(start, stop):
        first, top, left = _corner(t, tile)
        points = t.points + tile * POINTS * t.point_stride
        for c in range(0, t.pitch, t.lanes):
            scale = load(t.scale + c, t.lanes) if given(t.scale) else splat(1, t.lanes)
            shift = load(t.shift + c, t.lanes) if given(t.shift) else splat(0, t.lanes)
            if given(t.bias):
                shift += load(t.bias + c, t.lanes) * scale
            for j in range(SIDE):
                column = points + j * t.point_stride + c
                sums = _collect_image(
                    load_run(column, SIDE * t.point_stride, 0, SIDE, SIDE, t.lanes)
                )
                for i in range(TILE):
                    store(half + (i * SIDE + j) * t.lanes, sums[i])
            for i in range(min(TILE, t.height - top)):
                sums = _collect_image(
                    load_run(half + i * SIDE * t.lanes, t.lanes, 0, SIDE, SIDE, t.lanes)
                )
                for j in range(TILE):
                    if left + j < t.width:
                        at = first + ((top + i) * t.width + left + j) * t.pitch + c
                        value = sums[j] * scale + shift
                        if given(t.residual):
                            value += load(t.residual + at, t.lanes)
                        store(t.image + at, where(value < t.floor, t.floor, value))


class Kernels(NamedTuple):
    """Strips of kernels, and their points as (strip, point, row, width). The items are rows."""

    lanes: Fixed
    kernels: Floats
    strip_stride: int
    row_stride: int
    cell_stride: int  # negative, from the last cell, to flip the kernels
    rows: int
    width: int
    points: Floats
    point_stride: int
    copies: int  # of the points, to be added up
    copy_stride: int


@helper
def _row_of(k: Kernels, item: int) -> tuple[Floats, Floats]:
    strip, row = item // k.rows, item % k.rows
    cells = k.kernels + strip * k.strip_stride + row * k.row_stride
    return cells, k.points + strip * POINTS * k.point_stride + row * k.width


@Kernel
def spread_kernels(k: Kernels, start: int, stop: int) -> None:
    for item in range(start, stop):
        cells, points = _row_of(k, item)
        for c in range(0, k.width, k.lanes):
            g = load_run(cells + c, k.cell_stride, 0, 9, 9, k.lanes)
            left, middle = _spread_kernel(g[0], g[3], g[6]), _spread_kernel(g[1], g[4], g[7])
            right = _spread_kernel(g[2], g[5], g[8])
            for i in range(SIDE):
                spread = _spread_kernel(left[i], middle[i], right[i])
                _store_six(points + i * SIDE * k.point_stride + c, k.point_stride, spread)


@Kernel
def collect_kernels(k: Kernels, start: int, stop: int) -> None:
    half = stack_floats(k.lanes, POINTS)
    for item in range(start, stop):
        cells, points = _row_of(k, item)
        for c in range(0, k.width, k.lanes):
            for copy in range(k.copies):
                for i in range(SIDE):
                    row = points + copy * k.copy_stride + i * SIDE * k.point_stride + c
                    sums = _collect_kernel(load_run(row, k.point_stride, 0, SIDE, SIDE, k.lanes))
                    for j in range(3):
                        at = half + (j * SIDE + i) * k.lanes
                        store(at, sums[j] + load(at, k.lanes) if copy else sums[j])
            for j in range(3):
                sums = _collect_kernel(
                    load_run(half + j * SIDE * k.lanes, k.lanes, 0, SIDE, SIDE, k.lanes)
                )
                for i in range(3):
                    store(cells + (i * 3 + j) * k.cell_stride + c, sums[i])
