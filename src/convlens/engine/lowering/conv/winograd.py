"""Convolutions by Winograd's method, on the small kernels that `stacking` cuts them into.

At the points, each of the three passes is 36 separate matrix products over the tiles, or 6 where
only one axis is transformed.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlens.engine.lowering import products
from convlens.engine.lowering.builder import FeatureMaps
from convlens.engine.lowering.conv.direct import Direct
from convlens.engine.lowering.conv.stacking import Axis, stacking_taps
from convlens.engine.lowering.pools import blend
from convlens.engine.lowering.products import Epilogue, Operands, Strip
from convlens.engine.schedule.program import Buffer, Call, Copies, Place, Spacing
from convlens.graph.operation import Array
from convlens.kernels.kernel import Kernel
from convlens.kernels.layers import winograd
from convlens.kernels.layers.products import Panel
from convlens.kernels.runtime.cpu import LINE

# Cycles for one vector of channels: at each point, and for each cell of a stacked copy.
_SPREAD, _COLLECT, _KERNEL, _STACK = 6.5, 7, 4.5, 8
_DOUBT = 1.15  # it is less exact and needs more kernels, so it has to win clearly
_SCRATCH_FLOATS = 64 * 1024  # of a chunk's points
_LARGEST_PARTIAL_SUM = 1024 * 1024


class _Run(NamedTuple):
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


@dataclass
class Winograd(Direct):
    axes: tuple[Axis, Axis] = field(kw_only=True)

    def applies(self) -> bool:
        if self.b.is_exact:
            return False
        if self.groups == 1:
            return self._points > 1
        sides = self.image.channels, self.dense.channels
        counts = [count // share for count in sides for share in (1, self.groups)]
        fills_vectors = all(self.b.unit.pitch(count) == count > 1 for count in counts)
        return fills_vectors and self._points > 1 == self._copies

    def cycles(self) -> float:
        b, source, dense = self.b, self._source, self.dense
        inputs, outputs = source.pitch / source.lanes, self._vectors
        vectors = self._copies * self._inputs * outputs
        per_tile = vectors / 2 + _SPREAD * inputs + _COLLECT * outputs
        points = self._points * (
            b.batch * math.prod(self._tiles(dense)) * per_tile + _KERNEL * vectors
        )
        cells = 0 if source is self.image else source.buffer.size / self.image.lanes
        return _DOUBT * (points + _STACK * cells)

    def forward(self, image: FeatureMaps, epilogue: Epilogue) -> FeatureMaps:
        packed, kernels = self._new_packed(), self._new_kernels(self._source, self.dense)
        spreading = self._on_packed(winograd.spread_kernels, packed, kernels)
        self.b.pack(self.weight, self._key("points"), kernels, [*self._packing(packed), spreading])
        return self._convolve(self._stacked(image), kernels, epilogue)

    def input_gradient(self, dense: FeatureMaps) -> FeatureMaps:
        """The forward pass with the kernels flipped, and inputs and outputs exchanged."""
        b, source, (weights, stride, packing) = self.b, self._source, self._weights_by_output()
        kernels, pitch = self._new_kernels(dense, source), self._room * self._cell_pitch
        last_cell = weights + (self._slots * self._cell_pitch - pitch)
        spreading = [
            self._on_kernels(
                winograd.spread_kernels,
                last_cell + run.group * run.rows * stride + run.start,
                {"cell_stride": -pitch, "strip_stride": run.width, "row_stride": stride},
                kernels,
                run,
            )
            for run in self._runs(dense, source)
        ]
        b.pack(self.weight, self._key("flipped points"), kernels, [*packing, spreading])
        grad = self._convolve(dense, kernels, Epilogue(), is_flipped=True)
        return grad if source is self.image else self._restacked(grad, b.like(self.image), True)

    def weight_gradient(self, image: FeatureMaps, dense: FeatureMaps) -> None:
        b, image, packed = self.b, self._stacked(image), self._new_packed()
        points, grads = self._new_points(image, dense), self._new_points(dense, dense)
        self._transform(winograd.spread_images, image, points, self._corner())
        self._transform(winograd.spread_gradients, dense, grads, (0, 0))
        sums = self._new_kernels(image, dense)
        by_part = sums.size <= _LARGEST_PARTIAL_SUM
        by_part &= not products.splits_weights(b, sums.size, b.batch * points.pixels)
        operands = self._at_points(points, grads, sums.own if by_part else sums, self.image)
        products.weight_gradient(b, operands, self._point_strips(image, dense, points, grads))
        collecting = self._on_packed(winograd.collect_kernels, packed, sums)
        b.after([collecting, self._unpacking(packed)], sums.size)

    @property
    def _points(self) -> int:
        return math.prod(axis.points for axis in self.axes)

    @property
    def _copies(self) -> int:
        return math.prod(len(axis.pieces) for axis in self.axes)

    @property
    def _room(self) -> int:
        """The copies, and as many empty ones as fill the last vector."""
        return self._source.pitch // self.image.pitch

    @property
    def _slots(self) -> int:
        return self._room * math.prod(axis.kernel for axis in self.axes)

    @property
    def _places(self) -> Array:
        rows, columns = self.axes
        (i, down), (j, across) = rows.places()[..., None], columns.places()
        return ((i * columns.kernel + j) * self._room + down * len(columns.pieces) + across).ravel()

    def _key(self, layout: str) -> Hashable:
        return layout, self.groups, *[(axis.kernel, *axis.pieces) for axis in self.axes]

    @cached_property
    def _source(self) -> FeatureMaps:
        """What the small kernels slide over: the image itself, or its stacked copies."""
        image, dense, (rows, columns) = self.image, self.dense, self.axes
        if rows.is_whole and columns.is_whole and self.padding_mode == "zeros":
            return image
        sizes = dense.height + rows.reach - 1, dense.width + columns.reach - 1
        stack = self.b.new_maps(self._copies * image.pitch, *sizes)
        return stack._replace(channels=self._copies * image.channels)

    def _corner(self, is_flipped: bool = False) -> tuple[int, int]:
        """The padding that the transform has to supply."""
        top, left = (
            (self.rows.before, self.columns.before) if self._source is self.image else (0, 0)
        )
        rows, columns = self.axes
        return (rows.reach - 1 - top, columns.reach - 1 - left) if is_flipped else (top, left)

    def _stacked(self, image: FeatureMaps) -> FeatureMaps:
        if self._source is self.image:
            return image
        return self._restacked(self.b.like(self._source), image, False)

    def _restacked(self, stack: FeatureMaps, image: FeatureMaps, backwards: bool) -> FeatureMaps:
        """Fills the stack from the image, or, backwards, adds it up into the image."""
        rows = self.axes[0].sources(self.padding_mode, image.height, self.dense.height)
        columns = self.axes[1].sources(self.padding_mode, image.width, self.dense.width)
        taps = stacking_taps(rows, columns, image.width, self._room)
        cells = image._replace(buffer=stack.buffer, height=stack.height)
        cells = cells._replace(width=stack.width * self._room)
        if backwards:
            return blend(self.b, taps, cells, image, backwards=True)
        blend(self.b, taps, image, cells)
        return stack

    def _tiles(self, maps: FeatureMaps) -> tuple[int, int]:
        return self.axes[0].tiles(maps.height), self.axes[1].tiles(maps.width)

    def _bands(self, maps: FeatureMaps) -> int:
        """Into how many equal bands the tiles cut an image."""
        axis, size = (self.axes[0], maps.height) if maps.height > 1 else (self.axes[1], maps.width)
        bands, rest = divmod(size, axis.tile * axis.dilation)
        return 1 if rest or (maps.height == 1 < self._tiles(maps)[0]) else bands

    def _convolve(
        self, image: FeatureMaps, kernels: Buffer, epilogue: Epilogue, is_flipped: bool = False
    ) -> FeatureMaps:
        copy, like = (self.dense, self._source) if is_flipped else (self.image, self.dense)
        result, corner = self.b.like(like), self._corner(is_flipped)
        points, sums = self._new_points(image, result), self._new_points(result, result)
        self._transform(winograd.spread_images, image, points, corner)
        strips = self._point_strips(image, result, points, sums)
        products.convolve(self.b, self._at_points(points, sums, kernels, copy), strips, Epilogue())
        checks = {"not_finite": self.b.not_finite}
        self._transform(
            winograd.collect_images, result, sums, (0, 0), **epilogue._asdict(), **checks
        )
        self.b.winograd_weights.add(self.weight)
        return result

    def _new_points(self, maps: FeatureMaps, tiled: FeatureMaps) -> FeatureMaps:
        """Room for the points of these channels, in as many tiles as cover `tiled`."""
        down, across = self._tiles(tiled)
        # An odd number of cache lines keeps a tile's points out of each other's cache sets.
        pitch = self._points * (maps.pitch + LINE * (maps.pitch % (4 * LINE) == 0))
        buffer = Buffer(self.b.batch * down * across * pitch, by_image=True)
        return FeatureMaps(buffer, maps.channels, down, across, pitch, maps.lanes)

    def _grain(self, points: FeatureMaps) -> float:
        """Images to a chunk: few if the kernels stay in cache, else enough to be worth a pass."""
        floats = self._points * (self._source.pitch + self.dense.pitch)
        weights = self._points * self._source.channels // self.groups * self.dense.pitch
        stay = weights <= 2.5 * _SCRATCH_FLOATS
        tiles = min(max(_SCRATCH_FLOATS // floats, 12), 32) if stay else 48
        # Chunks are whole bands of tiles, or whole images where the last band is cut short.
        bands = self._bands(self.dense)
        unit = points.pixels if tiles > points.pixels / 2 else points.pixels / bands
        return max(1, round(tiles / unit)) * unit / points.pixels

    def _transform(
        self,
        kernel: Kernel,
        maps: FeatureMaps,
        points: FeatureMaps,
        corner: tuple[int, int],
        **epilogue: Any,
    ) -> None:
        rows, columns = self.axes
        fields = {
            "lanes": maps.lanes,
            "tile_height": rows.tile,
            "tile_width": columns.tile,
            "row_gap": rows.dilation,
            "column_gap": columns.dilation,
            "image": maps.buffer,
            "height": maps.height,
            "width": maps.width,
            "pitch": maps.pitch,
            "top": corner[0],
            "left": corner[1],
            "down": points.height,
            "across": points.width,
            "points": points.buffer,
            "point_stride": points.pitch // self._points,
        } | epilogue
        tiles, is_first = self.b.batch * points.pixels, kernel is winograd.spread_images
        cycles = tiles * self._points * maps.pitch / maps.lanes * _SPREAD
        call = Call(kernel, tiles, cycles, fields, grain=self._grain(points), follows=not is_first)
        if is_first:
            self.b.by_image(call, points.pixels, maps.buffer)
        else:
            self.b.by_image(call, self._bands(maps))

    def _at_points(
        self, points: FeatureMaps, sums: FeatureMaps, kernels: Buffer | Place, copy: FeatureMaps
    ) -> Operands:
        """The product sums over the real channels of each `copy` that the points hold."""
        corners = np.arange(points.pixels) * points.pitch
        copies, channels = np.divmod(np.arange(points.channels), copy.channels)
        taps = copies * copy.pitch + channels
        return Operands(points, corners, taps, sums, kernels, grain=self._grain(points))

    def _point_strips(
        self, inputs: FeatureMaps, outputs: FeatureMaps, points: FeatureMaps, sums: FeatureMaps
    ) -> list[Strip]:
        strips = []
        for point, run in itertools.product(range(self._points), self._runs(inputs, outputs)):
            source = point * points.pitch // self._points + run.group * run.rows
            target = point * sums.pitch // self._points + self._first_channel(outputs, run)
            for index in range(run.strips):
                at = run.at + (index * self._points + point) * run.plane
                panel = Panel(source, target + index * run.width, at, 0, run.rows)
                strips.append(Strip(run.width, panel))
        return strips

    def _runs(self, inputs: FeatureMaps, outputs: FeatureMaps) -> Iterator[_Run]:
        columns, at = list(products.columns(self.b, outputs.pitch // self.groups)), 0
        for group in range(self.groups):
            for width, same in itertools.groupby(columns, lambda strip: strip[1]):
                starts = [start for start, _ in same]
                run = _Run(group, starts[0], len(starts), width, inputs.channels // self.groups, at)
                at += run.strips * self._points * run.plane
                yield run

    def _first_channel(self, outputs: FeatureMaps, run: _Run) -> int:
        return run.group * outputs.channels // self.groups + run.start

    def _new_kernels(self, inputs: FeatureMaps, outputs: FeatureMaps) -> Buffer:
        return Buffer(self._points * sum(r.strips * r.plane for r in self._runs(inputs, outputs)))

    def _on_packed(self, kernel: Kernel, packed: Buffer, kernels: Buffer) -> list[Call]:
        """Calls between the direct method's packed weights and the points."""
        depth = self._slots * self._inputs
        return [
            self._on_kernels(
                kernel,
                packed + depth * self._first_channel(self.dense, run),
                {"cell_stride": self._room * self._inputs * run.width, "row_stride": run.width}
                | {"strip_stride": depth * run.width},
                kernels,
                run,
            )
            for run in self._runs(self._source, self.dense)
        ]

    def _on_kernels(
        self, kernel: Kernel, cells: Place, strides: dict[str, int], points: Buffer, run: _Run
    ) -> Call:
        lanes, items = self.b.unit.lanes_for(run.width), run.strips * run.rows
        fields = {
            "lanes": lanes,
            "kernel_height": self.axes[0].kernel,
            "kernel_width": self.axes[1].kernel,
            "kernels": cells,
            "rows": run.rows,
            "width": run.width,
            "points": points + run.at,
            "point_stride": run.plane,
            "copies": Copies(points),
            "copy_stride": Spacing(points),
        }
        cycles = items * self._points * run.width / lanes * _KERNEL
        return Call(kernel, items, cycles, fields | strides)
