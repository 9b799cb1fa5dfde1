"""Passes that slide a window over a gathered patch.

Each writes to scratch memory for a later pass, or to the patch's place in the result. Scratch
memory has room to read and write whole tiles past a patch's edge.
"""

from typing import Any, NamedTuple

from convlens.kernels.image.language import (
    COLUMNS,
    LEFT,
    PATCH_SIZE,
    ROWS,
    TOP,
    Pixels,
    load_pixels,
    pixels_at,
    prefetch,
    stack_floats,
    store_pixels,
    stream,
    tile_correlate,
    tile_store_pixels,
    tile_stream,
)
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    Longs,
    Tile,
    Vec,
    given,
    helper,
    load,
    rows_every,
    splat,
    square_root,
    tile_store,
    tile_zeros,
)

SCRATCH, RESULT, STREAMED_RESULT = range(3)
_LARGEST_TILE = 256
_LINE_BYTES = 64
_SOBEL_ROWS = 4  # writing more rows by turns is slower


class Pass(NamedTuple):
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
    more_columns: int  # to write past the patch, for a later pass
    upcoming: int  # the image, if its next patch should be fetched meanwhile
    upcoming_pitch: int
    upcoming_itemsize: int
    is_done: Floats  # if given, whether an earlier pass has already written the patch
    destination: int
    target: int
    target_pitch: int


@helper
def target_of(p: Any, patch: Longs) -> Pixels:
    corner = 0 if p.destination == SCRATCH else patch[TOP] * p.target_pitch + patch[LEFT]
    return pixels_at(p.target, p.itemsize) + corner


@helper
def put(p: Any, target: Pixels, count: int, value: Vec) -> None:
    """Writes the first `count` lanes."""
    if p.destination == STREAMED_RESULT and count >= p.width:
        stream(target, value)
    else:
        store_pixels(target, count, value)


@helper
def _fetch_ahead(p: Pass, patch: Longs, y: int, x: int, rows: int) -> None:
    """Asks for this part of the next patch, so that memory is never idle while we compute."""
    following = patch + PATCH_SIZE
    corner = (following[TOP] + y) * p.upcoming_pitch + following[LEFT] + x
    place = pixels_at(p.upcoming, 1) + corner * p.upcoming_itemsize
    for _ in range(rows):
        for line in range(0, 4 * p.width, _LINE_BYTES):
            prefetch(place + line * p.upcoming_itemsize // 4)
        place += p.upcoming_pitch * p.upcoming_itemsize


@helper
def _window_sums(p: Pass, corner: Floats) -> Tile:
    """Takes the kernel's rows three at a time, so that a load feeds three multiply-adds."""
    tile, i = tile_zeros(p.height, p.width), 0
    while i < p.kernel_rows:
        source, weights = corner + i * p.row_gap * p.pitch, p.weights + i
        taps = min(3, p.kernel_rows - i) if p.row_gap == 1 else 1
        for j in range(p.kernel_columns):
            cells, column = source + p.offsets[j], weights + j * p.kernel_rows
            if taps == 3:
                tile = tile_correlate(tile, cells, p.pitch, column, 3)
            elif taps == 2:
                tile = tile_correlate(tile, cells, p.pitch, column, 2)
            else:
                tile = tile_correlate(tile, cells, p.pitch, column, 1)
        i += taps
    return tile


@Kernel
def correlate(p: Pass, start: int, stop: int) -> None:
    """target[y, x] = Σ weights[j, i] · source[y + i · row_gap, x + offsets[j]]"""
    if given(p.is_done) and p.is_done[0]:
        return
    patch, spare = p.patches + start * PATCH_SIZE, stack_floats(_LARGEST_TILE)
    rows, columns = patch[ROWS], patch[COLUMNS] + p.more_columns
    for y in range(0, rows, p.height):
        target = target_of(p, patch) + y * p.target_pitch
        for x in range(0, columns, p.width):
            if p.upcoming:
                _fetch_ahead(p, patch, y, x, p.height)
            tile = _window_sums(p, p.source + y * p.pitch + x)
            is_whole = y + p.height <= rows and x + p.width <= columns
            if is_whole and p.destination == STREAMED_RESULT:
                tile_stream(target + x, p.target_pitch, tile)
            elif is_whole or p.destination == SCRATCH:
                tile_store_pixels(target + x, p.target_pitch, tile)
            else:
                tile_store(rows_every(spare, p.width, p.height, p.height), tile)
                for i in range(min(p.height, rows - y)):
                    values = load(spare + i * p.width, p.width)
                    store_pixels(target + i * p.target_pitch + x, columns - x, values)


@Kernel
def column_sums(p: Pass, start: int, stop: int) -> None:
    """Sums of `kernel_rows` rows, in scratch memory, at a cost that does not grow with them.

    Every window is the end of one block of rows and the start of the next. Unlike a running sum
    that subtracts, this cannot drift, and a NaN stays inside the windows that hold it.
    """
    patch, size = p.patches + start * PATCH_SIZE, p.kernel_rows
    sums, rows = pixels_at(p.target, p.itemsize), patch[ROWS]
    for x in range(0, patch[COLUMNS] + p.more_columns, p.width):
        top = 0
        while top < rows:
            source, target = p.source + top * p.pitch + x, sums + top * p.pitch + x
            count, total = min(size, rows - top), splat(0, p.width)
            for i in range(size - 1, -1, -1):
                total += load(source + i * p.pitch, p.width)
                if i < count:
                    store_pixels(target + i * p.pitch, p.width, total)
            total = splat(0, p.width)
            for i in range(1, count):
                total += load(source + (size - 1 + i) * p.pitch, p.width)
                place = target + i * p.pitch
                store_pixels(place, p.width, load_pixels(place, p.width) + total)
            top += size


@helper
def _slope_and_mean(p: Pass, cells: Floats) -> tuple[Vec, Vec]:
    """One row's responses to (-1, 0, 1) and to (1, 2, 1)."""
    left, right = load(cells, p.width), load(cells + p.offsets[2], p.width)
    return right - left, left + right + 2 * load(cells + p.offsets[1], p.width)


@Kernel
def sobel(p: Pass, start: int, stop: int) -> None:
    """The length of Sobel's gradient. It takes a few rows at a time, which share their loads."""
    patch = p.patches + start * PATCH_SIZE
    rows, columns = patch[ROWS], patch[COLUMNS]
    for top in range(0, rows, _SOBEL_ROWS):
        count = min(_SOBEL_ROWS, rows - top)
        for x in range(0, columns, p.width):
            if p.upcoming:
                _fetch_ahead(p, patch, top, x, _SOBEL_ROWS)
            source = p.source + top * p.pitch + x
            target = target_of(p, patch) + top * p.target_pitch + x
            slope_above, mean_above = _slope_and_mean(p, source)
            slope, mean = _slope_and_mean(p, source + p.pitch)
            for y in range(count):
                slope_below, mean_below = _slope_and_mean(p, source + (y + 2) * p.pitch)
                across, down = slope_above + slope_below + 2 * slope, mean_below - mean_above
                length = square_root(across * across + down * down)
                put(p, target + y * p.target_pitch, columns - x, length)
                slope_above, mean_above, slope, mean = slope, mean, slope_below, mean_below
