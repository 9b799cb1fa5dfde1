"""Depthwise convolutions with small kernels, on kernels of their own that need no padded copy."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from convlens.engine.lowering.builder import FeatureMaps
from convlens.engine.lowering.conv.direct import Direct
from convlens.engine.lowering.layouts import Matrices, transposed
from convlens.engine.lowering.products import Epilogue
from convlens.engine.schedule.program import CHUNK_INDEX, Buffer, Call
from convlens.kernels.kernel import Kernel
from convlens.kernels.layers import depthwise

_WIDEST_KERNEL = 11


class Depthwise(Direct):
    has_epilogue: ClassVar[bool] = False

    def applies(self) -> bool:
        is_small = self.columns.kernel <= _WIDEST_KERNEL and self.columns.stride <= 2
        is_plain = self.rows.dilation == self.columns.dilation == 1 and self.padding_mode == "zeros"
        return self._is_depthwise and is_small and is_plain

    def cycles(self) -> float:
        return super().cycles() / 2

    def forward(self, image: FeatureMaps, epilogue: Epilogue) -> FeatureMaps:
        dense = self.b.like(self.dense)
        fields = {"weights": self._by_cell(), "cell_stride": image.pitch, "bias": epilogue.bias}
        self._add(depthwise.slide, image, dense, self._forwards() | fields)
        return dense

    def weight_gradient(self, image: FeatureMaps, dense: FeatureMaps) -> None:
        b, cells = self.b, self._cells.size
        sums = Buffer(cells * image.pitch)
        fields = {"weights": sums.own, "adds": CHUNK_INDEX}
        self._add(depthwise.correlate, image, dense, self._forwards() | fields)
        source = Matrices(sums, np.arange(cells) * image.pitch)
        target = Matrices(b.new_gradient(self.weight), np.arange(image.channels) * cells)
        b.after([[transposed(b, source, target, 1)]])

    def input_gradient(self, dense: FeatureMaps) -> FeatureMaps:
        image, rows, columns = self.b.like(self.image), self.rows, self.columns
        padding = columns.kernel - 1 - columns.before
        left = -(-padding // columns.stride)
        fields = {
            "stride": 1,
            "spread": columns.stride,
            "phase": left * columns.stride - padding,
            "row_stride": 1,
            "row_spread": rows.stride,
            "top": rows.kernel - 1 - rows.before,
            "left": left,
            "weights": self._by_cell() + (self._cells.size - 1) * image.pitch,
            "cell_stride": -image.pitch,
        }
        self._add(depthwise.slide, dense, image, fields)
        return image

    def _by_cell(self) -> Buffer:
        weights, _, packing = self._weights_by_output()
        self.b.pack(self.weight, ("outputs", self.groups), weights, packing)
        return weights

    def _forwards(self) -> dict[str, Any]:
        across = {
            "stride": self.columns.stride,
            "spread": 1,
            "phase": 0,
            "left": self.columns.before,
        }
        return across | {"row_stride": self.rows.stride, "row_spread": 1, "top": self.rows.before}

    def _add(
        self, kernel: Kernel, source: FeatureMaps, target: FeatureMaps, fields: dict[str, Any]
    ) -> None:
        # A tile must start on a real cell, so its length is a multiple of the spread.
        run = 7 if target.width % 7 == 0 and fields["spread"] == 1 else 8
        last = (run - 1) * fields["stride"] + self.columns.kernel - 1 + fields["phase"]
        fields |= {
            "lanes": target.lanes,
            "run": run,
            "span": last // fields["spread"] + 1,
            "kernel_width": self.columns.kernel,
            "kernel_height": self.rows.kernel,
            "image": source.buffer,
            "image_height": source.height,
            "image_width": source.width,
            "dense": target.buffer,
            "height": target.height,
            "width": target.width,
            "pitch": target.pitch,
        }
        cycles = self.dense.buffer.size / target.lanes * (self._cells.size + 2)
        call = Call(kernel, self.b.batch * target.height, cycles, fields)
        self.b.by_image(call, target.height, source.buffer)
