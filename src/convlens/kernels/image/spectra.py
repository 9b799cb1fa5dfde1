"""Correlation with a large kernel, through a Fourier transform down the columns.

The FFT turns the kernel's rows into one complex row for each frequency, which leaves a 1-D
correlation along each row. Neighbouring columns fill a vector, so nothing is shuffled. The kernel
is real, so one FFT does two halves of a patch: the upper as its real part, the lower as its
imaginary part. Frequencies stay in bit-reversed order.
"""

from typing import NamedTuple

from convlens.kernels import language as kl
from convlens.kernels.image import COLUMNS, PATCH_SIZE, ROWS
from convlens.kernels.image.windows import store_output, target_of
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Address, Fixed, Floats, Longs, Vec, helper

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
    twiddles: Floats  # the twiddle factors exp(-2πik / size), as (real, imaginary) pairs
    weights: Floats  # (size, kernel columns) pairs
    kernel_columns: int
    step: int  # between the kernel's columns
    spectrum: Floats  # scratch: `size` real rows, and then the imaginary rows
    is_done: Floats  # scratch: whether this wrote the patch, so that the fallback can skip it
    destination: int
    target: Address
    target_pitch: int


@helper
def _get(s: Spectral, place: Floats, to_imaginary: int) -> Complex:
    return kl.load(place, s.lanes), kl.load(place + to_imaginary, s.lanes)


@helper
def _set(place: Floats, to_imaginary: int, value: Complex) -> None:
    kl.store(place, value[0])
    kl.store(place + to_imaginary, value[1])


@helper
def _butterfly(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@helper
def _butterfly_i(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a - ib and a + ib"""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@helper
def _times(a: Complex, twiddle: Floats) -> Complex:
    return a[0] * twiddle[0] - a[1] * twiddle[1], a[0] * twiddle[1] + a[1] * twiddle[0]


@helper
def _times_conjugate(a: Complex, twiddle: Floats) -> Complex:
    return a[0] * twiddle[0] + a[1] * twiddle[1], a[1] * twiddle[0] - a[0] * twiddle[1]


@helper
def _radix_2(s: Spectral, column: Floats) -> None:
    """The radix-2 step that is left over when the size is not a power of four."""
    apart = s.size * s.pitch
    for i in range(0, s.size, 2):
        place = column + i * s.pitch
        plus, minus = _butterfly(_get(s, place, apart), _get(s, place + s.pitch, apart))
        _set(place, apart, plus)
        _set(place + s.pitch, apart, minus)


@helper
def _fft(s: Spectral, source: Floats, column: Floats) -> None:
    """A radix-4 FFT. Its first step reads the patch, and the others work in place."""
    apart, source_apart = s.size * s.pitch, s.half * s.pitch
    quarter, blocks = s.size // 4, 1
    while quarter >= 1:
        gap = quarter * s.pitch
        for k in range(quarter):
            twiddle = 2 * k * blocks
            for block in range(blocks):
                offset = 4 * block * gap + k * s.pitch
                cells, place = source + offset, column + offset
                a, b = _get(s, cells, source_apart), _get(s, cells + 2 * gap, source_apart)
                a, b = _butterfly(a, b)
                c, d = _get(s, cells + gap, source_apart), _get(s, cells + 3 * gap, source_apart)
                c, d = _butterfly(c, d)
                zeroth, second = _butterfly(a, c)
                first, third = _butterfly_i(b, d)
                _set(place, apart, zeroth)
                _set(place + gap, apart, _times(second, s.twiddles + 2 * twiddle))
                _set(place + 2 * gap, apart, _times(first, s.twiddles + twiddle))
                _set(place + 3 * gap, apart, _times(third, s.twiddles + 3 * twiddle))
        source, source_apart = column, apart
        quarter, blocks = quarter // 4, blocks * 4
    if blocks < s.size:
        _radix_2(s, column)


@helper
def _inverse_fft(s: Spectral, column: Floats) -> None:
    """The steps of `_fft`, undone in reverse order. The result is `size` times too large."""
    apart, quarter = s.size * s.pitch, s.size
    while quarter >= 4:
        quarter //= 4
    if quarter == 2:
        _radix_2(s, column)
    while quarter < s.size:
        gap, blocks = quarter * s.pitch, s.size // (4 * quarter)
        for k in range(quarter):
            twiddle = 2 * k * blocks
            for block in range(blocks):
                place = column + 4 * block * gap + k * s.pitch
                second = _times_conjugate(_get(s, place + gap, apart), s.twiddles + 2 * twiddle)
                first = _times_conjugate(_get(s, place + 2 * gap, apart), s.twiddles + twiddle)
                third = _times_conjugate(_get(s, place + 3 * gap, apart), s.twiddles + 3 * twiddle)
                a, c = _butterfly(_get(s, place, apart), second)
                b, d = _butterfly(first, third)
                zeroth, second = _butterfly(a, b)
                third, first = _butterfly_i(c, d)
                _set(place, apart, zeroth)
                _set(place + gap, apart, first)
                _set(place + 2 * gap, apart, second)
                _set(place + 3 * gap, apart, third)
        quarter *= 4


@helper
def _correlate_row(s: Spectral, row: Floats, weights: Floats, columns: int) -> None:
    """The complex correlation along a row. In place, since each sum reads only to its right."""
    apart = s.size * s.pitch
    for x in range(0, columns, s.width):
        # Four separate sums, so that no multiply-add waits for another.
        real = imaginary = minus_real = plus_imaginary = kl.splat(0, s.width)
        for j in range(s.kernel_columns):
            cells, weight = row + x + j * s.step, weights + 2 * j
            a, b = kl.load(cells, s.width), kl.load(cells + apart, s.width)
            real += a * weight[0]
            imaginary += b * weight[0]
            minus_real += b * weight[1]
            plus_imaginary += a * weight[1]
        _set(row + x, apart, (real - minus_real, imaginary + plus_imaginary))


@Kernel
def correlate_spectra(s: Spectral, start: int, stop: int) -> None:
    """A patch has at most 2 · `half` rows."""
    patch = s.patches + start * PATCH_SIZE
    columns = patch[COLUMNS]
    for x in range(0, columns + (s.kernel_columns - 1) * s.step, s.lanes):
        # What an earlier patch left below a short one would leak into every row.
        for y in range(patch[ROWS] + s.size - s.half, s.half + s.size):
            kl.store(s.source + y * s.pitch + x, kl.splat(0, s.lanes))
        _fft(s, s.source + x, s.spectrum + x)
    for i in range(s.size):
        _correlate_row(s, s.spectrum + i * s.pitch, s.weights + 2 * i * s.kernel_columns, columns)
    zero_if_finite = kl.splat(0, s.lanes)
    for x in range(0, columns, s.lanes):
        _inverse_fft(s, s.spectrum + x)
        real, imaginary = _get(s, s.spectrum + x, s.size * s.pitch)
        is_inside = kl.lane_numbers(s.lanes) < columns - x
        zero_if_finite += kl.where(is_inside, (real + imaginary) * 0, 0)
    # An FFT spreads a NaN or an infinity down its whole column, so direct sums must take over.
    s.is_done[0] = kl.lane_sum(zero_if_finite) == 0
    if not s.is_done[0]:
        return
    target = target_of(s, patch)
    for y in range(patch[ROWS]):
        row = s.spectrum + (y if y < s.half else s.size + y - s.half) * s.pitch
        for x in range(0, columns, s.width):
            store_output(s, target + y * s.target_pitch + x, columns - x, kl.load(row + x, s.width))
