"""`convlens evaluate`."""

from convlens.cli import options
from convlens.cli.output import as_json


def evaluate(
    model: options.Model,
    data: options.Data,
    weights: options.Weights = None,
    input_shape: options.Input = None,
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
    from convlens.training.opening import evaluate_model

    result = evaluate_model(
        model,
        data,
        weights,
        options.parse_input(input_shape),
        encoding=encoding,
        skip_bad=skip_bad,
        label_column=label_column,
        pixel_order=pixel_order,
    )
    return as_json(result.to_json()) if json else str(result)
