"""The one matrix product, which reads its left side through two tables of offsets.

    dense[pixel, o] = Σ image[corners[pixel] + taps[t]] · weights[t, o]      summed over t

`corners` says where each window starts in a padded channels-last image, and `taps` where each
cell of a window lies, so this is a convolution of any size, stride and dilation with no im2col
copy. Each of the three kernels solves for one of the three arrays.
"""

from typing import NamedTuple

from convlens.kernels.kernel import Kernel
from convlens.kernels.language import (
    Fixed,
    Floats,
    Ints,
    Longs,
    given,
    helper,
    prefetch,
    row,
    rows_at,
    rows_every,
    tile_add,
    tile_at_least,
    tile_plus,
    tile_scale,
    tile_start,
    tile_store,
    tile_update,
    tile_zeros,
)
from convlens.kernels.runtime.cpu import LINE
from convlens.kernels.runtime.runner import wished


class Panel(NamedTuple):
    """A strip of the work that is one tile wide: its offsets into each array, and its taps."""

    image: int
    dense: int
    weights: int
    first_tap: int
    taps: int


IMAGE, DENSE, WEIGHTS, FIRST_TAP, TAPS, PANEL_SIZE = range(6)


class Product(NamedTuple):
    height: Fixed
    width: Fixed
    depthwise: Fixed  # each lane reads its own channel, and channels are not summed over
    streams: Fixed  # the operands are too large for the cache, so it fetches ahead
    fetches: Fixed  # it works through `wishes`, a cache line at each step
    wishes: Longs
    image: Floats
    image_stride: int
    corners: Ints  # of the pixels of a few images, at least `block` more than one image has
    pixels: int  # in one image of `dense`
    block: int  # how many pixels go through every panel together
    taps: Ints
    dense: Floats
    dense_stride: int
    weights: Floats
    weight_stride: int
    panels: Ints  # with the first one again at the end
    panel_count: int
    all_pixels: int  # 0 where the items are pixels; else they are panels, over this many pixels
    # `convolve` ends with max((sum + bias) · scale + shift + residual, floor). Any may be None.
    bias: Floats
    scale: Floats
    shift: Floats
    residual: Floats
    floor: float
    adds: int  # for `weight_gradient`: whether `weights` already holds a sum
    band: int  # for `scatter`: the pixels of an item
    bands: int  # the items in an image
    turn: int  # see `scatter`
    spare: Floats  # where `weight_gradient` streams: room for a block of one panel of `dense`


@helper
def _share(p: Product, start: int, stop: int) -> tuple[int, int, int, int]:
    """The pixels and the panels that these items stand for."""
    if p.all_pixels:
        return 0, p.all_pixels, start, stop
    return start, stop, 0, p.panel_count


@helper
def _wished(p: Product, steps: int, in_cache: Floats) -> Floats:
    return wished(p.wishes, steps * LINE, in_cache) if p.fetches else in_cache


@Kernel
def convolve(p: Product, start: int, stop: int) -> None:
    """Computes `dense`."""
    pixel, end, first_panel, last_panel = _share(p, start, stop)
    while pixel < end:
        count = min(p.block, end - pixel)
        image, corners = p.image + pixel // p.pixels * p.image_stride, p.corners + pixel % p.pixels
        for index in range(first_panel, last_panel):
            panel = p.panels + index * PANEL_SIZE
            taps, depth = p.taps + panel[FIRST_TAP], panel[TAPS]
            column, following = panel[DENSE], panel[PANEL_SIZE + WEIGHTS] - panel[WEIGHTS]
            for m in range(0, count, p.height):
                valid, at = count - m, (pixel + m) * p.dense_stride + column
                windows = rows_at(image + panel[IMAGE], corners + m, 1, valid, p.height)
                tile = tile_start(p.bias, column, p.height, p.width)
                weights = p.weights + panel[WEIGHTS]
                # Each of the first few tiles fetches a share of the next panel's weights.
                ahead = following + m // p.height * LINE % p.width
                wish = _wished(p, depth, weights)
                for t in range(depth):
                    tile = tile_update(tile, windows, taps[t], weights, p.depthwise)
                    if p.fetches:
                        prefetch(wish + t * LINE)
                    if p.streams:
                        prefetch(weights + ahead)
                    weights += p.weight_stride
                if given(p.scale):
                    tile = tile_scale(tile, p.scale + column, p.shift + column)
                if given(p.residual):
                    tile = tile_plus(
                        tile, rows_every(p.residual + at, p.dense_stride, valid, p.height)
                    )
                if p.floor == 0:
                    tile = tile_at_least(tile, 0)
                tile_store(rows_every(p.dense + at, p.dense_stride, valid, p.height), tile)
        pixel += count


@Kernel
def weight_gradient(p: Product, start: int, stop: int) -> None:
    """weights[t, o] = Σ image[corners[pixel] + taps[t]] · dense[pixel, o], over the pixels."""
    pixel, end, first_panel, last_panel = _share(p, start, stop)
    adds = p.adds
    while pixel < end:
        count = min(p.block, end - pixel)
        image, corners = p.image + pixel // p.pixels * p.image_stride, p.corners + pixel % p.pixels
        for index in range(first_panel, last_panel):
            panel = p.panels + index * PANEL_SIZE
            block, stride = p.dense + pixel * p.dense_stride + panel[DENSE], p.dense_stride
            if p.streams:
                # Rows that lie far apart would compete for a few sets of the cache.
                for m in range(count):
                    target = rows_every(p.spare + m * p.width, 0, 1, 1)
                    tile_store(target, tile_start(block, m * stride, 1, p.width))
                block, stride = p.spare, p.width
            for t in range(0, panel[TAPS], p.height):
                valid, taps = panel[TAPS] - t, p.taps + panel[FIRST_TAP] + t
                cells = rows_at(image + panel[IMAGE], taps, 1, valid, p.height)
                tile, dense = tile_zeros(p.height, p.width), block
                wish = _wished(p, count, block)
                for m in range(count):
                    tile = tile_update(tile, cells, corners[m], dense, p.depthwise)
                    if p.fetches:
                        prefetch(wish + m * LINE)
                    if p.streams:
                        prefetch(row(cells, 0) + corners[m] + 2 * LINE)
                    dense += stride
                weights = p.weights + panel[WEIGHTS] + t * p.weight_stride
                targets = rows_every(weights, p.weight_stride, valid, p.height)
                if adds:
                    tile_add(targets, valid, tile)
                else:
                    tile_store(targets, tile)
        pixel += count
        adds = 1


@Kernel
def scatter(p: Product, start: int, stop: int) -> None:
    """Adds Σ dense[pixel, o] · weights[o, j], over o, to image[corners[pixel] + j].

    This is the input gradient. It multiplies no zeros, whatever the stride and the padding. A
    panel is a run of cells in a window, and its `taps` counts the o.

    The items are images, or, with `bands`, every other band of them, starting at band `turn`:
    neighbouring bands add to the same cells, so they have to take turns.
    """
    for item in range(start, stop if p.bands else start + 1):
        first, end = start * p.pixels, stop * p.pixels
        if p.bands:
            first = item // p.bands * p.pixels + (item % p.bands * 2 + p.turn) * p.band
            end = min(first + p.band, (item // p.bands + 1) * p.pixels)
        _scatter(p, first, end)


@helper
def _scatter(p: Product, pixel: int, end: int) -> None:
    while pixel < end:
        count = min(p.block, end - pixel)
        image, corners = p.image + pixel // p.pixels * p.image_stride, p.corners + pixel % p.pixels
        # Neighbours' windows overlap, and reading what was just written in part stalls the
        # processor. So a tile takes pixels that lie far apart.
        gap = (count + p.height - 1) // p.height
        full, longer = count // gap, count % gap
        for index in range(p.panel_count):
            panel = p.panels + index * PANEL_SIZE
            for m in range(gap):
                valid = full + (m < longer)
                dense = p.dense + (pixel + m) * p.dense_stride + panel[DENSE]
                sources = rows_every(dense, gap * p.dense_stride, valid, p.height)
                tile, weights = tile_zeros(p.height, p.width), p.weights + panel[WEIGHTS]
                wish = _wished(p, panel[TAPS], weights)
                for o in range(panel[TAPS]):
                    tile = tile_update(tile, sources, o, weights, p.depthwise)
                    if p.fetches:
                        prefetch(wish + o * LINE)
                    weights += p.weight_stride
                tile_add(
                    rows_at(image + panel[IMAGE], corners + m, gap, valid, p.height), valid, tile
                )
        pixel += count
