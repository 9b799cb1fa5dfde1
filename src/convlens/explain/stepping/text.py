"""An example as text for a terminal."""

from itertools import zip_longest

import numpy as np

from convlens.explain.stepping.example import Example, Grid, Line
from convlens.explain.stepping.sums import channel_name, format_number

WIDTH = 100
INDENT = "  "


def as_text(example: Example, chosen: list[int], notes: list[str]) -> str:
    key = "[ ] marks the cells in use."
    if example.has_border():
        key += f" A cell in ( ) is {example.border_means}."
    blocks = [[f"{example.title}: {example.settings}", key, *notes]]
    if example.preface:
        blocks.append(_row(example.preface))
    for index in chosen:
        step = example.steps[index]
        blocks.append([f"Step {index + 1} of {len(example.steps)}: {step.title}"])
        blocks += [_row(grids) for grids in step.rows]
        blocks.append([part for line in step.lines for part in _wrapped(line)])
    return f"{_joined(blocks)}\n\nResult\n\n{results_text(example)}"


def results_text(example: Example) -> str:
    blocks = []
    results = {"output": example.output, **example.extras}
    for name in ("output", "kernel_gradient", "bias_gradient", "input_gradient"):
        if name in results:
            values = np.atleast_2d(results[name])
            planes = values.reshape(-1, *values.shape[-2:])
            blocks.append(_row([Grid(name.replace("_", " ").capitalize(), planes)]))
    return _joined(blocks)


def _joined(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks)


def _row(grids: list[Grid]) -> list[str]:
    """Side by side, as far as they fit."""
    finished: list[str] = []
    lines: list[str] = []
    for grid in grids:
        block = _block(grid)
        width = len(lines[0]) if lines else 0
        if lines and width + len(block[0]) > WIDTH:
            finished, lines, width = [*finished, *lines, ""], [], 0
        lines = [
            left.ljust(width) + right for left, right in zip_longest(lines, block, fillvalue="")
        ]
    return [*finished, *lines]


def _block(grid: Grid) -> list[str]:
    """A grid under its name, with its sign to the left, in lines of one length."""
    marks = grid.marks()
    cells = np.empty(grid.values.shape, dtype=object)
    for (channel, row, column), value in np.ndenumerate(grid.values):
        text = format_number(value) or "."
        cells[channel, row, column] = f"({text})" if grid.is_border(row, column) else text
    size = max(map(len, cells.flat))
    lines = [grid.name]
    for channel, (plane, plane_marks) in enumerate(zip(cells, marks, strict=True)):
        if len(cells) > 1:
            lines.append(channel_name(channel, len(cells)))
        for texts, row_marks in zip(plane, plane_marks, strict=True):
            pairs = zip(texts, row_marks, strict=True)
            lines.append("".join(_cell(text.rjust(size), is_marked) for text, is_marked in pairs))
    sign = f"{grid.sign} ->" if grid.sign[:1].isalpha() else grid.sign
    margin = INDENT + sign + INDENT if sign else INDENT
    sign_line = 2 if len(cells) > 1 else 1
    width = max(map(len, lines))
    return [
        (margin if number == sign_line else " " * len(margin)) + line.ljust(width)
        for number, line in enumerate(lines)
    ]


def _cell(text: str, is_marked: bool) -> str:
    return f"[{text}]" if is_marked else f" {text} "


def _wrapped(line: Line) -> list[str]:
    margin = INDENT + (f"{line.label}: " if line.label else "")
    if line.columns:
        size = max(map(len, line.terms)) + 4
        each = min(line.columns, max(1, (WIDTH - len(margin)) // size))
        cells = [term.ljust(size) for term in line.terms]
        rows = ["".join(cells[start : start + each]) for start in range(0, len(cells), each)]
        return [margin + rows[0], *(" " * len(margin) + row for row in rows[1:])]
    first, *others = [*line.terms, f"= {line.result}"] if line.result else line.terms
    parts = [margin + first]
    for term in others:
        if len(parts[-1]) + 1 + len(term) > WIDTH:
            parts.append(" " * len(margin) + term)
        else:
            parts[-1] += f" {term}"
    return parts
