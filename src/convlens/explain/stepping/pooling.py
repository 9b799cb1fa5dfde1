"""Max and average pooling. Each channel is pooled on its own."""

from typing import Any

import numpy as np

from convlens.explain.stepping.example import Example, Grid, Line, Numbers, Step
from convlens.explain.stepping.sums import (
    channel_name,
    format_number,
    operand,
    total,
    with_plus_signs,
)
from convlens.explain.stepping.windows import Windows

POOLS = {"max": "Max pooling", "avg": "Average pooling"}


def padded_for(pool: str, source: Grid, windows: Windows) -> Grid:
    """Padding never wins a maximum, but it counts as zeros in an average."""
    return windows.pad(source, -np.inf if pool == "max" else 0.0)


def pooling(source: Grid, pool: str, windows: Windows) -> Example:
    padded = padded_for(pool, source, windows)
    channels = len(padded.values)
    output = np.full((channels, *windows.shape), np.nan)
    colours: Any = {"is_pixels": source.is_pixels, "coloured_as": source.name}
    steps = []
    for window in windows:
        lines = []
        for channel, cells in enumerate(padded.values[window.cells]):
            values = cells[~np.isnan(cells)]
            result, terms = _largest(values) if pool == "max" else _average(values)
            output[channel, window.row, window.column] = result
            lines.append(Line(channel_name(channel, channels), terms, format_number(result)))
        border = windows.border()[window.cells[1:]]
        cell = np.s_[:, window.row, window.column]
        grids = [
            padded._replace(marked=window.cells),
            Grid("Window", padded.values[window.cells], "take", border=border, **colours),
            Grid("Output", output.copy(), pool, cell, **colours),
        ]
        steps.append(Step(window.place, [grids], lines))
    example = Example(
        POOLS[pool], windows.describe("window"), steps, windows.columns.positions, output
    )
    if np.isnan(padded.values).any():
        example.border_means = "outside the input"
    return example


def _largest(values: Numbers) -> tuple[float, list[str]]:
    terms = [*(f"{format_number(value)}," for value in values[:-1]), format_number(values[-1])]
    return values.max(), _enclosed("max(", terms, ")")


def _average(values: Numbers) -> tuple[float, list[str]]:
    terms = with_plus_signs(list(map(operand, values)))
    return float(total(values)) / len(values), _enclosed("(", terms, f") / {len(values)}")


def _enclosed(opening: str, terms: list[str], closing: str) -> list[str]:
    opened = [opening + terms[0], *terms[1:]]
    return [*opened[:-1], opened[-1] + closing]
