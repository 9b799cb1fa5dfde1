"""`convlens summary`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from convlens.cli import options
from convlens.cli.output import as_json


def summary(
    model: options.Model,
    input_shape: options.Input = None,
    weights: options.Weights = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the architecture, as PNG, SVG or PDF.")
    ] = None,
    json: options.Json = False,
) -> str:
    """Show each layer's output shape, parameters and receptive field."""
    from convlens import explain
    from convlens.training.opening import describe_model

    def describe(net: Any, shape: tuple[int, ...]) -> explain.Summary:
        if out:
            explain.diagram(net, shape).save(out)
            print(f"The diagram is in {out}.", file=sys.stderr)
        return explain.summary(net, shape)

    layers = describe_model(model, weights, options.parse_input(input_shape), describe)
    return as_json(layers.to_json()) if json else str(layers)
