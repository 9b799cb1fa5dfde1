"""Convolutions with too few output channels to fill a vector.

Neighbouring output pixels then share one: in memory, two pixels of 8 channels are one pixel of 16.
Its kernel is a little wider, and holds each real kernel twice, once moved by the stride.
"""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

import numpy as np

from convlens.engine.lowering import products
from convlens.engine.lowering.builder import FeatureMaps
from convlens.engine.lowering.conv.direct import Direct
from convlens.engine.lowering.layouts import Frame, Matrices, cleared, reframed, transposed
from convlens.engine.lowering.products import Epilogue
from convlens.engine.schedule.program import Buffer


class SideBySide(Direct):
    has_epilogue: ClassVar[bool] = False

    def applies(self) -> bool:
        fits = self.padding_mode == "zeros" or self.dense.width % self._together == 0
        return fits and self._together > 1 == self.groups == self.columns.dilation

    def cycles(self) -> float:
        wide = self._wide.dense
        is_cropped = wide.stride != self.dense.stride
        return self._wide.cycles() + (4 if is_cropped else 1) * self.b.batch * wide.pixels

    def forward(self, image: FeatureMaps, epilogue: Epilogue) -> FeatureMaps:
        b, wide, pitch = self.b, self._wide, self.dense.pitch
        packed, dense, bias = wide._new_packed(), b.like(wide.dense), None
        packing = [
            transposed(b, self._kernels(self._plain), self._copy_for(packed, pixel), 1, pitch)
            for pixel in range(self._together)
        ]
        key = ("side by side", self._together, self.columns.stride)
        b.pack(self.weight, key, packed, [[cleared(b, packed)], packing])
        if epilogue.bias:
            bias, count = Buffer(dense.pitch), self._together
            frames = Frame(epilogue.bias, count, pitch, 0), Frame(bias, count, pitch)
            b.before([[], [reframed(b, *frames)]])
        operands = wide._operands(wide._padded(image), dense, packed)
        products.convolve(b, operands, wide._strips, Epilogue(bias))
        return self._refitted(dense, self.dense)

    def weight_gradient(self, image: FeatureMaps, dense: FeatureMaps) -> None:
        b, wide = self.b, self._wide
        parts, total = wide._new_packed(), wide._new_packed()
        operands = wide._operands(wide._padded(image), self._refitted(dense, wide.dense), parts.own)
        products.weight_gradient(b, operands, wide._strips)
        gradient = self._kernels(b.new_gradient(self.weight))
        unpacking = transposed(b, self._copy_for(total, 0), gradient, 1)
        unpacking.fields |= {"copies": self._together, "copy_stride": self._pixel_stride}
        adding = reframed(b, Frame(parts, 1, parts.size), Frame(total, 1, total.size))
        b.after([[adding], [unpacking]])

    @property
    def _together(self) -> int:
        """How many pixels share a vector."""
        return max(1, self.b.unit.lanes // self.dense.pitch)

    @cached_property
    def _wide(self) -> Direct:
        count, (kernel, stride, *_) = self._together, self.columns
        columns = self.columns._replace(kernel=kernel + (count - 1) * stride, stride=count * stride)
        sizes = count * self.dense.pitch, self.dense.height, -(-self.dense.width // count)
        geometry = self.image, self.b.new_maps(*sizes), self.rows, columns
        return Direct(self.b, *geometry, self.weight, 1, self.padding_mode)

    def _refitted(self, source: FeatureMaps, like: FeatureMaps) -> FeatureMaps:
        """The same rows as wide pixels or as real ones. A row that ends inside one takes a copy."""
        if source.stride == like.stride:
            return like._replace(buffer=source.buffer)
        target = self.b.like(like)
        first, second = (Frame(m.buffer, m.height, m.width * m.pitch) for m in (source, target))
        self.b.by_image(reframed(self.b, first, second, self.b.batch), like.height)
        return target

    @property
    def _pixel_stride(self) -> int:
        """From one pixel's copy of the kernels to the next one's, in the wide packed weights."""
        return self.columns.stride * self._inputs * self._wide.dense.pitch + self.dense.pitch

    def _kernels(self, plain: Buffer) -> Matrices:
        return Matrices(plain, np.arange(self.dense.channels) * self._inputs * self._cells.size)

    def _copy_for(self, packed: Buffer, pixel: int) -> Matrices:
        inputs, rows, columns = np.ogrid[: self._inputs, : self.rows.kernel, : self.columns.kernel]
        taps = (rows * self._wide.columns.kernel + columns) * self._inputs + inputs
        return Matrices(packed + pixel * self._pixel_stride, taps.ravel() * self._wide.dense.pitch)
