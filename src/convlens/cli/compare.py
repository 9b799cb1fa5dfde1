"""`convlens compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from convlens.cli import options, sizing
from convlens.cli.output import as_json
from convlens.cli.overwriting import Guard, unused_png
from convlens.errors import ArgumentError

EXPERIMENT_HELP = "mlp-vs-cnn, shift, batchnorm, optimizers or depth."


class WithModelList(TyperCommand):
    """Reads `--models A B` as `--models A --models B`, the only list that Typer knows."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        is_in_list = False
        for word in args:
            if word.startswith("-"):
                is_in_list = word.partition("=")[0] == "--models"
            elif is_in_list and words[-1] != "--models":
                words.append("--models")
            words.append(word)
        return super().parse_args(ctx, words)


def compare(
    experiment: Annotated[str | None, Argument(metavar="EXPERIMENT", help=EXPERIMENT_HELP)] = None,
    data: Annotated[
        str | None,
        Argument(metavar="DATA", help=f"{options.DATA_HELP} By default, the shipped digits."),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option(metavar="A B ...", help="Built-in names or file.py:Name, in place of EXPERIMENT."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="How often each net is trained.")] = 3,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the images.")] = None,
    size: options.Size = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The figure. By default, a new compare-EXPERIMENT.png."),
    ] = None,
    encoding: options.Encoding = None,
    skip_bad: options.SkipBad = False,
    label_column: options.LabelColumn = None,
    pixel_order: options.PixelOrder = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> str:
    """Train nets that differ in one thing, and see whether it matters.

    Each net is trained with several seeds. You get a table with the mean and the spread, and a
    figure with the loss curves.
    """
    from convlens import experiments
    from convlens.experiments.catalog import EXPERIMENTS
    from convlens.figures.saving import checked_path
    from convlens.runs.progress import Progress

    if models and data is None and experiment not in EXPERIMENTS:
        experiment, data = None, experiment
    guard = Guard("compare", overwrite, model=models or (), sources=[data], encoding=encoding)
    guard.check(out and checked_path(out))
    reading = options.reading(encoding, skip_bad, label_column, pixel_order)
    chosen = EXPERIMENTS.get(experiment or "")
    nets = chosen.variants if chosen else models or []
    comparison = experiments.compare(
        experiment,
        data,
        models=models or None,
        seeds=seeds,
        epochs=epochs,
        size=sizing.checked_size(size, data or "sample", reading, nets),
        **reading,
    )
    figure: Path | None = None
    try:
        with guard.writing(path := out or unused_png(f"compare-{comparison.name}")):
            comparison.save(path)
        figure = path
    except ArgumentError as error:  # the table is still worth having
        Progress().say(f"There is no figure: {error}")
    if json:
        return as_json(comparison.to_json() | {"figure": figure and str(figure)})
    return f"{comparison}\n\nThe figure is in {figure}." if figure else str(comparison)
