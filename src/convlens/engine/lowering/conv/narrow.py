"""Convolutions with too few output channels to fill a vector.

Neighbouring output pixels then share one: in memory, two pixels of 8 channels are one pixel of 16.
That wide pixel's filter is a little wider, and holds each real filter twice, once shifted by the
stride.
"""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

import numpy as np

from convlens.engine.lowering import layouts, products
from convlens.engine.lowering.builder import FeatureMaps
from convlens.engine.lowering.conv.direct import Direct
from convlens.engine.lowering.layouts import Matrices, Region, copy_call, rows_of, transpose_call
from convlens.engine.lowering.products import Epilogue
from convlens.engine.schedule.program import Buffer


class Narrow(Direct):
    has_epilogue: ClassVar[bool] = False

    def applies(self) -> bool:
        fits = self.padding_mode == "zeros" or self.output.width % self._per_vector == 0
        return fits and self._per_vector > 1 == self.groups == self.columns.dilation

    def cycles(self) -> float:
        wide = self._wide.output
        is_cropped = wide.image_stride != self.output.image_stride
        return self._wide.cycles() + (4 if is_cropped else 1) * self.b.batch * wide.pixels

    def forward(self, x: FeatureMaps, epilogue: Epilogue) -> FeatureMaps:
        b, wide, width = self.b, self._wide, self.output.channel_stride
        packed, y, bias = wide._new_packed(), b.like(wide.output), None
        filters = self._filters(layouts.array_of(self.weight))
        targets = [self._copy_for(packed, pixel) for pixel in range(self._per_vector)]
        packing = [transpose_call(b, filters, target, 1, width) for target in targets]
        key = ("narrow", self._per_vector, self.columns.stride)
        b.pack(self.weight, key, packed, [[layouts.zero_call(b, packed)], packing])
        if epilogue.bias:
            bias, count = Buffer(y.channel_stride), self._per_vector
            regions = Region(epilogue.bias, count, width, 0), Region(bias, count, width)
            b.add_early([[], [copy_call(b, *regions)]])
        operands = wide._operands(wide._padded(x), y, packed)
        products.convolve(b, operands, wide._strips, Epilogue(bias))
        return self._viewed_as(y, self.output)

    def weight_gradient(self, x: FeatureMaps, y: FeatureMaps) -> None:
        b, wide = self.b, self._wide
        partial, total = wide._new_packed(), wide._new_packed()
        operands = wide._operands(wide._padded(x), self._viewed_as(y, wide.output), partial.private)
        products.weight_gradient(b, operands, wide._strips)
        gradient = self._filters(b.new_gradient(self.weight))
        unpacking = transpose_call(b, self._copy_for(total, 0), gradient, 1)
        count, stride = self._per_vector, self._pixel_stride
        unpacking.arguments = unpacking.arguments._replace(copies=count, copy_stride=stride)
        adding = copy_call(b, Region(partial, 1, partial.size), Region(total, 1, total.size))
        b.add_late([[adding], [unpacking]])

    @property
    def _per_vector(self) -> int:
        """How many pixels share a vector."""
        return max(1, self.b.unit.lanes // self.output.channel_stride)

    @cached_property
    def _wide(self) -> Direct:
        count, (kernel, stride, *_) = self._per_vector, self.columns
        columns = self.columns._replace(kernel=kernel + (count - 1) * stride, stride=count * stride)
        y = self.output
        sizes = count * y.channel_stride, y.height, -(-y.width // count)
        geometry = self.input, self.b.new_maps(*sizes), self.rows, columns
        return Direct(self.b, *geometry, self.weight, 1, self.padding_mode)

    def _viewed_as(self, source: FeatureMaps, like: FeatureMaps) -> FeatureMaps:
        """Views wide pixels as real ones, or the reverse. It copies if the rows differ in size."""
        if source.image_stride == like.image_stride:
            return like._replace(buffer=source.buffer)
        target = self.b.like(like)
        call = copy_call(self.b, rows_of(source), rows_of(target), self.b.batch)
        self.b.add_by_image(call, like.height)
        return target

    @property
    def _pixel_stride(self) -> int:
        """From one pixel's copy of the filters to the next one's, in the wide packed weights."""
        shift = self.columns.stride * self._inputs * self._wide.output.channel_stride
        return shift + self.output.channel_stride

    def _filters(self, array: Buffer) -> Matrices:
        return Matrices(array, np.arange(self.output.channels) * self._inputs * self._taps.size)

    def _copy_for(self, packed: Buffer, pixel: int) -> Matrices:
        inputs, rows, columns = np.ogrid[: self._inputs, : self.rows.kernel, : self.columns.kernel]
        taps = (rows * self._wide.columns.kernel + columns) * self._inputs + inputs
        offsets = taps.ravel() * self._wide.output.channel_stride
        return Matrices(packed + pixel * self._pixel_stride, offsets)
