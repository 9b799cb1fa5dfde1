"""Convolution as a matrix product, for any kernel size, stride, padding, dilation and groups."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from convlens.engine.lowering import products
from convlens.engine.lowering.builder import Builder, FeatureMaps, Levels, Value
from convlens.engine.lowering.layouts import Frame, Matrices, clear, cleared, reframed, transposed
from convlens.engine.lowering.pools import blend
from convlens.engine.lowering.products import Epilogue, Operands, Strip
from convlens.engine.lowering.resampling import Taps, padding_taps
from convlens.engine.schedule.program import Buffer, Call
from convlens.graph.operation import Array
from convlens.graph.windows import Window
from convlens.kernels.layers.products import Panel


@dataclass
class Direct:
    """The three passes of one convolution from `image` to `dense`, which give only shapes."""

    has_epilogue: ClassVar[bool] = True  # else `forward` takes only a bias

    b: Builder
    image: FeatureMaps
    dense: FeatureMaps
    rows: Window
    columns: Window
    weight: Value  # (dense channels, image channels / groups, rows, columns)
    groups: int = 1
    padding_mode: str = "zeros"

    def applies(self) -> bool:
        return True

    def cycles(self) -> float:
        """A rough cost of one pass, to compare with the other ways."""
        depth = self._inputs * self._cells.size
        return self._vectors * (self.b.batch * self.dense.pixels * (depth + 4) / 2 + 4 * depth)

    def forward(self, image: FeatureMaps, epilogue: Epilogue) -> FeatureMaps:
        b, dense, packed = self.b, self.b.like(self.dense), self._new_packed()
        b.pack(self.weight, ("strips", self.groups), packed, self._packing(packed))
        operands = self._operands(self._padded(image), dense, packed)
        if sum(strip.width for strip in self._strips) < dense.pitch:
            clear(b, dense)
        products.convolve(b, operands, self._strips, epilogue)
        return dense

    def weight_gradient(self, image: FeatureMaps, dense: FeatureMaps) -> None:
        b, packed = self.b, self._new_packed()
        by_part = products.sums_by_part(b, packed.size, b.batch * dense.pixels)
        operands = self._operands(self._padded(image), dense, packed.own if by_part else packed)
        products.weight_gradient(b, operands, self._strips)
        b.after([self._unpacking(packed)], packed.size)

    def input_gradient(self, dense: FeatureMaps) -> FeatureMaps:
        b, frame = self.b, self.b.like(self._frame)
        weights, stride, packing = self._weights_by_output()
        b.pack(self.weight, ("outputs", self.groups), weights, packing)
        if self._cells.size == self.groups == 1 and frame.pixels == dense.pixels:
            # Every input pixel is in just one window, so this is a 1 × 1 convolution too.
            corners, taps = np.arange(dense.pixels) * dense.pitch, np.arange(dense.channels)
            strips = products.plain_strips(b, frame.pitch, dense.channels)
            operands = Operands(dense, corners, taps, frame, weights, stride)
            products.convolve(b, operands, strips, Epilogue())
        else:
            clear(b, frame)
            operands = self._operands(frame, dense, weights, stride)
            products.scatter(b, operands, self._scattering_strips(stride))
        return self._unpadded(frame)

    def _packing(self, packed: Buffer) -> Levels:
        layouts = self._weight_layouts(self._plain, packed)
        return self._filling(packed, [transposed(self.b, *layout) for layout in layouts])

    def _filling(self, packed: Buffer, calls: list[Call]) -> Levels:
        if self._slots == self._cells.size:
            return [calls]
        return [[cleared(self.b, packed, math.gcd(packed.size, self.dense.pitch))], calls]

    @property
    def _slots(self) -> int:
        """How many cells a packed kernel has room for."""
        return self._cells.size

    @property
    def _places(self) -> Array:
        """Which of those each real cell takes. The others are zero."""
        return np.arange(self._cells.size)

    def _unpacking(self, packed: Buffer) -> list[Call]:
        layouts = self._weight_layouts(self.b.new_gradient(self.weight), packed)
        return [transposed(self.b, strips, plain, count) for plain, strips, count, _ in layouts]

    @property
    def _plain(self) -> Buffer:
        assert self.weight.plain is not None
        return self.weight.plain

    @cached_property
    def _is_depthwise(self) -> bool:
        return 1 < self.groups == self.image.channels == self.dense.channels

    @cached_property
    def _frame(self) -> FeatureMaps:
        """The image with as much padding as any window reaches."""
        sizes = []
        for window, size, count in (
            (self.rows, self.image.height, self.dense.height),
            (self.columns, self.image.width, self.dense.width),
        ):
            reached = (count - 1) * window.stride + window.reach
            after = window.after * (self.padding_mode != "zeros")
            sizes.append(max(reached, window.before + size + after))
        return self.b.new_maps(self.image.channels, *sizes)

    @cached_property
    def _cells(self) -> Array:
        """Where each cell of a window lies in the frame."""
        down = np.arange(self.rows.kernel) * self.rows.dilation * self._frame.width
        across = np.arange(self.columns.kernel) * self.columns.dilation
        return (down[:, None] + across).ravel() * self.image.pitch

    @cached_property
    def _strips(self) -> list[Strip]:
        """The output channels, cut so that no strip crosses from one group into the next."""
        inputs, depth = self._inputs, self._inputs * self._slots
        is_whole = self.groups == 1 or self._is_depthwise
        outputs = self.dense.pitch if is_whole else self.dense.channels // self.groups
        strips = []
        for group in range(1 if is_whole else self.groups):
            for start, width in products.columns(self.b, outputs):
                first, channel = group * outputs + start, group * inputs
                channel = first if self._is_depthwise else channel
                strips.append(Strip(width, Panel(channel, first, first * depth, 0, depth)))
        return strips

    @property
    def _vectors(self) -> int:
        """How many it takes to hold one pixel's outputs."""
        return sum(-(-strip.width // self.b.unit.lanes) for strip in self._strips)

    @property
    def _inputs(self) -> int:
        return self.image.channels // self.groups

    def _new_packed(self) -> Buffer:
        return Buffer(self.dense.pitch * self._inputs * self._slots)

    def _operands(
        self, frame: FeatureMaps, dense: FeatureMaps, weights: Any, stride: int = 0
    ) -> Operands:
        down = np.arange(dense.height) * self.rows.stride * frame.width
        across = np.arange(dense.width) * self.columns.stride
        corners = (down[:, None] + across).ravel() * frame.pitch
        taps = (self._cells[:, None] + np.arange(self._inputs)).ravel()
        return Operands(frame, corners, taps, dense, weights, stride, self._is_depthwise)

    def _weight_layouts(
        self, plain: Buffer, packed: Buffer
    ) -> Iterator[tuple[Matrices, Matrices, int, int]]:
        """For each run of like strips: PyTorch's layout, (cell, input, output), count and width."""
        inputs = self._inputs
        depth, order = self._cells.size * inputs, np.arange(inputs)[:, None] + self._places * inputs

        def likeness(strip: Strip) -> tuple[int, int]:
            return strip.width, min(strip.width, self.dense.channels - strip.panel.dense)

        for (width, real), run in itertools.groupby(self._strips, likeness):
            first, *others = run
            panel = first.panel
            yield (
                Matrices(plain + panel.dense * depth, np.arange(real) * depth, width * depth),
                Matrices(packed + panel.weights, order.ravel() * width, width * panel.taps),
                1 + len(others),
                width,
            )

    @property
    def _cell_pitch(self) -> int:
        """The room for one cell's inputs in `_weights_by_output`."""
        return self.image.pitch if self.groups == 1 or self._is_depthwise else self._inputs

    def _weights_by_output(self) -> tuple[Buffer, int, Levels]:
        """The weights as (output, cell, input), their row stride, and the calls that fill them."""
        b, cells, pitch = self.b, self._cells.size, self._cell_pitch
        rows, inputs = self.dense.channels, self._inputs
        if self._is_depthwise:
            rows, inputs = 1, self.image.channels
        # Rows a multiple of 1 KB apart would all fall in the same few sets of the cache.
        stride = self._slots * pitch + 16 * (self._slots * pitch % 256 == 0)
        weights = Buffer(rows * stride)
        if cells == 1:
            frames = Frame(self._plain, rows, inputs), Frame(weights, rows, stride)
            return weights, stride, [[reframed(b, *frames)]]
        plain = Matrices(self._plain, np.arange(inputs) * cells, inputs * cells)
        ordered = Matrices(weights, self._places * pitch, stride)
        return weights, stride, self._filling(weights, [transposed(b, plain, ordered, rows, pitch)])

    def _scattering_strips(self, stride: int) -> list[Strip]:
        cells, inputs, pitch = self._cells.size, self._inputs, self._cell_pitch
        outputs = self.dense.channels // self.groups
        # Where a window's row is one run of memory, a strip may cover several narrow pixels.
        together = self.columns.kernel if self.groups == 1 == self.columns.dilation else 1
        strips = []
        for group in range(1 if self._is_depthwise else self.groups):
            for cell in range(0, cells, together):
                for start, width in self._even_columns(together * pitch):
                    image = self._cells[cell] + group * inputs + start
                    dense = start if self._is_depthwise else group * outputs
                    at = group * outputs * stride + cell * pitch + start
                    strips.append(Strip(width, Panel(image, dense, at, 0, outputs)))
        return strips

    def _even_columns(self, count: int) -> Iterator[tuple[int, int]]:
        """Like `products.columns`, with strips as near to one width as whole vectors allow."""
        lanes = self.b.unit.lanes
        width = math.ceil(count / math.ceil(count / self.b.unit.panel) / lanes) * lanes
        for start in range(0, count, width):
            yield start, min(width, count - start)

    def _padded(self, image: FeatureMaps) -> FeatureMaps:
        return self._moved(image, self._frame, 1)

    def _unpadded(self, frame: FeatureMaps) -> FeatureMaps:
        return self._moved(frame, self.image, -1)

    def _moved(self, source: FeatureMaps, like: FeatureMaps, direction: int) -> FeatureMaps:
        if source.pixels == like.pixels:
            return source
        b, target = self.b, self.b.like(like)
        if self.padding_mode != "zeros":
            return blend(b, self._padding_taps(), source, target, backwards=direction < 0)
        frames = [Frame(m.buffer, m.height, m.width * m.pitch) for m in (source, target)]
        corner = (direction * self.rows.before, direction * self.columns.before * like.pitch)
        b.by_image(reframed(b, frames[0], frames[1], b.batch, corner), like.height, source.buffer)
        return target

    def _padding_taps(self) -> Taps:
        rows = padding_taps(self.padding_mode, self.rows, self.image.height)
        columns = padding_taps(self.padding_mode, self.columns, self.image.width)
        return rows.across(columns, self.image.width)
