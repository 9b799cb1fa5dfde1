"""The backward pass: each cell of the output's gradient goes back through its own window."""

from dataclasses import replace

import numpy as np

from convlens.explain.stepping.example import Example, Grid, Numbers, Step
from convlens.explain.stepping.forward import ConvWeights
from convlens.explain.stepping.pooling import padded_for
from convlens.explain.stepping.sums import (
    added,
    channel_name,
    numbered,
    operand,
    product,
    running_sums,
)
from convlens.explain.stepping.windows import Windows


def convolution_backward(
    forward: Example, source: Grid, layer: ConvWeights, windows: Windows, upstream: Numbers
) -> Example:
    padded, count = windows.pad(source), len(layer.kernels)
    input_gradient = np.zeros_like(padded.values)
    kernel_gradient = np.zeros_like(layer.kernels)
    bias_gradient = np.zeros((count, 1))
    steps = []
    for index, kernel in enumerate(layer.kernels):
        for window in windows:
            cell = (index, window.row, window.column)
            gradient, cells = upstream[cell], padded.values[window.cells]
            lines = []
            for label, sums, factors in [
                ("kernel gradient", kernel_gradient[index], cells),
                ("input gradient", input_gradient[window.cells], kernel),
            ]:
                before = sums.copy()
                sums[:] = added(before, gradient * factors)
                gains = [product(gradient, factor) for factor in factors.flat]
                lines.append(running_sums(label, before, gains, sums))
            if layer.bias is not None:
                before = bias_gradient[index].copy()
                bias_gradient[index] = added(before, np.array([gradient]))
                gains = [operand(gradient)]
                lines.append(running_sums("bias gradient", before, gains, bias_gradient[index]))

            output_gradient = Grid("Output gradient", upstream, marked=cell)
            name = f"{numbered('Kernel', index, count)} gradient"
            to_kernel = [
                output_gradient,
                padded._replace(sign="×", marked=window.cells),
                Grid(name, kernel_gradient[index].copy(), "add", np.s_[:, :, :]),
            ]
            to_input = [
                output_gradient,
                layer.kernel(index),
                Grid("Input gradient", input_gradient.copy(), "add", window.cells, padded.border),
            ]
            steps.append(Step(window.place, [to_kernel, to_input], lines))
    extras = {
        "output_gradient": upstream,
        "input_gradient": input_gradient[windows.data],
        "kernel_gradient": kernel_gradient,
    }
    if layer.bias is not None:
        extras["bias_gradient"] = bias_gradient[:, 0]
    return replace(forward, title=f"{forward.title}, backward", steps=steps, extras=extras)


def pooling_backward(
    forward: Example, source: Grid, pool: str, windows: Windows, upstream: Numbers
) -> Example:
    padded = padded_for(pool, source, windows)
    channels = len(padded.values)
    input_gradient = np.where(np.isnan(padded.values), np.nan, 0.0)
    steps = []
    for window in windows:
        cell = np.s_[:, window.row, window.column]
        shares = np.stack([_shares(pool, cells) for cells in padded.values[window.cells]])
        sums = input_gradient[window.cells]
        before = sums.copy()
        sums[:] = added(before, upstream[cell][:, None, None] * shares)
        lines = []
        for channel, gradient in enumerate(upstream[cell]):
            # Past the edge there are no cells, and a maximum has only one that gains.
            gaining = shares[channel] > 0
            used = np.ix_(gaining.any(axis=1), gaining.any(axis=0))
            gains = [product(gradient, share) for share in shares[channel][used].flat]
            label = channel_name(channel, channels)
            lines.append(running_sums(label, before[channel][used], gains, sums[channel][used]))
        grids = [
            padded._replace(marked=window.cells),
            Grid("Shares", shares, pool),
            Grid("Output gradient", upstream, "×", cell),
            Grid("Input gradient", input_gradient.copy(), "add", window.cells, padded.border),
        ]
        steps.append(Step(window.place, [grids], lines))
    extras = {"output_gradient": upstream, "input_gradient": input_gradient[windows.data]}
    return replace(forward, title=f"{forward.title}, backward", steps=steps, extras=extras)


def _shares(pool: str, cells: Numbers) -> Numbers:
    """How much of the output each cell made. Among equal maxima, the first takes all."""
    shares = np.where(np.isnan(cells), np.nan, 0.0)
    if pool == "avg":
        return shares + 1 / np.count_nonzero(~np.isnan(cells))
    shares.flat[np.nanargmax(cells)] = 1
    return shares
