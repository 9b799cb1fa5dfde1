"""Sums and products as they are written on paper."""

import numpy as np

from convlens.explain.stepping.example import Line, Numbers


def total(terms: Numbers, axis: int | None = None) -> Numbers:
    """A sum in which 0.1 + 0.2 - 0.3 is 0, as on paper, and not 5.6e-17."""
    sums = terms.sum(axis)
    # Fractions are known to float32's precision, and whole numbers exactly.
    noise = 1e-7 * np.abs(terms * (terms != terms.round())).sum(axis)
    return np.where(np.abs(sums) <= noise, 0.0, sums)


def added(first: Numbers, second: Numbers) -> Numbers:
    return total(np.stack([first, second]), axis=0)


def format_number(value: float | Numbers) -> str:
    """A number in full if it is short, and otherwise to three or four significant digits."""
    number = float(value) + 0.0  # adding zero turns -0 into 0
    if np.isnan(number):
        return ""
    if np.isinf(number):
        return "-∞" if number < 0 else "∞"
    if len(f"{abs(number):.12g}") <= 6:
        return f"{number:.12g}"
    if 1000 <= abs(number) < 1e7:
        return f"{number:.0f}"
    return f"{number:.3g}" if abs(number) < 0.1 else f"{number:.4g}"


def operand(value: float | Numbers) -> str:
    return f"({format_number(value)})" if value < 0 else format_number(value)


def product(first: float | Numbers, second: float | Numbers) -> str:
    return f"{operand(first)}×{operand(second)}"


def with_plus_signs(terms: list[str]) -> list[str]:
    return [terms[0], *(f"+ {term}" for term in terms[1:])]


def running_sums(label: str, before: Numbers, gains: list[str], after: Numbers) -> Line:
    """`old + gain = new` for each cell."""
    cells = zip(before.flat, gains, after.flat, strict=True)
    sums = [f"{format_number(old)} + {gain} = {format_number(new)}" for old, gain, new in cells]
    return Line(label, sums, columns=before.shape[-1])


def channel_name(channel: int, channels: int) -> str:
    return f"channel {channel}" if channels > 1 else ""


def numbered(name: str, index: int, count: int) -> str:
    """`Kernel`, or `Kernel 1` if there are several."""
    return f"{name} {index}" if count > 1 else name
