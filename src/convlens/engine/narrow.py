"""Convolutions with too few output channels to fill a vector.

Neighbouring output pixels then share one: in memory, two pixels of 8 channels are one pixel of 16.
Its kernel is a little wider, and holds each real kernel twice, once moved by the stride.
"""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

import numpy as np

from convlens.engine import products
from convlens.engine.builder import Maps
from convlens.engine.direct import Direct
from convlens.engine.layouts import Frame, Matrices, cleared, reframed, transposed
from convlens.engine.products import Ending
from convlens.engine.program import Buffer


class SideBySide(Direct):
    has_ending: ClassVar[bool] = False

    def applies(self) -> bool:
        saves = self._wide.columns.kernel <= 0.75 * self._together * self.columns.kernel
        return saves and self.groups == self.columns.dilation == 1

    def cycles(self) -> float:
        return self._wide.cycles()

    def forward(self, image: Maps, ending: Ending) -> Maps:
        b, wide, dense = self.b, self._wide, self.b.like(self.dense)
        packed, pitch, bias = wide._new_packed(), dense.pitch, None
        packing = [
            transposed(b, self._kernels(self._plain), self._copy_for(packed, pixel), 1, pitch)
            for pixel in range(self._together)
        ]
        key = ("side by side", self._together, self.columns.stride)
        b.pack(self.weight, key, packed, [[cleared(b, packed)], packing])
        if ending.bias:
            bias = Buffer(wide.dense.pitch)
            frames = (
                Frame(ending.bias, self._together, pitch, 0),
                Frame(bias, self._together, pitch),
            )
            b.before([[], [reframed(b, *frames)]])
        operands = wide._operands(self._padded(image), self._widened(dense), packed)
        products.convolve(b, operands, wide._strips, Ending(bias))
        return dense

    def weight_gradient(self, image: Maps, dense: Maps) -> None:
        b, wide = self.b, self._wide
        parts, total = wide._new_packed(), wide._new_packed()
        operands = wide._operands(self._padded(image), self._widened(dense), parts.own)
        products.weight_gradient(b, operands, wide._strips)
        gradient = self._kernels(b.new_gradient(self.weight))
        unpacking = transposed(b, self._copy_for(total, 0), gradient, 1)
        unpacking.fields |= {"copies": self._together, "copy_stride": self._pixel_stride}
        adding = reframed(b, Frame(parts, 1, parts.size), Frame(total, 1, total.size))
        b.after([[adding], [unpacking]])

    @cached_property
    def _together(self) -> int:
        """How many pixels share a vector. It divides the width, so no row ends inside one."""
        return max(
            1, min(self.b.unit.lanes // self.dense.pitch, self.dense.width & -self.dense.width)
        )

    @cached_property
    def _wide(self) -> Direct:
        count, (kernel, stride, *_) = self._together, self.columns
        columns = self.columns._replace(kernel=kernel + (count - 1) * stride, stride=count * stride)
        dense = self._widened(self.dense)
        return Direct(
            self.b, self.image, dense, self.rows, columns, self.weight, 1, self.padding_mode
        )

    def _widened(self, dense: Maps) -> Maps:
        pitch, width = dense.pitch * self._together, dense.width // self._together
        return dense._replace(channels=pitch, pitch=pitch, lanes=pitch, width=width)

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
