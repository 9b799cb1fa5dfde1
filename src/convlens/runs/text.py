"""Results as plain text. Users' names are shown as written, and never read as markup."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so a name cannot steer the terminal."""
    return text.translate({code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))})


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Rows in columns: text to the left, then numbers to the right."""
    # A Chinese letter is two cells wide.
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = []
        for column, cell in enumerate(row):
            gap = " " * (widths[column] - cell_len(cell))
            padded.append(cell + gap if column < text_columns else gap + cell)
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def shape_text(shape: Sequence[int]) -> str:
    """As the command line takes it: 3x224x224."""
    return "x".join(map(str, shape))


def command_line(*words: object) -> str:
    """A convlens command that can be pasted into the user's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["convlens", *map(str, words)])


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """Keywords as the command line writes them."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list | tuple):
            words += [f"--{flag}", shape_text(value)]
        else:
            words += [f"--{flag}", str(value)]
    return words
