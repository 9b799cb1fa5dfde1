"""What `compare` returns: a table, a figure and conclusions."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlens.data.reading import counted
from convlens.experiments.catalog import Experiment
from convlens.experiments.conclusions import conclude
from convlens.experiments.results import Result
from convlens.figures.comparisons import Curve, Series, draw_comparison
from convlens.figures.drawing import Drawing
from convlens.figures.inline import address
from convlens.figures.layout import Visualization
from convlens.runs.text import printable, table

TEXT_WIDTH = 80


@dataclass(frozen=True, repr=False)
class Comparison(Visualization):
    """Print it for the table. A notebook also shows the figure."""

    name: str
    experiment: Experiment
    source: str
    train_images: int
    test_images: int
    results: list[Result]

    @property
    def seeds(self) -> int:
        return len(self.results[0].trials)

    @property
    def conclusions(self) -> list[str]:
        return conclude(self.experiment, self.results)

    def to_json(self) -> dict[str, Any]:
        return {
            "experiment": self.name,
            "data": self.source,
            "train_images": self.train_images,
            "test_images": self.test_images,
            "seeds": self.seeds,
            "results": [result.to_json() for result in self.results],
            "conclusions": self.conclusions,
        }

    def draw(self) -> Drawing:
        """The loss curves, beside each seed's test accuracy or the accuracy by distance."""
        title = f"{self.experiment.question}  ({counted(self.seeds, 'seed')} each)"
        return draw_comparison([_series(result) for result in self.results], title)

    def __repr__(self) -> str:
        rows = [["Net", "Parameters", "Test accuracy", "Training loss", "Time"]]
        for result in self.results:
            spread = "" if result.spread is None else f" ± {100 * result.spread:5.2f}"
            loss = "-" if result.final_loss is None else f"{result.final_loss:.3f}"
            time = "-" if result.seconds is None else f"{result.seconds:.2f} s"
            accuracy = f"{result.test_accuracy:.2%}{spread}"
            rows.append([result.name, f"{result.parameters:,}", accuracy, loss, time])
        key = f"Tested on {counted(self.test_images, 'image')} of {self.source}."
        if self.seeds > 1:
            key += f" Accuracy is the mean ± standard deviation of {self.seeds} seeds."
        key += " Time is that of one training."
        conclusions = "\n".join(_wrapped(sentence, "- ") for sentence in self.conclusions)
        return "\n\n".join([self.experiment.question, table(rows), _wrapped(key), conclusions])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        png, size = self._repr_png_()
        image = f'<img src="{address(png, "png")}" width="{size["width"]}" alt="The loss curves">'
        page = f"<pre>{html.escape(repr(self))}</pre>{image}"
        return {"text/plain": repr(self), "text/html": page}


def _series(result: Result) -> Series:
    by_distance = [
        Curve(np.array(list(scores)), np.array(list(scores.values())))
        for scores in (trial.accuracy_by_distance for trial in result.trials)
        if scores
    ]
    name = printable(result.name) + (f" ({result.diverged} diverged)" if result.diverged else "")
    losses = [Curve(*result.curve(trial)) for trial in result.trials]
    return Series(name, losses, result.accuracies, by_distance)


def _wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        printable(text),
        TEXT_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
