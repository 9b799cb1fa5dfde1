"""Copies what a patch reads, halo included, to float32 scratch memory."""

from typing import NamedTuple

from convlens.kernels import language as kl
from convlens.kernels.image import COLUMNS, LEFT, PATCH_SIZE, ROWS, TOP
from convlens.kernels.kernel import Kernel
from convlens.kernels.language import Address, Fixed, Floats, Longs

NOWHERE = -1  # the source index of zero padding


class Gather(NamedTuple):
    lanes: Fixed
    itemsize: Fixed
    patches: Longs
    source: Address
    width: int
    row_origins: Longs  # for each row of the padded image, the source row that it copies
    border_origins: Longs  # the same for each column of the left border, and then of the right
    left: int  # the width of the left border
    halo_rows: int
    halo_columns: int
    target: Floats
    pitch: int


@Kernel
def gather(g: Gather, start: int, stop: int) -> None:
    patch, image = g.patches + start * PATCH_SIZE, kl.pixels_at(g.source, g.itemsize)
    count, first = patch[COLUMNS] + g.halo_columns, patch[LEFT] - g.left
    # Columns from `begin` up to `end` lie inside the image.
    begin = min(max(-first, 0), count)
    end = max(min(g.width - first, count), begin)
    left_origins = g.border_origins + patch[LEFT]
    right_origins = g.border_origins + (patch[LEFT] - g.width)
    origins = g.row_origins + patch[TOP]
    for i in range(patch[ROWS] + g.halo_rows):
        target = g.target + i * g.pitch
        if origins[i] == NOWHERE:
            for j in range(0, count, g.lanes):
                kl.store(target + j, kl.splat(0, g.lanes))
            continue
        row = image + origins[i] * g.width
        source = row + first
        if end - begin >= g.lanes:
            # The first and last vectors overlap the others, so that those are written aligned.
            kl.store(target + begin, kl.load_pixels(source + begin, g.lanes))
            j = (begin | g.lanes - 1) + 1
            while j < end - g.lanes:
                kl.store(target + j, kl.load_pixels(source + j, g.lanes))
                j += g.lanes
            kl.store(target + (end - g.lanes), kl.load_pixels(source + (end - g.lanes), g.lanes))
        else:
            for j in range(begin, end):
                target[j] = source[j]
        for j in range(begin):
            target[j] = 0 if left_origins[j] == NOWHERE else row[left_origins[j]]
        for j in range(end, count):
            target[j] = 0 if right_origins[j] == NOWHERE else row[right_origins[j]]
