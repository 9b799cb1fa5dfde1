"""Several nets side by side, each trained with several seeds."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.figures.curves import round_axis
from convlens.figures.style import PALETTE, new_figure, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DASHES = ("-", "--", ":", "-.")
MIN_LOSS = 1e-4  # a logarithmic axis has no zero


class Line(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]


class Series(NamedTuple):
    """One net. Each list has an entry for each seed, but `by_distance` may be empty."""

    name: str
    losses: list[Line]
    accuracies: list[float]
    by_distance: list[Line]


def draw_comparison(nets: Sequence[Series], title: str) -> "Figure":
    from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

    with styled():
        figure = new_figure(10, 4.2)
        figure.suptitle(title, size=12)
        losses, scores = figure.subplots(1, 2)
        for index, net in enumerate(nets):
            floored = [Line(x, np.maximum(y, MIN_LOSS)) for x, y in net.losses]
            _draw_seeds(losses, floored, index)
        losses.set(title="Training loss", xlabel="Step", yscale="log", xlim=(0, None))
        # A net that blows up must not flatten all the other curves.
        starts = [y[0] for net in nets for _, y in net.losses if len(y)]
        low, high = losses.get_ylim()
        losses.set_ylim(top=max(min(high, 4 * float(np.median(starts or [high]))), 2 * low))
        losses.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        losses.yaxis.set_major_formatter("{x:g}")
        losses.yaxis.set_minor_formatter(NullFormatter())
        losses.grid(axis="y")

        if nets[0].by_distance:
            for index, net in enumerate(nets):
                _draw_seeds(scores, net.by_distance, index, marker="o", markersize=4)
            scores.set(title="Test accuracy", xlabel="Pixels moved from the centre", ylim=(0, 1.02))
            scores.yaxis.set_major_formatter(PercentFormatter(1))
            scores.grid(axis="y")
        else:
            _draw_accuracies(scores, nets)
        # Labels are passed by hand, since Matplotlib would drop those that start with "_".
        means = [line for line in losses.lines if line.get_alpha() is None]
        names = [_short(net.name) for net in nets]
        columns = min(len(nets), 5 if max(map(len, names)) < 24 else 2)
        figure.legend(means, names, loc="outside lower center", ncols=columns)
    return figure


def _draw_seeds(axes: "Axes", seeds: Sequence[Line], index: int, **style: Any) -> None:
    """A faint line for each seed, and a strong one for their mean, as far as all of them go."""
    colour = PALETTE[index % len(PALETTE)]
    for x, y in seeds:
        axes.plot(x, y, color=colour, linewidth=0.7, alpha=0.35)
    shortest = min(seeds, key=lambda line: len(line.x))
    mean = np.mean([line.y[: len(shortest.x)] for line in seeds], axis=0)
    dashes = DASHES[index // len(PALETTE) % len(DASHES)]
    axes.plot(shortest.x, mean, color=colour, linewidth=2, linestyle=dashes, **style)


def _draw_accuracies(axes: "Axes", nets: Sequence[Series]) -> None:
    for index, net in enumerate(nets):
        colour, mean = PALETTE[index % len(PALETTE)], float(np.mean(net.accuracies))
        axes.plot(net.accuracies, [index] * len(net.accuracies), "o", color=colour, alpha=0.55)
        axes.plot(mean, index, "|", color=colour, markersize=16, markeredgewidth=2)
        above: dict[str, Any] = {"xytext": (0, 11), "textcoords": "offset points"}
        axes.annotate(f"{mean:.2%}", (mean, index), ha="center", size=9, **above)
    axes.set_yticks(range(len(nets)), [textwrap.fill(_short(net.name), 24) for net in nets])
    axes.set(title="Test accuracy: each seed, and the mean", ylim=(len(nets) - 0.5, -0.7))
    axes.margins(x=0.1)
    low, high = axes.get_xlim()
    ticks = [t for t in round_axis(100 * low, 100 * high).ticks if 100 * low <= t <= 100 * high]
    ticks = [tick for tick in ticks if 0 <= tick <= 100]
    axes.set_xticks([tick / 100 for tick in ticks], [f"{tick:g}%" for tick in ticks])
    axes.grid(axis="x")


def _short(name: str) -> str:
    """The end of a long path says the most."""
    return name if len(name) <= 48 else "…" + name[-47:]
