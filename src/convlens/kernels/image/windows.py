"""Passes that slide a window over a gathered patch.

Each writes to scratch memory for a later pass, or to the patch's place in the result. Scratch
memory has room to read and write whole tiles past a patch's edge.
"""

from typing import Any, NamedTuple

from convlens.kernels import language as kl
from convlens.kernels.image import COLUMNS, LEFT, PATCH_SIZE, ROWS, TOP
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Address, Fixed, Floats, Longs, Pixels, Tile, Vec, helper

SCRATCH, RESULT, STREAMED_RESULT = range(3)
_LARGEST_TILE = 256
_LINE_BYTES = 64
_SOBEL_ROWS = 4  # interleaving writes to more rows is slower


class Correlation(NamedTuple):
    height: Fixed  # of a tile
    width: Fixed
    itemsize: Fixed  # of the target
    patches: Longs
    source: Floats
    pitch: int
    weights: Floats  # (kernel columns, kernel rows)
    kernel_rows: int
    kernel_columns: int
    row_gap: int  # the dilation
    offsets: Longs  # where each column of the kernel reads
    halo_columns: int  # to write past the patch, for a later pass
    destination: int
    target: Address
    target_pitch: int
    is_done: Floats | None = None  # whether an earlier pass has already written the patch
    image: Address | None = None  # if given, the next patch is prefetched from it
    image_pitch: int = 0
    image_itemsize: int = 0


class ColumnSums(NamedTuple):
    width: Fixed
    patches: Longs
    source: Floats
    pitch: int
    kernel_rows: int
    halo_columns: int
    target: Address  # float32 scratch memory


class Sobel(NamedTuple):
    """The fields are those of `Correlation`."""

    width: Fixed
    itemsize: Fixed
    patches: Longs
    source: Floats
    pitch: int
    offsets: Longs
    destination: int
    target: Address
    target_pitch: int
    image: Address | None = None
    image_pitch: int = 0
    image_itemsize: int = 0


@helper
def target_of(p: Any, patch: Longs) -> Pixels:
    corner = 0 if p.destination == SCRATCH else patch[TOP] * p.target_pitch + patch[LEFT]
    return kl.pixels_at(p.target, p.itemsize) + corner


@helper
def store_output(p: Any, target: Pixels, count: int, value: Vec) -> None:
    """Writes the first `count` lanes."""
    if p.destination == STREAMED_RESULT and count >= p.width:
        kl.stream(target, value)
    else:
        kl.store_pixels(target, count, value)


@helper
def _prefetch_next(p: Any, patch: Longs, y: int, x: int, rows: int) -> None:
    """Prefetches the same region of the next patch, so that loads overlap with arithmetic."""
    following = patch + PATCH_SIZE
    corner = (following[TOP] + y) * p.image_pitch + following[LEFT] + x
    place = kl.pixels_at(p.image, 1) + corner * p.image_itemsize
    for _ in range(rows):
        for line in range(0, 4 * p.width, _LINE_BYTES):
            kl.prefetch(place + line * p.image_itemsize // 4)
        place += p.image_pitch * p.image_itemsize


@helper
def _window_sums(p: Correlation, corner: Floats) -> Tile:
    """Takes the kernel's rows three at a time, so that a load feeds three multiply-adds."""
    tile, i = kl.tile_zeros(p.height, p.width), 0
    while i < p.kernel_rows:
        source, weights = corner + i * p.row_gap * p.pitch, p.weights + i
        taps = min(3, p.kernel_rows - i) if p.row_gap == 1 else 1
        for j in range(p.kernel_columns):
            cells, column = source + p.offsets[j], weights + j * p.kernel_rows
            if taps == 3:
                tile = kl.tile_filter(tile, cells, p.pitch, column, 3)
            elif taps == 2:
                tile = kl.tile_filter(tile, cells, p.pitch, column, 2)
            else:
                tile = kl.tile_filter(tile, cells, p.pitch, column, 1)
        i += taps
    return tile


@Kernel
def correlate(p: Correlation, start: int, stop: int) -> None:
    """target[y, x] = Σ weights[j, i] · source[y + i · row_gap, x + offsets[j]]"""
    if kl.given(p.is_done) and p.is_done[0]:
        return
    patch, scratch = p.patches + start * PATCH_SIZE, kl.stack_floats(1, _LARGEST_TILE)
    rows, columns = patch[ROWS], patch[COLUMNS] + p.halo_columns
    for y in range(0, rows, p.height):
        target = target_of(p, patch) + y * p.target_pitch
        for x in range(0, columns, p.width):
            if p.image:
                _prefetch_next(p, patch, y, x, p.height)
            tile = _window_sums(p, p.source + y * p.pitch + x)
            is_whole = y + p.height <= rows and x + p.width <= columns
            if is_whole and p.destination == STREAMED_RESULT:
                kl.tile_stream(target + x, p.target_pitch, tile)
            elif is_whole or p.destination == SCRATCH:
                kl.tile_store_pixels(target + x, p.target_pitch, tile)
            else:
                kl.tile_store(kl.rows_every(scratch, p.width, p.height, p.height), tile)
                for i in range(min(p.height, rows - y)):
                    values = kl.load(scratch + i * p.width, p.width)
                    kl.store_pixels(target + i * p.target_pitch + x, columns - x, values)


@Kernel
def column_sums(p: ColumnSums, start: int, stop: int) -> None:
    """Sums of `kernel_rows` rows, in scratch memory, at a cost that does not grow with them.

    Every window is the end of one block of rows and the start of the next. Unlike a running sum
    that subtracts, this cannot drift, and a NaN stays inside the windows that hold it.
    """
    patch, size = p.patches + start * PATCH_SIZE, p.kernel_rows
    sums, rows = kl.pixels_at(p.target, 4), patch[ROWS]
    for x in range(0, patch[COLUMNS] + p.halo_columns, p.width):
        top = 0
        while top < rows:
            source, target = p.source + top * p.pitch + x, sums + top * p.pitch + x
            count, total = min(size, rows - top), kl.splat(0, p.width)
            for i in range(size - 1, -1, -1):
                total += kl.load(source + i * p.pitch, p.width)
                if i < count:
                    kl.store_pixels(target + i * p.pitch, p.width, total)
            total = kl.splat(0, p.width)
            for i in range(1, count):
                total += kl.load(source + (size - 1 + i) * p.pitch, p.width)
                place = target + i * p.pitch
                kl.store_pixels(place, p.width, kl.load_pixels(place, p.width) + total)
            top += size


@helper
def _row_responses(p: Sobel, cells: Floats) -> tuple[Vec, Vec]:
    """One row's responses to (-1, 0, 1) and to (1, 2, 1)."""
    left, right = kl.load(cells, p.width), kl.load(cells + p.offsets[2], p.width)
    return right - left, left + right + 2 * kl.load(cells + p.offsets[1], p.width)


@Kernel
def sobel(p: Sobel, start: int, stop: int) -> None:
    """The magnitude of Sobel's gradient. It takes a few rows at a time, which share their loads."""
    patch = p.patches + start * PATCH_SIZE
    rows, columns = patch[ROWS], patch[COLUMNS]
    for top in range(0, rows, _SOBEL_ROWS):
        count = min(_SOBEL_ROWS, rows - top)
        for x in range(0, columns, p.width):
            if p.image:
                _prefetch_next(p, patch, top, x, _SOBEL_ROWS)
            source = p.source + top * p.pitch + x
            target = target_of(p, patch) + top * p.target_pitch + x
            dx_above, mean_above = _row_responses(p, source)
            dx, mean = _row_responses(p, source + p.pitch)
            for y in range(count):
                dx_below, mean_below = _row_responses(p, source + (y + 2) * p.pitch)
                across, down = dx_above + dx_below + 2 * dx, mean_below - mean_above
                length = kl.square_root(across * across + down * down)
                store_output(p, target + y * p.target_pitch, columns - x, length)
                dx_above, mean_above, dx, mean = dx, mean, dx_below, mean_below
