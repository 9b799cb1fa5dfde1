"""Stride, padding and dilation, checked and turned into windows."""

from collections.abc import Sequence
from typing import NamedTuple

from convlens.errors import ArgumentError, ShapeError
from convlens.explain.stepping.windows import Axis, Windows
from convlens.nn.arguments import choice, sizes

Shape = tuple[int, ...]
Sizes = int | Sequence[int]


class Settings(NamedTuple):
    """A layer's settings as the user gave them. Shapes end with a height and a width."""

    stride: Sizes | None
    padding: Sizes | str
    dilation: Sizes
    output_padding: Sizes
    ceil_mode: bool

    def for_convolution(self, source: Shape, kernels: Shape) -> Windows:
        is_1d = source[-2] == kernels[-2] == 1
        return Windows(*self._axes(source, kernels, is_1d, 1), is_1d).checked(kernels[0])

    def for_pooling(self, source: Shape, window: Sizes) -> Windows:
        is_1d = source[-2] == 1
        axes = self._axes(source, _pair("window", window, is_1d), is_1d, window)
        if isinstance(self.padding, str) or any(axis.before > axis.kernel // 2 for axis in axes):
            raise ArgumentError(
                f"A pool cannot have the padding {self.padding!r}.\n"
                "  Give a number that is half the window at most."
            )
        rows, columns = (axis.rounded_up() if self.ceil_mode else axis for axis in axes)
        return Windows(rows, columns, is_1d).checked(1)

    def for_transposed(self, source: Shape, kernels: Shape) -> Windows:
        """The windows of the convolution that leads from the output back to the input."""
        if isinstance(self.padding, str):
            raise ArgumentError("Transposed convolution crops its padding.\n  Give it as a number.")
        is_1d = source[-2] == kernels[-2] == 1
        extras = _pair("output_padding", self.output_padding, is_1d, least=0)
        axes = []
        for axis, extra in zip(self._axes(source, kernels, is_1d, 1), extras, strict=True):
            if extra >= axis.stride:
                raise ArgumentError("output_padding must be less than the stride.")
            size = (axis.size - 1) * axis.stride + axis.span - 2 * axis.before + extra
            if size < 1:
                raise ShapeError("The padding crops away the whole output.\n  Use less of it.")
            axes.append(axis._replace(size=size, after=max(0, axis.after - extra)))
        return Windows(axes[0], axes[1], is_1d).checked(kernels[0])

    def _axes(
        self, source: Shape, kernel: Shape, is_1d: bool, default_stride: Sizes
    ) -> tuple[Axis, Axis]:
        strides = _pair("stride", default_stride if self.stride is None else self.stride, is_1d)
        dilations = _pair("dilation", self.dilation, is_1d)
        if not isinstance(self.padding, str):
            totals = [2 * side for side in _pair("padding", self.padding, is_1d, least=0)]
        elif choice("steps", "padding", self.padding, ("same", "valid")) == "valid":
            totals = [0, 0]
        elif max(strides) > 1:
            raise ArgumentError(
                "The padding 'same' keeps the size only with a stride of 1.\n  Give it as a number."
            )
        else:
            totals = [gap * (side - 1) for gap, side in zip(dilations, kernel[-2:], strict=True)]
        rows, columns = (
            Axis(source[i], kernel[i], strides[i], dilations[i], totals[i] // 2, -(-totals[i] // 2))
            for i in (-2, -1)
        )
        return rows, columns


def _pair(name: str, value: Sizes, is_1d: bool, least: int = 1) -> Shape:
    """For the rows and the columns. In 1-D, the one row gets the value that does nothing."""
    if is_1d:
        return least, *sizes("steps", name, value, 1, least)
    return sizes("steps", name, value, 2, least)
