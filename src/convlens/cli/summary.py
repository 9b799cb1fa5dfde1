"""`convlens summary`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from convlens.cli import options
from convlens.cli.output import as_json
from convlens.cli.overwriting import Guard


def summary(
    model: options.Model,
    input_shape: options.Input = None,
    weights: options.Weights = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the architecture, as PNG, SVG or PDF.")
    ] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> str:
    """Show each layer's output shape, parameters and receptive field."""
    from convlens import explain
    from convlens.figures.saving import checked_path
    from convlens.nn.parameter import meta_parameters
    from convlens.runs.opening import input_hint, open_model

    guard = Guard("summary", overwrite, model=[model, weights])
    guard.check(out and checked_path(out))

    with nullcontext() if weights else meta_parameters():
        opened = open_model(model, weights, options.parse_input(input_shape), "summary")
        with input_hint(opened.input_shape):
            if out:
                with guard.writing(out):
                    explain.diagram(opened.model, opened.input_shape).save(out)
                print(f"The diagram is in {out}.", file=sys.stderr)
            layers = explain.summary(opened.model, opened.input_shape)
    return as_json(layers.to_json()) if json else str(layers)
