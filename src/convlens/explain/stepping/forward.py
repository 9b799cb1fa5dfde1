"""Convolution as sums of products, and as one matrix product."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convlens.errors import ArgumentError
from convlens.explain.stepping.example import Example, Grid, Line, Numbers, Step
from convlens.explain.stepping.sums import (
    channel_name,
    format_number,
    numbered,
    operand,
    product,
    total,
    with_plus_signs,
)
from convlens.explain.stepping.windows import MAX_MATRIX_SIDE, Windows


class ConvWeights(NamedTuple):
    kernels: Numbers  # (kernels, channels, height, width)
    bias: Numbers | None  # one for each kernel

    def kernel(self, index: int) -> Grid:
        return Grid(numbered("Kernel", index, len(self.kernels)), self.kernels[index], "×")

    def output_for(self, index: int, cells: Numbers) -> tuple[Numbers, list[Line]]:
        """One kernel's output for one window, and the arithmetic behind it."""
        kernel = self.kernels[index]
        lines, parts = [], []
        for channel, (values, weights) in enumerate(zip(cells, kernel, strict=True)):
            terms = with_plus_signs(list(map(product, values.flat, weights.flat)))
            parts.append(total(values * weights))
            lines.append(Line(channel_name(channel, len(kernel)), terms, format_number(parts[-1])))
        terms = list(map(operand, parts))
        if self.bias is not None:
            parts.append(self.bias[index])
            terms.append(operand(self.bias[index]))
        result = total(np.array(parts))
        if len(parts) > 1:
            if len(kernel) == 1:
                lines[0] = lines[0]._replace(label="products")
            label = "total" if self.bias is None else "with bias"
            lines.append(Line(label, with_plus_signs(terms), format_number(result)))
        return result, lines


def convolution(source: Grid, layer: ConvWeights, windows: Windows) -> Example:
    padded = windows.pad(source)
    output = np.full((len(layer.kernels), *windows.shape), np.nan)
    steps = []
    for index, kernel in enumerate(layer.kernels):
        for window in windows:
            cells, cell = padded.values[window.cells], (index, window.row, window.column)
            output[cell], lines = layer.output_for(index, cells)
            grids = [
                padded._replace(marked=window.cells),
                layer.kernel(index),
                Grid("Products", cells * kernel, "="),
                Grid("Output", output.copy(), "sum" if layer.bias is None else "sum + bias", cell),
            ]
            steps.append(Step(window.place, [grids], lines))
    title = "1-D convolution" if windows.is_1d else "Convolution"
    return Example(title, windows.describe("kernel"), steps, windows.columns.positions, output)


def flipped_convolution(source: Grid, layer: ConvWeights, windows: Windows) -> Example:
    """The convolution of mathematics. What nets call convolution does not flip the kernel."""
    flipped = layer._replace(kernels=layer.kernels[:, :, ::-1, ::-1])
    preface = [
        grid
        for index, kernel in enumerate(layer.kernels)
        for grid in (Grid("As given", kernel), flipped.kernel(index)._replace(sign="flip"))
    ]
    example = convolution(source, flipped, windows)
    return replace(example, title="True convolution, with the kernel flipped", preface=preface)


def im2col(source: Grid, layer: ConvWeights, windows: Windows) -> Example:
    """Each window becomes a column and each kernel a row, so one matrix product does it all."""
    padded, count = windows.pad(source), len(layer.kernels)
    rows = layer.kernels.reshape(1, count, -1)
    if max(rows.shape[2], math.prod(windows.shape)) > MAX_MATRIX_SIDE:
        raise ArgumentError(
            f"The im2col matrix would be {rows.shape[2]}×{math.prod(windows.shape)}, and its sides "
            f"can be {MAX_MATRIX_SIDE} at most.\n  Use a smaller input or kernel."
        )
    columns = np.full((1, rows.shape[2], math.prod(windows.shape)), np.nan)
    border = np.zeros(columns.shape[1:], dtype=bool)
    is_padding = np.broadcast_to(windows.border(), padded.values.shape)
    result = np.full((1, count, columns.shape[2]), np.nan)
    as_rows = ConvWeights(layer.kernels.reshape(count, 1, 1, -1), layer.bias)
    steps = []
    for column, window in enumerate(windows):
        columns[0, :, column] = padded.values[window.cells].ravel()
        border[:, column] = is_padding[window.cells].ravel()
        lines = []
        for index in range(count):
            result[0, index, column], sums = as_rows.output_for(index, columns[None, :, :, column])
            if count > 1:
                sums[0] = sums[0]._replace(label=f"kernel {index}")
            lines += sums
        marked, cell = np.s_[:, :, column], np.s_[:, window.row, window.column]
        unrolled = [
            padded._replace(marked=window.cells),
            Grid(
                "Windows as columns",
                columns.copy(),
                "unroll",
                marked,
                border.copy(),
                coloured_as=source.name,
            ),
        ]
        name = "Rows × columns" if layer.bias is None else "Rows × columns + bias"
        multiplied = [
            Grid("Kernels as rows" if count > 1 else "Kernel as a row", rows),
            Grid(name, result.copy(), "multiply", marked),
            Grid("Output", result.reshape(count, *windows.shape).copy(), "reshape", cell),
        ]
        steps.append(Step(window.place, [unrolled, multiplied], lines))
    return Example(
        "Convolution as a matrix product (im2col)",
        windows.describe("kernel"),
        steps,
        windows.columns.positions,
        result.reshape(count, *windows.shape),
        extras={"columns": columns[0]},
    )
