"""Transposed convolution: each input cell adds a scaled copy of the kernel to the output."""

import numpy as np

from convlens.explain.stepping.example import Example, Grid, Line, Step
from convlens.explain.stepping.forward import ConvWeights
from convlens.explain.stepping.sums import added, format_number, product, running_sums, total
from convlens.explain.stepping.windows import Windows


def transposed_convolution(source: Grid, layer: ConvWeights, windows: Windows) -> Example:
    """Here the windows slide over the output, and their padding is what is cropped from it."""
    border = windows.border()
    canvas = np.zeros((len(layer.kernels), *border.shape))
    if layer.bias is not None:
        canvas += layer.bias[:, None, None]
    steps = []
    for index, kernel in enumerate(layer.kernels):
        for window in windows:
            cell = np.s_[:, window.row, window.column]
            values, region = source.values[cell], (index, *window.cells[1:])
            stamp = total(values[:, None, None] * kernel, axis=0)
            before = canvas[region].copy()
            canvas[region] = added(before, stamp)
            gains = [
                " + ".join(map(product, values, weights))
                for weights in kernel.reshape(len(kernel), -1).T
            ]
            lines = [running_sums("", before, gains, canvas[region])]
            if layer.bias is not None:
                lines.append(
                    Line("bias", [f"every cell started at {format_number(layer.bias[index])}"])
                )
            grids = [
                source._replace(marked=cell),
                layer.kernel(index),
                Grid("Stamp", stamp[None], "="),
                Grid("Output", canvas.copy(), "add", region, border),
            ]
            steps.append(Step(window.place, [grids], lines))
    return Example(
        "Transposed convolution",
        windows.describe("kernel", is_transposed=True),
        steps,
        windows.columns.positions,
        canvas[windows.data],
        border_means="cropped by the padding",
    )
