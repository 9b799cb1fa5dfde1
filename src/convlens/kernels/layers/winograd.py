"""Winograd's convolution: a 4 × 4 tile under a 3 × 3 kernel takes 36 multiplications, not 144.

Images and kernels are read as polynomials and evaluated at six points along each axis, where
convolving is only multiplying. These kernels go to the points and back; `products` multiplies.
Along an axis, a kernel of 2 to 5 cells gives a tile of 5 to 2; one of 1 has a single point.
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
    all_lanes,
    given,
    helper,
    lane_sum,
    load,
    load_run,
    splat,
    stack_floats,
    store,
    where,
)

SIDE, POINTS = 6, 36
A, B = 5 / 8, 3 / 2
_NOISE = 2.0**-16  # an output's rounding error is below this share of its tile's Euclidean norm
_AA, _BB = A * A, B * B
_POWERS_OF_A, _POWERS_OF_B = (tuple(x**k for k in range(SIDE)) for x in (A, B))
# Interpolation divides each point by its distances to the others. The kernels carry that.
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
def _evaluated(d: Run) -> Run:
    """The polynomial with these coefficients, at the six points."""
    even_a = even_b = d[0]
    odd_a = odd_b = d[1 % len(d)]
    for k in range(2, len(d)):
        if k % 2:
            odd_a, odd_b = odd_a + _POWERS_OF_A[k - 1] * d[k], odd_b + _POWERS_OF_B[k - 1] * d[k]
        else:
            even_a, even_b = even_a + _POWERS_OF_A[k] * d[k], even_b + _POWERS_OF_B[k] * d[k]
    return (
        d[0],
        even_a + A * odd_a,
        even_a - A * odd_a,
        even_b + B * odd_b,
        even_b - B * odd_b,
        d[-1],
    )


@helper
def _collected(m: Run, k: int, count: int) -> Vec:
    """The transpose of `_evaluated`: value k of so many."""
    if count == 1:
        return m[0]
    at_a, at_b = (m[1] - m[2], m[3] - m[4]) if k % 2 else (m[1] + m[2], m[3] + m[4])
    if k == 0:
        return m[0] + at_a + at_b
    if k == count - 1:
        return m[5] + _POWERS_OF_A[k] * at_a + _POWERS_OF_B[k] * at_b
    return _POWERS_OF_A[k] * at_a + _POWERS_OF_B[k] * at_b


@helper
def _weighed(m: Run) -> Run:
    return m[0] * _AT_ZERO, m[1] * _AT_A, m[2] * _AT_A, m[3] * _AT_B, m[4] * _AT_B, m[5]


@helper
def _sum_of_squares(m: Run) -> Vec:
    return m[0] * m[0] + m[1] * m[1] + m[2] * m[2] + m[3] * m[3] + m[4] * m[4] + m[5] * m[5]


@helper
def _side(cells: int) -> int:
    """The points along an axis on which a tile or a kernel has so many cells."""
    return SIDE if cells > 1 else 1


@helper
def _store_points(target: Floats, step: int, values: Run, side: int, only: Vec) -> None:
    """Six values, or on an axis with one point, `only`."""
    if side == 1:
        store(target, only)
        return
    store(target, values[0])
    store(target + step, values[1])
    store(target + 2 * step, values[2])
    store(target + 3 * step, values[3])
    store(target + 4 * step, values[4])
    store(target + 5 * step, values[5])


@helper
def _store_spread(target: Floats, step: int, cells: Run, side: int) -> None:
    _store_points(target, step, _spread_image(cells), side, cells[0])


@helper
def _store_evaluated(target: Floats, step: int, cells: Run) -> None:
    _store_points(target, step, _evaluated(cells), _side(len(cells)), cells[0])


@helper
def _store_weighed(target: Floats, step: int, cells: Run) -> None:
    _store_points(target, step, _weighed(_evaluated(cells)), _side(len(cells)), cells[0])


@helper
def _unweighed(m: Run, k: int, count: int) -> Vec:
    return m[0] if count == 1 else _collected(_weighed(m), k, count)


class Tiles(NamedTuple):
    """Images, and the points of their tiles as (tile, point, channel). The items are tiles."""

    lanes: Fixed
    tile_height: Fixed
    tile_width: Fixed
    row_gap: Fixed  # dilation: a tile's cells lie so far apart, with other tiles' between them
    column_gap: Fixed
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
    not_finite: Floats  # may be None; else it is set to 1 if a tile holds a NaN or an infinity


@helper
def _along(index: int, tile: int, gap: int, padding: int, size: int) -> tuple[int, int, int]:
    """The lattice that a tile lies on: its first cell, the tile's place on it, and its length."""
    start = index // gap * gap * tile + index % gap - padding
    return start % gap, start // gap, (size - start % gap + gap - 1) // gap


@helper
def _lattice(t: Tiles, image: int, band: int, place: int) -> tuple[int, int, int, int, int]:
    """Where the tile's lattice starts, the tile's row and column on it, its height and width."""
    row, top, height = _along(band, t.tile_height, t.row_gap, t.top, t.height)
    column, left, width = _along(place, t.tile_width, t.column_gap, t.left, t.width)
    return ((image * t.height + row) * t.width + column) * t.pitch, top, left, height, width


@helper
def _position(t: Tiles, tile: int) -> tuple[int, int, int]:
    return tile // t.across // t.down, tile // t.across % t.down, tile % t.across


@helper
def _next(t: Tiles, image: int, band: int, place: int) -> tuple[int, int, int]:
    if place + 1 < t.across:
        return image, band, place + 1
    return (image, band + 1, 0) if band + 1 < t.down else (image + 1, 0, 0)


@helper
def _steps(t: Tiles) -> tuple[int, int]:
    return t.row_gap * t.width * t.pitch, t.column_gap * t.pitch


@Kernel
def spread_images(t: Tiles, start: int, stop: int) -> None:
    half, (line, step) = stack_floats(t.lanes, POINTS), _steps(t)
    rows, columns, position = _side(t.tile_height), _side(t.tile_width), _position(t, start)
    for tile in range(start, stop):
        first, top, left, height, width = _lattice(t, *position)
        position, points = _next(t, *position), t.points + tile * rows * columns * t.point_stride
        for c in range(0, t.pitch, t.lanes):
            for i in range(rows):
                row, size = t.image + first + (top + i) * line + c, width * (0 <= top + i < height)
                cells = load_run(row, step, left, size, SIDE, t.lanes)
                _store_spread(half + i * t.lanes, SIDE * t.lanes, cells, columns)
            for j in range(columns):
                cells = load_run(half + j * SIDE * t.lanes, t.lanes, 0, rows, SIDE, t.lanes)
                target = points + j * t.point_stride + c
                _store_spread(target, columns * t.point_stride, cells, rows)


@Kernel
def spread_gradients(t: Tiles, start: int, stop: int) -> None:
    half, (line, step) = stack_floats(t.lanes, POINTS), _steps(t)
    rows, columns, position = _side(t.tile_height), _side(t.tile_width), _position(t, start)
    for tile in range(start, stop):
        first, top, left, height, width = _lattice(t, *position)
        position, points = _next(t, *position), t.points + tile * rows * columns * t.point_stride
        for c in range(0, t.pitch, t.lanes):
            for i in range(t.tile_height):
                row, size = t.image + first + (top + i) * line + c, width * (top + i < height)
                cells = load_run(row, step, left, size, t.tile_width, t.lanes)
                _store_evaluated(half + i * t.lanes, SIDE * t.lanes, cells)
            for j in range(columns):
                source, target = half + j * SIDE * t.lanes, points + j * t.point_stride + c
                column = load_run(source, t.lanes, 0, SIDE, t.tile_height, t.lanes)
                _store_evaluated(target, columns * t.point_stride, column)


@Kernel
def collect_images(t: Tiles, start: int, stop: int) -> None:
    """A pixel that is within the rounding error in every lane had an empty window: it gets zero."""
    half, (line, step) = stack_floats(t.lanes, POINTS), _steps(t)
    zero_if_finite = splat(0, t.lanes)
    rows, columns, position = _side(t.tile_height), _side(t.tile_width), _position(t, start)
    for tile in range(start, stop):
        first, top, left, height, width = _lattice(t, *position)
        position, points = _next(t, *position), t.points + tile * rows * columns * t.point_stride
        for c in range(0, t.pitch, t.lanes):
            scale = load(t.scale + c, t.lanes) if given(t.scale) else splat(1, t.lanes)
            shift = load(t.shift + c, t.lanes) if given(t.shift) else splat(0, t.lanes)
            if given(t.bias):
                shift += load(t.bias + c, t.lanes) * scale
            squares = splat(0, t.lanes)
            for j in range(columns):
                column = points + j * t.point_stride + c
                sums = load_run(column, columns * t.point_stride, 0, rows, SIDE, t.lanes)
                squares += _sum_of_squares(sums)
                for i in range(t.tile_height):
                    store(half + (i * SIDE + j) * t.lanes, _collected(sums, i, t.tile_height))
            zero_if_finite += squares * 0
            least = squares * (_NOISE * _NOISE) + squares * 0  # NaN if they are infinite
            for i in range(min(t.tile_height, height - top)):
                sums = load_run(half + i * SIDE * t.lanes, t.lanes, 0, columns, SIDE, t.lanes)
                for j in range(t.tile_width):
                    if left + j < width:
                        at = first + (top + i) * line + (left + j) * step + c
                        value = _collected(sums, j, t.tile_width)
                        is_empty = all_lanes(value * value <= least)
                        value = shift if is_empty else value * scale + shift
                        if given(t.residual):
                            value += load(t.residual + at, t.lanes)
                        store(t.image + at, where(value < t.floor, t.floor, value))
    if given(t.not_finite) and lane_sum(zero_if_finite) != 0:
        t.not_finite[0] = 1


class Kernels(NamedTuple):
    """Strips of kernels, and their points as (strip, point, row, width). The items are rows."""

    lanes: Fixed
    kernel_height: Fixed
    kernel_width: Fixed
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
    points = _side(k.kernel_height) * _side(k.kernel_width)
    return cells, k.points + strip * points * k.point_stride + row * k.width


@Kernel
def spread_kernels(k: Kernels, start: int, stop: int) -> None:
    half, columns = stack_floats(k.lanes, POINTS), _side(k.kernel_width)
    for item in range(start, stop):
        cells, points = _row_of(k, item)
        for c in range(0, k.width, k.lanes):
            for i in range(k.kernel_height):
                first = cells + i * k.kernel_width * k.cell_stride + c
                row = load_run(first, k.cell_stride, 0, SIDE, k.kernel_width, k.lanes)
                _store_weighed(half + i * k.lanes, SIDE * k.lanes, row)
            for j in range(columns):
                first = half + j * SIDE * k.lanes
                column = load_run(first, k.lanes, 0, SIDE, k.kernel_height, k.lanes)
                _store_weighed(points + j * k.point_stride + c, columns * k.point_stride, column)


@Kernel
def collect_kernels(k: Kernels, start: int, stop: int) -> None:
    half, rows, columns = (
        stack_floats(k.lanes, POINTS),
        _side(k.kernel_height),
        _side(k.kernel_width),
    )
    for item in range(start, stop):
        cells, points = _row_of(k, item)
        for c in range(0, k.width, k.lanes):
            for copy in range(k.copies):
                for i in range(rows):
                    row = points + copy * k.copy_stride + i * columns * k.point_stride + c
                    sums = load_run(row, k.point_stride, 0, columns, SIDE, k.lanes)
                    for j in range(k.kernel_width):
                        at = half + (j * SIDE + i) * k.lanes
                        value = _unweighed(sums, j, k.kernel_width)
                        store(at, value + load(at, k.lanes) if copy else value)
            for j in range(k.kernel_width):
                sums = load_run(half + j * SIDE * k.lanes, k.lanes, 0, rows, SIDE, k.lanes)
                for i in range(k.kernel_height):
                    value = _unweighed(sums, i, k.kernel_height)
                    store(cells + (i * k.kernel_width + j) * k.cell_stride + c, value)
