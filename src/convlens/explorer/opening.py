"""From the command's MODEL and DATA to a network that can be explored."""

import tempfile
from dataclasses import replace
from pathlib import Path

from convlens.errors import DataError
from convlens.explorer import examples
from convlens.explorer.network import Network
from convlens.explorer.packing import Json
from convlens.graph.operation import Shape
from convlens.training import Run, fit
from convlens.training.opening import open_to_look
from convlens.training.progress import Progress


def open_network(
    model: str | None = None,
    data: str | None = None,
    images: list[str] | None = None,
    weights: Path | None = None,
    shape: Shape | None = None,
) -> Network:
    """With no model, trains one on the data or the shipped digits, and leaves no run behind."""
    is_trained = True
    if model is None:
        with tempfile.TemporaryDirectory() as folder:
            Progress().say(f"Training a net on {data or 'the shipped digits'} first.")
            run = replace(fit(None, data, out=Path(folder) / "run", verbose=bool(data)), path=None)
        name = run.recipe.model if run.recipe else "model"
    else:
        run, is_trained = open_to_look(model, weights, shape)
        name = Path(model).resolve().name
        if run.recipe:
            name = f"{Path(run.recipe.model).name} · {name}"
    shown = examples.from_files(run, images) if images else []
    if data or not images:
        shown += examples.from_data(run, data) if data else _own_examples(run)
    return Network(run, name, shown, data or "sample", is_trained)


def _own_examples(run: Run) -> list[Json]:
    """From the data that the run was trained on, if that is still there."""
    source = run.data.get("source")
    if source == "sample" or (source and Path(source).exists()):
        try:
            return examples.from_data(run, source)
        except DataError as error:
            Progress().say(f"The run's own images are not shown: {error}")
    return examples.shipped(run)
