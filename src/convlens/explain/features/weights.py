"""The kernels that a convolution has learned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convlens.autograd import read
from convlens.errors import ArgumentError
from convlens.explain.inputs import ModelInfo
from convlens.explain.traced_layers import titled
from convlens.figures import layout, mosaics
from convlens.figures.drawing import Drawing
from convlens.figures.scales import colour_kernels, signed_colours
from convlens.graph.operation import Array

IN_A_ROW = 16
MAX_FILTERS = 256
MAX_IN_A_TABLE = 16  # rows; it has twice as many columns


@dataclass(eq=False, repr=False)
class Kernels(layout.Visualization):
    """`np.asarray` gives a copy of the weights: (filters, input channels, height, width)."""

    layer: str
    weights: Array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.weights, dtype)

    def __repr__(self) -> str:
        return f"Kernels({self.layer!r}, shape {self.weights.shape})"

    def draw(self) -> Drawing:
        filters, channels, height, width = self.weights.shape
        note = "Orange is above zero and blue below."
        shown, side, columns = self.weights[:MAX_FILTERS], 44, IN_A_ROW
        if filters <= 2 * IN_A_ROW:
            side, columns = 72, IN_A_ROW // 2
        if channels == 3:
            tiles = colour_kernels(shown)
            note = "Each shows the colours that it responds to. Grey is zero."
        else:
            if channels > 1:
                shown = self.weights[: 2 * MAX_IN_A_TABLE, :MAX_IN_A_TABLE]
                side, columns = 21, len(shown)
                note = f"A column for each filter, a row for each input channel. {note}"
            tiles = signed_colours(shown.swapaxes(0, 1).reshape(-1, height, width))
        if shown.size < self.weights.size:
            note += f" The first {len(shown)}×{shown.shape[1]} are drawn."
        title = f"Kernels of {titled(self.layer)}: {filters} of {channels}×{height}×{width}"
        grid = mosaics.mosaic(
            list(tiles), side, columns, gap=side // 4, background=255 if channels == 3 else 150
        )
        return layout.column([layout.text(title, is_bold=True), layout.text(note, 10.5), grid], 4)


def kernels(model: Any, layer: Any = None) -> Kernels:
    """The weights of a convolution, as a picture.

    Args:
        model: A module or a run.
        layer: A convolution or its name. By default, the first.

    Returns:
        `Kernels`, whose array is (out_channels, in_channels, height, width).

    Example:
        >>> np.asarray(convlens.explain.kernels(convlens.models.two_block())).shape
        (16, 1, 3, 3)
    """
    module = ModelInfo.of(model).model
    found = {
        name.removesuffix(".weight"): weight
        for name, weight in module.state_dict(keep_vars=True).items()
        if weight.ndim == 4
    }
    if not found:
        raise ArgumentError("The model has no 2-D convolution, and so no kernels to draw.")
    name = next((path for path, part in module.named_modules() if part is layer), layer)
    name = name or next(iter(found))
    if name not in found:
        raise ArgumentError(
            f"The model has no convolution {name!r}.\n"
            f"  It has {len(found)}, such as {', '.join(list(found)[:5])}."
        )
    return Kernels(name, read(found[name]).copy())
