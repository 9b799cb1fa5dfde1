"""`convlens evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from convlens.cli import options
from convlens.cli.output import as_json
from convlens.errors import ArgumentError


def evaluate(
    model: options.Model,
    data: options.Data,
    weights: options.Weights = None,
    input_shape: options.Input = None,
    out: Annotated[
        Path | None, Option("--out", "--report", metavar="FILE", help="Write an HTML report.")
    ] = None,
    encoding: options.Encoding = None,
    skip_bad: options.SkipBad = False,
    label_column: options.LabelColumn = None,
    pixel_order: options.PixelOrder = None,
    json: options.Json = False,
) -> str:
    """Score a trained model on labelled images.

    It is scored on DATA's test part or, if there is none, on all the images that the run did not
    train on.
    """
    from convlens.training.opening import open_to_evaluate
    from convlens.training.progress import Progress
    from convlens.training.text import command_line

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise ArgumentError(f"The report is a web page, so {out} must end with .html.")
    reading: dict[str, Any] = {
        "encoding": encoding,
        "skip_bad": skip_bad,
        "label_column": label_column,
        "pixel_order": pixel_order,
    }
    run = open_to_evaluate(model, data, weights, options.parse_input(input_shape), **reading)
    result = run.evaluate(data, **reading)
    if out:
        from convlens.training.report import as_flags, write_report

        given = {"weights": weights, "input": input_shape, **reading}
        flags = as_flags({name: value for name, value in given.items() if value})
        write_report(out, run, model, data, result, command_line("evaluate", model, data, *flags))
        Progress().say(f"The report is in {out}.")
    return as_json(result.to_json()) if json else str(result)
