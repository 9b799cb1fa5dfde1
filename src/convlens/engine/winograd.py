"""Convolutions of stride 1, with kernels of 2 to 5 cells a side, by Winograd's method.

At the points, each of the three passes is 36 separate matrix products over the tiles.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from convlens.engine import products
from convlens.engine.builder import Maps
from convlens.engine.direct import Direct
from convlens.engine.products import Ending, Operands, Strip
from convlens.engine.program import Buffer, Call, Copies, Place
from convlens.kernels import winograd
from convlens.kernels.kernel import Kernel
from convlens.kernels.processor import LINE
from convlens.kernels.products import Panel
from convlens.kernels.winograd import POINTS, SIDE

# Cycles for one vector of channels.
_SPREAD, _COLLECT, _KERNEL = 130, 100, 150
_FEWEST_CHANNELS = 8
_SCRATCH_FLOATS = 64 * 1024  # of a chunk's points
_LARGEST_PARTIAL_SUM = 1024 * 1024


class _Strips(NamedTuple):
    """Equally wide strips, side by side, of the channels that one group's product gives."""

    group: int
    start: int  # among the group's channels
    strips: int
    width: int
    rows: int  # the channels that it sums over
    at: int  # among the kernels' points

    @property
    def plane(self) -> int:
        """The room for one point of one strip. The spare line keeps points out of one cache set."""
        return self.rows * self.width + LINE

    @property
    def end(self) -> int:
        return self.at + self.strips * POINTS * self.plane


class Winograd(Direct):
    def applies(self) -> bool:
        image, dense, windows = self.image, self.dense, (self.rows, self.columns)
        fits = all(w.stride == 1 and 1 < w.kernel < SIDE for w in windows)
        shares = [maps.channels // self.groups for maps in (image, dense)]
        fills_vectors = self.groups == 1 or all(
            self.b.unit.pitch(count) == count for count in (*shares, image.channels, dense.channels)
        )
        is_even = self.rows.dilation == self.columns.dilation
        return fits and is_even and fills_vectors and min(shares) >= _FEWEST_CHANNELS

    def suits(self) -> bool:
        """Whether it would take clearly fewer cycles than the direct way."""
        if not self.applies():
            return False
        image, dense, cells = self.image, self.dense, self._cells.size
        inputs, outputs = image.pitch / image.lanes, dense.pitch / dense.lanes
        vectors, (down, across) = self._inputs * outputs, self._tiles(dense)
        per_tile = POINTS * vectors / 2 + _SPREAD * inputs + _COLLECT * outputs
        # Frozen weights are transformed once, but there are more of them to read.
        per_weight = POINTS * 4 if self.weight in self.b.frozen else _KERNEL
        direct = cells * vectors * (0.85 * self.b.batch * dense.pixels / 2 + 4)
        return self.b.batch * down * across * per_tile + vectors * per_weight < direct

    def forward(self, image: Maps, ending: Ending) -> Maps:
        packed, kernels = self._new_packed(), self._new_kernels(image, self.dense)
        spreading = self._on_packed(winograd.spread_kernels, packed, kernels)
        self.b.pack(
            self.weight, ("points", self.groups), kernels, [self._packing(packed), spreading]
        )
        return self._convolve(self._source(image), kernels, self.dense, self._corner, ending)

    def input_gradient(self, dense: Maps) -> Maps:
        """The forward pass with the kernels flipped, and inputs and outputs exchanged."""
        weights, stride, packing = self._weights_by_output()
        kernels, pitch = self._new_kernels(dense, self.image), self._cell_pitch
        last_cell = weights + (self._cells.size - 1) * pitch
        spreading = [
            self._on_kernels(
                winograd.spread_kernels,
                last_cell + run.group * run.rows * stride + run.start,
                {"cell_stride": -pitch, "strip_stride": run.width, "row_stride": stride},
                kernels,
                run,
            )
            for run in self._runs(dense, self.image)
        ]
        self.b.pack(self.weight, ("flipped points", self.groups), kernels, [[packing], spreading])
        top, left = self._corner
        corner = self.rows.reach - 1 - top, self.columns.reach - 1 - left
        like = self.image if self.padding_mode == "zeros" else self._frame
        return self._unpadded(self._convolve(dense, kernels, like, corner, Ending()))

    def weight_gradient(self, image: Maps, dense: Maps) -> None:
        b, sums, packed = self.b, self._new_kernels(image, dense), self._new_packed()
        points, grads = self._new_points(image, dense), self._new_points(dense, dense)
        self._transform(winograd.spread_images, self._source(image), points, self._corner)
        self._transform(winograd.spread_gradients, dense, grads, (0, 0))
        by_part = sums.size <= _LARGEST_PARTIAL_SUM
        by_part &= not products.splits_weights(b, sums.size, b.batch * points.pixels)
        operands = self._at_points(points, grads, sums.own if by_part else sums)
        products.weight_gradient(b, operands, self._point_strips(image, dense, points, grads))
        collecting = self._on_packed(winograd.collect_kernels, packed, sums)
        b.after([collecting, self._unpacking(packed)], sums.size)

    def _source(self, image: Maps) -> Maps:
        """The transform supplies zeros by itself. Other padding takes a copy."""
        return image if self.padding_mode == "zeros" else self._padded(image)

    @property
    def _corner(self) -> tuple[int, int]:
        return (self.rows.before, self.columns.before) if self.padding_mode == "zeros" else (0, 0)

    @property
    def _tile(self) -> tuple[int, int]:
        return SIDE + 1 - self.rows.kernel, SIDE + 1 - self.columns.kernel

    def _tiles(self, maps: Maps) -> tuple[int, int]:
        (height, width), gap = self._tile, self.rows.dilation
        return -(-maps.height // (height * gap)) * gap, -(-maps.width // (width * gap)) * gap

    def _bands(self, maps: Maps) -> int:
        """Into how many equal bands the rows of tiles cut an image."""
        bands, rest = divmod(maps.height, self._tile[0] * self.rows.dilation)
        return 1 if rest else bands

    def _convolve(
        self, image: Maps, kernels: Buffer, like: Maps, corner: tuple[int, int], ending: Ending
    ) -> Maps:
        result = self.b.like(like)
        points, sums = self._new_points(image, result), self._new_points(result, result)
        self._transform(winograd.spread_images, image, points, corner)
        strips = self._point_strips(image, result, points, sums)
        products.convolve(self.b, self._at_points(points, sums, kernels), strips, Ending())
        self._transform(winograd.collect_images, result, sums, (0, 0), **ending._asdict())
        return result

    def _new_points(self, maps: Maps, tiled: Maps) -> Maps:
        """Room for the points of these channels, in as many tiles as cover `tiled`."""
        down, across = self._tiles(tiled)
        # An odd number of cache lines keeps a tile's points out of each other's cache sets.
        pitch = POINTS * (maps.pitch + LINE * (maps.pitch % (4 * LINE) == 0))
        buffer = Buffer(self.b.batch * down * across * pitch, by_image=True)
        return Maps(buffer, maps.channels, down, across, pitch, maps.lanes)

    def _grain(self, points: Maps) -> float:
        """Images to a chunk: few if the kernels stay in cache, else enough to be worth a pass."""
        floats = POINTS * (self.image.pitch + self.dense.pitch)
        stay = POINTS * self._cell_pitch * self.dense.pitch <= 2.5 * _SCRATCH_FLOATS
        tiles = min(max(_SCRATCH_FLOATS // floats, 12), 32) if stay else 48
        # Chunks are whole rows of tiles, or whole images where the last row is cut short.
        is_whole = self._bands(self.dense) == 1 or tiles > points.pixels / 2
        unit = points.pixels if is_whole else points.width * self.rows.dilation
        return max(1, round(tiles / unit)) * unit / points.pixels

    def _transform(
        self, kernel: Kernel, maps: Maps, points: Maps, corner: tuple[int, int], **ending: Any
    ) -> None:
        fields = {
            "lanes": maps.lanes,
            "tile_height": self._tile[0],
            "tile_width": self._tile[1],
            "dilation": self.rows.dilation,
            "image": maps.buffer,
            "height": maps.height,
            "width": maps.width,
            "pitch": maps.pitch,
            "top": corner[0],
            "left": corner[1],
            "down": points.height,
            "across": points.width,
            "points": points.buffer,
            "point_stride": points.pitch // POINTS,
        } | ending
        tiles, is_first = self.b.batch * points.pixels, kernel is winograd.spread_images
        cycles = tiles * maps.pitch / maps.lanes * _SPREAD
        call = Call(kernel, tiles, cycles, fields, grain=self._grain(points), follows=not is_first)
        if is_first:
            self.b.by_image(call, points.pixels, maps.buffer)
        else:
            self.b.by_image(call, self._bands(maps))

    def _at_points(self, points: Maps, sums: Maps, kernels: Buffer | Place) -> Operands:
        corners, taps = np.arange(points.pixels) * points.pitch, np.arange(points.channels)
        return Operands(points, corners, taps, sums, kernels, grain=self._grain(points))

    def _point_strips(self, inputs: Maps, outputs: Maps, points: Maps, sums: Maps) -> list[Strip]:
        strips = []
        for point, run in itertools.product(range(POINTS), self._runs(inputs, outputs)):
            source = point * points.pitch // POINTS + run.group * run.rows
            target = point * sums.pitch // POINTS + self._first_channel(outputs, run)
            for index in range(run.strips):
                at = run.at + (index * POINTS + point) * run.plane
                panel = Panel(source, target + index * run.width, at, 0, run.rows)
                strips.append(Strip(run.width, panel))
        return strips

    def _runs(self, inputs: Maps, outputs: Maps) -> Iterator[_Strips]:
        columns, at = list(products.columns(self.b, outputs.pitch // self.groups)), 0
        for group in range(self.groups):
            for width, same in itertools.groupby(columns, lambda strip: strip[1]):
                starts = [start for start, _ in same]
                run = _Strips(
                    group, starts[0], len(starts), width, inputs.channels // self.groups, at
                )
                at = run.end
                yield run

    def _first_channel(self, outputs: Maps, run: _Strips) -> int:
        return run.group * outputs.channels // self.groups + run.start

    def _new_kernels(self, inputs: Maps, outputs: Maps) -> Buffer:
        return Buffer(max(run.end for run in self._runs(inputs, outputs)))

    def _on_packed(self, kernel: Kernel, packed: Buffer, kernels: Buffer) -> list[Call]:
        """Calls between the direct method's packed weights and the points."""
        depth = self._cells.size * self._inputs
        return [
            self._on_kernels(
                kernel,
                packed + depth * self._first_channel(self.dense, run),
                {"cell_stride": run.rows * run.width, "row_stride": run.width}
                | {"strip_stride": depth * run.width},
                kernels,
                run,
            )
            for run in self._runs(self.image, self.dense)
        ]

    def _on_kernels(
        self, kernel: Kernel, cells: Place, strides: dict[str, int], points: Buffer, run: _Strips
    ) -> Call:
        lanes, items = self.b.unit.lanes_for(run.width), run.strips * run.rows
        fields = {
            "lanes": lanes,
            "kernel_height": self.rows.kernel,
            "kernel_width": self.columns.kernel,
            "kernels": cells,
            "rows": run.rows,
            "width": run.width,
            "points": points + run.at,
            "point_stride": run.plane,
            "copies": Copies(points),
            "copy_stride": points.size,
        }
        return Call(kernel, items, items * run.width / lanes * _KERNEL, fields | strides)
