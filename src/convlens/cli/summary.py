"""`convlens summary`."""

from convlens.cli import options
from convlens.cli.output import as_json


def summary(
    model: options.Model,
    input_shape: options.Input = None,
    weights: options.Weights = None,
    json: options.Json = False,
) -> str:
    """Show each layer's output shape, parameters and receptive field."""
    from convlens.training.opening import summarize_model

    layers = summarize_model(model, weights, options.parse_input(input_shape))
    return as_json(layers.to_json()) if json else str(layers)
