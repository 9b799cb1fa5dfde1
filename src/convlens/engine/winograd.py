"""3 × 3 convolutions of stride 1 by Winograd's method, in all three passes.

At the points, the convolution is 36 separate matrix products over the tiles.
"""

from __future__ import annotations

import itertools
from typing import Any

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
from convlens.kernels.winograd import POINTS, TILE

# Cycles for one vector of channels.
_SPREAD, _COLLECT, _KERNEL = 130, 100, 150
_FEWEST_CHANNELS = 8
_SCRATCH_FLOATS = 64 * 1024  # of a chunk's points
_LARGEST_PARTIAL_SUM = 1024 * 1024


class Winograd(Direct):
    def suits(self) -> bool:
        """Whether it applies, and would take clearly fewer cycles than the direct way."""
        fits = all(
            (w.kernel, w.stride, w.dilation) == (3, 1, 1) and max(w.before, w.after) <= 2
            for w in (self.rows, self.columns)
        )
        image, dense = self.image, self.dense
        is_plain = self.groups == 1 and self.padding_mode == "zeros"
        if not (fits and is_plain and min(image.channels, dense.channels) >= _FEWEST_CHANNELS):
            return False
        inputs, outputs = image.pitch / image.lanes, dense.pitch / dense.lanes
        vectors, tiles = image.channels * outputs, self.b.batch * _tiles(dense)
        cycles = tiles * (POINTS * vectors / 2 + _SPREAD * inputs + _COLLECT * outputs)
        # Frozen weights are transformed once, but there are four times as many to read.
        cycles += vectors * (POINTS * 4 if self.weight in self.b.frozen else _KERNEL)
        return cycles < 0.85 * self.b.batch * dense.pixels * 9 * vectors / 2 + 9 * 4 * vectors

    def forward(self, image: Maps, ending: Ending) -> Maps:
        packed, kernels = self._new_packed(), self._new_kernels(image, self.dense)
        spreading = self._on_packed(winograd.spread_kernels, packed, kernels)
        self.b.pack(self.weight, "points", kernels, [self._packing(packed), spreading])
        corner = self.rows.before, self.columns.before
        return self._convolve(image, kernels, self.b.like(self.dense), corner, ending)

    def input_gradient(self, dense: Maps) -> Maps:
        """The forward pass with the kernels flipped, and inputs and outputs exchanged."""
        weights, stride, packing = self._weights_by_output()
        kernels, pitch = self._new_kernels(dense, self.image), self.image.pitch
        spreading = [
            self._on_kernels(
                winograd.spread_kernels,
                {"kernels": weights + 8 * pitch + start, "cell_stride": -pitch}
                | {"strip_stride": width, "row_stride": stride},
                kernels + self._strip_start(dense, start),
                (count, dense.channels, width),
            )
            for start, width, count in self._runs(self.image)
        ]
        self.b.pack(self.weight, "flipped points", kernels, [[packing], spreading])
        corner = 2 - self.rows.before, 2 - self.columns.before
        return self._convolve(dense, kernels, self.b.like(self.image), corner, Ending())

    def weight_gradient(self, image: Maps, dense: Maps) -> None:
        b, sums, packed = self.b, self._new_kernels(image, dense), self._new_packed()
        points, grads = self._new_points(image, dense), self._new_points(dense, dense)
        corner = self.rows.before, self.columns.before
        self._transform(winograd.spread_images, image, points, corner)
        self._transform(winograd.spread_gradients, dense, grads, (0, 0))
        by_part = sums.size <= _LARGEST_PARTIAL_SUM
        by_part &= not products.splits_weights(b, sums.size, b.batch * points.pixels)
        operands = self._at_points(points, grads, sums.own if by_part else sums)
        products.weight_gradient(b, operands, self._point_strips(points, grads))
        collecting = self._on_packed(winograd.collect_kernels, packed, sums)
        b.after([collecting, self._unpacking(packed)], sums.size)

    def _convolve(
        self, image: Maps, kernels: Buffer, result: Maps, corner: tuple[int, int], ending: Ending
    ) -> Maps:
        points, sums = self._new_points(image, result), self._new_points(result, result)
        self._transform(winograd.spread_images, image, points, corner)
        strips = self._point_strips(points, sums)
        products.convolve(self.b, self._at_points(points, sums, kernels), strips, Ending())
        self._transform(winograd.collect_images, result, sums, (0, 0), **ending._asdict())
        return result

    def _new_points(self, maps: Maps, tiled: Maps) -> Maps:
        """Room for the points of these channels, in as many tiles as cover `tiled`."""
        down, across = -(-tiled.height // TILE), -(-tiled.width // TILE)
        # An odd number of cache lines keeps a tile's points out of each other's cache sets.
        pitch = POINTS * (maps.pitch + LINE * (maps.pitch % (4 * LINE) == 0))
        buffer = Buffer(self.b.batch * down * across * pitch, by_image=True)
        return Maps(buffer, maps.channels, down, across, pitch, maps.lanes)

    def _grain(self, points: Maps) -> float:
        """Images to a chunk: few if the kernels stay in cache, else enough to be worth a pass."""
        floats = POINTS * (self.image.pitch + self.dense.pitch)
        stay = POINTS * self.image.pitch * self.dense.pitch <= 2.5 * _SCRATCH_FLOATS
        tiles = min(max(_SCRATCH_FLOATS // floats, 12), 32) if stay else 48
        # Chunks are whole rows of tiles, or whole images where the last row is cut short.
        is_cut = self.dense.height % TILE or tiles > points.pixels / 2
        unit = points.pixels if is_cut else points.width
        return max(1, round(tiles / unit)) * unit / points.pixels

    def _transform(
        self, kernel: Kernel, maps: Maps, points: Maps, corner: tuple[int, int], **ending: Any
    ) -> None:
        fields = {
            "lanes": maps.lanes,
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
            self.b.by_image(call, 1 if maps.height % TILE else points.height)

    def _at_points(self, points: Maps, sums: Maps, kernels: Buffer | Place) -> Operands:
        corners, taps = np.arange(points.pixels) * points.pitch, np.arange(points.channels)
        return Operands(points, corners, taps, sums, kernels, grain=self._grain(points))

    def _point_strips(self, points: Maps, sums: Maps) -> list[Strip]:
        strips = []
        for point in range(POINTS):
            for start, width in products.columns(self.b, self.b.unit.pitch(sums.channels)):
                at = self._strip_start(points, start) + point * _plane(points.channels, width)
                offsets = point * points.pitch // POINTS, point * sums.pitch // POINTS + start, at
                strips.append(Strip(width, Panel(*offsets, 0, points.channels)))
        return strips

    def _new_kernels(self, inputs: Maps, outputs: Maps) -> Buffer:
        widths = [width for _, width in products.columns(self.b, outputs.pitch)]
        return Buffer(POINTS * sum(_plane(inputs.channels, width) for width in widths))

    def _strip_start(self, inputs: Maps, column: int) -> int:
        panel = self.b.unit.panel
        return column // panel * POINTS * _plane(inputs.channels, panel)

    def _runs(self, outputs: Maps) -> list[tuple[int, int, int]]:
        """The first column, width and count of each run of equally wide strips."""
        runs = itertools.groupby(products.columns(self.b, outputs.pitch), lambda strip: strip[1])
        return [(next(run)[0], width, 1 + len(list(run))) for width, run in runs]

    def _on_packed(self, kernel: Kernel, packed: Buffer, kernels: Buffer) -> list[Call]:
        """Calls between the direct method's packed weights and the points."""
        inputs = self.image.channels
        return [
            self._on_kernels(
                kernel,
                {"kernels": packed + 9 * inputs * start, "cell_stride": inputs * width}
                | {"strip_stride": 9 * inputs * width, "row_stride": width},
                kernels + self._strip_start(self.image, start),
                (count, inputs, width),
            )
            for start, width, count in self._runs(self.dense)
        ]

    def _on_kernels(
        self, kernel: Kernel, cells: dict[str, Any], points: Place, sizes: tuple[int, int, int]
    ) -> Call:
        strips, rows, width = sizes
        lanes = self.b.unit.lanes_for(width)
        fields = cells | {"lanes": lanes, "rows": rows, "width": width, "points": points}
        fields |= {"point_stride": _plane(rows, width)}
        fields |= {"copies": Copies(points.buffer), "copy_stride": points.buffer.size}
        return Call(kernel, strips * rows, strips * rows * width / lanes * _KERNEL, fields)


def _tiles(maps: Maps) -> int:
    return -(-maps.height // TILE) * -(-maps.width // TILE)


def _plane(rows: int, width: int) -> int:
    """The room for one point of one strip. The spare line keeps points in different cache sets."""
    return rows * width + LINE
