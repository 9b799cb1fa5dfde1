"""Correlation with a large kernel, through a Fourier transform down the columns.

The transform turns the kernel's rows into one complex row for each frequency, which leaves only
a sum along the rows. Neighbouring columns fill a vector, so nothing is shuffled. The kernel is
real, so a patch's upper half rides as the real part, and its lower half as the imaginary part.
Frequencies stay in bit-reversed order.
"""

from typing import NamedTuple

from convlens.kernels.image.language import COLUMNS, PATCH_SIZE, ROWS
from convlens.kernels.image.windows import put, target_of
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    Longs,
    Vec,
    helper,
    lane_numbers,
    lane_sum,
    load,
    splat,
    store,
    where,
)

Complex = tuple[Vec, Vec]


class Spectral(NamedTuple):
    lanes: Fixed
    width: Fixed  # of the sums along the rows
    itemsize: Fixed
    patches: Longs
    source: Floats
    pitch: int
    size: int  # of the transform: a power of two
    half: int  # the rows of the result that the real part gives
    turns: Floats  # exp(-2πik / size), as pairs
    weights: Floats  # (size, kernel columns) pairs
    kernel_columns: int
    step: int  # between the kernel's columns
    spectrum: Floats  # scratch: `size` real rows, and then the imaginary rows
    is_done: Floats  # scratch: whether this gave the patch, so that the direct pass can skip it
    destination: int
    target: int
    target_pitch: int


@helper
def _get(s: Spectral, place: Floats, to_imaginary: int) -> Complex:
    return load(place, s.lanes), load(place + to_imaginary, s.lanes)


@helper
def _set(place: Floats, to_imaginary: int, value: Complex) -> None:
    store(place, value[0])
    store(place + to_imaginary, value[1])


@helper
def _butterfly(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@helper
def _quarter_turned(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a - ib and a + ib"""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@helper
def _turned(a: Complex, turn: Floats) -> Complex:
    return a[0] * turn[0] - a[1] * turn[1], a[0] * turn[1] + a[1] * turn[0]


@helper
def _turned_back(a: Complex, turn: Floats) -> Complex:
    return a[0] * turn[0] + a[1] * turn[1], a[1] * turn[0] - a[0] * turn[1]


@helper
def _pairs(s: Spectral, column: Floats) -> None:
    """The step of two points that is left over when the size is not a power of four."""
    apart = s.size * s.pitch
    for i in range(0, s.size, 2):
        place = column + i * s.pitch
        plus, minus = _butterfly(_get(s, place, apart), _get(s, place + s.pitch, apart))
        _set(place, apart, plus)
        _set(place + s.pitch, apart, minus)


@helper
def _transform(s: Spectral, source: Floats, column: Floats) -> None:
    """Each step cuts every block in four. The first reads the patch, the others the spectrum."""
    apart, source_apart = s.size * s.pitch, s.half * s.pitch
    quarter, blocks = s.size // 4, 1
    while quarter >= 1:
        gap = quarter * s.pitch
        for k in range(quarter):
            turn = 2 * k * blocks
            for block in range(blocks):
                offset = 4 * block * gap + k * s.pitch
                cells, place = source + offset, column + offset
                a, b = _butterfly(
                    _get(s, cells, source_apart), _get(s, cells + 2 * gap, source_apart)
                )
                c, d = _butterfly(
                    _get(s, cells + gap, source_apart), _get(s, cells + 3 * gap, source_apart)
                )
                zeroth, second = _butterfly(a, c)
                first, third = _quarter_turned(b, d)
                _set(place, apart, zeroth)
                _set(place + gap, apart, _turned(second, s.turns + 2 * turn))
                _set(place + 2 * gap, apart, _turned(first, s.turns + turn))
                _set(place + 3 * gap, apart, _turned(third, s.turns + 3 * turn))
        source, source_apart = column, apart
        quarter, blocks = quarter // 4, blocks * 4
    if blocks < s.size:
        _pairs(s, column)


@helper
def _transform_back(s: Spectral, column: Floats) -> None:
    """The steps of `_transform`, undone in reverse order. The result is `size` times too large."""
    apart, quarter = s.size * s.pitch, s.size
    while quarter >= 4:
        quarter //= 4
    if quarter == 2:
        _pairs(s, column)
    while quarter < s.size:
        gap, blocks = quarter * s.pitch, s.size // (4 * quarter)
        for k in range(quarter):
            turn = 2 * k * blocks
            for block in range(blocks):
                place = column + 4 * block * gap + k * s.pitch
                second = _turned_back(_get(s, place + gap, apart), s.turns + 2 * turn)
                first = _turned_back(_get(s, place + 2 * gap, apart), s.turns + turn)
                third = _turned_back(_get(s, place + 3 * gap, apart), s.turns + 3 * turn)
                a, c = _butterfly(_get(s, place, apart), second)
                b, d = _butterfly(first, third)
                zeroth, second = _butterfly(a, b)
                third, first = _quarter_turned(c, d)
                _set(place, apart, zeroth)
                _set(place + gap, apart, first)
                _set(place + 2 * gap, apart, second)
                _set(place + 3 * gap, apart, third)
        quarter *= 4


@helper
def _along_row(s: Spectral, row: Floats, weights: Floats, columns: int) -> None:
    """In place: a sum reads only what lies to the right of where it goes."""
    apart = s.size * s.pitch
    for x in range(0, columns, s.width):
        # Four separate sums, so that no multiply-add waits for another.
        real = imaginary = real_loss = imaginary_gain = splat(0, s.width)
        for j in range(s.kernel_columns):
            cells, weight = row + x + j * s.step, weights + 2 * j
            a, b = load(cells, s.width), load(cells + apart, s.width)
            real += a * weight[0]
            imaginary += b * weight[0]
            real_loss += b * weight[1]
            imaginary_gain += a * weight[1]
        _set(row + x, apart, (real - real_loss, imaginary + imaginary_gain))


@Kernel
def correlate_spectra(s: Spectral, start: int, stop: int) -> None:
    """A patch has at most 2 · `half` rows."""
    patch = s.patches + start * PATCH_SIZE
    columns = patch[COLUMNS]
    for x in range(0, columns + (s.kernel_columns - 1) * s.step, s.lanes):
        # What an earlier patch left below a short one would leak into every row.
        for y in range(patch[ROWS] + s.size - s.half, s.half + s.size):
            store(s.source + y * s.pitch + x, splat(0, s.lanes))
        _transform(s, s.source + x, s.spectrum + x)
    for i in range(s.size):
        _along_row(s, s.spectrum + i * s.pitch, s.weights + 2 * i * s.kernel_columns, columns)
    trouble = splat(0, s.lanes)
    for x in range(0, columns, s.lanes):
        _transform_back(s, s.spectrum + x)
        real, imaginary = _get(s, s.spectrum + x, s.size * s.pitch)
        trouble += where(lane_numbers(s.lanes) < columns - x, (real + imaginary) * 0, 0)
    # A NaN or an infinity spreads down its whole column, beyond the windows that hold it.
    s.is_done[0] = lane_sum(trouble) == 0
    if not s.is_done[0]:
        return
    target = target_of(s, patch)
    for y in range(patch[ROWS]):
        row = s.spectrum + (y if y < s.half else s.size + y - s.half) * s.pitch
        for x in range(0, columns, s.width):
            put(s, target + y * s.target_pitch + x, columns - x, load(row + x, s.width))
