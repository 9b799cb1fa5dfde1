"""Convolution as a matrix product, for any kernel size, stride, padding, dilation and groups."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convlens.engine import products
from convlens.engine.builder import Builder, Maps
from convlens.engine.layouts import Matrices, clear, reframed, transposed
from convlens.engine.pools import blend
from convlens.engine.products import Operands, Strip
from convlens.engine.program import Buffer
from convlens.engine.resampling import Taps, padding_taps
from convlens.graph.operation import Array
from convlens.graph.windows import Window
from convlens.kernels.products import Panel


@dataclass
class Direct:
    """The three passes of one convolution from `image` to `dense`, which give only shapes."""

    b: Builder
    image: Maps
    dense: Maps
    rows: Window
    columns: Window
    weight: Buffer  # (dense channels, image channels / groups, rows, columns)
    groups: int = 1
    padding_mode: str = "zeros"

    def forward(self, image: Maps, bias: Buffer | None, floor: float) -> Maps:
        b, dense, packed = self.b, self.b.like(self.dense), self._new_packed()
        for plain, strips, count, width in self._weight_layouts(self.weight, packed):
            b.current.early.append(transposed(b, plain, strips, count, width))
        operands = self._operands(self._padded(image), dense, packed)
        if sum(strip.width for strip in self._strips) < dense.pitch:
            clear(b, dense)
        products.convolve(b, operands, self._strips, bias=bias, floor=floor)
        return dense

    def weight_gradient(self, image: Maps, dense: Maps, gradient: Buffer) -> None:
        b, packed = self.b, self._new_packed()
        by_part = products.sums_by_part(b, packed.size, b.batch * dense.pixels)
        operands = self._operands(self._padded(image), dense, packed.own if by_part else packed)
        products.weight_gradient(b, operands, self._strips)
        for plain, strips, count, _ in self._weight_layouts(gradient, packed):
            (b.current.late if by_part else b.current.calls).append(
                transposed(b, strips, plain, count)
            )

    def input_gradient(self, dense: Maps) -> Maps:
        b, frame = self.b, self.b.like(self._frame)
        weights, stride, strips = self._weights_by_output()
        clear(b, frame)
        products.scatter(b, self._operands(frame, dense, weights, stride), strips)
        return self._unpadded(frame)

    @cached_property
    def _is_depthwise(self) -> bool:
        return 1 < self.groups == self.image.channels == self.dense.channels

    @cached_property
    def _frame(self) -> Maps:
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
        inputs, depth = self._inputs, self._inputs * self._cells.size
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
    def _inputs(self) -> int:
        return self.image.channels // self.groups

    def _new_packed(self) -> Buffer:
        return Buffer(self.dense.pitch * self._inputs * self._cells.size)

    def _operands(self, frame: Maps, dense: Maps, weights: Any, stride: int = 0) -> Operands:
        down = np.arange(dense.height) * self.rows.stride * frame.width
        across = np.arange(dense.width) * self.columns.stride
        corners = (down[:, None] + across).ravel() * frame.pitch
        taps = (self._cells[:, None] + np.arange(self._inputs)).ravel()
        return Operands(frame, corners, taps, dense, weights, stride, self._is_depthwise)

    def _weight_layouts(
        self, plain: Buffer, packed: Buffer
    ) -> Iterator[tuple[Matrices, Matrices, int, int]]:
        """For each run of like strips: PyTorch's layout, (cell, input, output), count and width."""
        cells, inputs = self._cells.size, self._inputs
        depth = cells * inputs
        order = (np.arange(inputs)[:, None] + np.arange(cells) * inputs).ravel()

        def likeness(strip: Strip) -> tuple[int, int]:
            return strip.width, min(strip.width, self.dense.channels - strip.panel.dense)

        for (width, real), run in itertools.groupby(self._strips, likeness):
            first, *others = run
            at = first.panel.weights
            yield (
                Matrices(plain + at, np.arange(real) * depth, width * depth),
                Matrices(packed + at, order * width, width * depth),
                1 + len(others),
                width,
            )

    def _weights_by_output(self) -> tuple[Buffer, int, list[Strip]]:
        """The weights as (output, cell, input), their row stride, and the strips that scatter."""
        b, cells, outputs = self.b, self._cells.size, self.dense.channels // self.groups
        matrices, inputs, pitch = self.dense.channels, self._inputs, self._inputs
        if self._is_depthwise:
            matrices, inputs = 1, self.image.channels
        if self.groups == 1 or self._is_depthwise:
            pitch = self.image.pitch
        # Rows a multiple of 1 KB apart would all fall in the same few sets of the cache.
        stride = cells * pitch + 16 * (cells * pitch % 256 == 0)
        weights = Buffer(matrices * stride)
        if cells == 1:
            call = reframed(b, (self.weight, matrices, inputs), (weights, matrices, stride))
        else:
            plain = Matrices(self.weight, np.arange(inputs) * cells, inputs * cells)
            call = transposed(
                b, plain, Matrices(weights, np.arange(cells) * pitch, stride), matrices, pitch
            )
        b.current.early.append(call)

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
        return weights, stride, strips

    def _even_columns(self, count: int) -> Iterator[tuple[int, int]]:
        """Like `products.columns`, with strips as near to one width as whole vectors allow."""
        lanes = self.b.unit.lanes
        width = math.ceil(count / math.ceil(count / self.b.unit.panel) / lanes) * lanes
        for start in range(0, count, width):
            yield start, min(width, count - start)

    def _padded(self, image: Maps) -> Maps:
        return self._moved(image, self._frame, 1)

    def _unpadded(self, frame: Maps) -> Maps:
        return self._moved(frame, self.image, -1)

    def _moved(self, source: Maps, like: Maps, direction: int) -> Maps:
        if source.pixels == like.pixels:
            return source
        b, target = self.b, self.b.like(like)
        if self.padding_mode != "zeros":
            return blend(b, self._padding_taps(), source, target, backwards=direction < 0)
        matrices = [(m.buffer, m.height, m.width * m.pitch) for m in (source, target)]
        corner = (direction * self.rows.before, direction * self.columns.before * like.pitch)
        b.by_image(reframed(b, matrices[0], matrices[1], b.batch, corner))
        return target

    def _padding_taps(self) -> Taps:
        rows = padding_taps(self.padding_mode, self.rows, self.image.height)
        columns = padding_taps(self.padding_mode, self.columns, self.image.width)
        return rows.across(columns, self.image.width)
