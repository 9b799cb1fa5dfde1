"""From the command's MODEL and DATA to a network that can be explored."""

import tempfile
from dataclasses import replace
from pathlib import Path

import convlens.data
from convlens.data import Preprocessing
from convlens.errors import DataError
from convlens.explorer import examples
from convlens.explorer.network import Network
from convlens.explorer.packing import Json
from convlens.graph.operation import Shape
from convlens.models.catalog import BUILT_IN
from convlens.models.published import PUBLISHED
from convlens.training import Run, fit, opening
from convlens.training.folder import is_finished
from convlens.training.progress import Progress
from convlens.training.saving import checked_image_shape, class_names, count_outputs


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
        spec = opening.spelled_out(model)
        is_run = opening.names_a_run(spec) or is_finished(Path(spec))
        is_trained = is_run or weights is not None or spec in PUBLISHED
        run = opening.open_trained(spec, weights, shape) if is_trained else _new(spec, data, shape)
        name = Path(spec).resolve().name
        if run.recipe:
            name = f"{Path(run.recipe.model).name} · {name}"
    shown = examples.from_files(run, images) if images else []
    if data or not images:
        shown += examples.from_data(run, data) if data else _own_examples(run)
    return Network(run, name, shown, data or "sample", is_trained)


def _new(spec: str, source: str | None, shape: Shape | None) -> Run:
    """An untrained model, made for the data if there is any."""
    if source is None and shape is None:
        shape = BUILT_IN[spec].usual_shape if spec in BUILT_IN else opening.USUAL_SHAPE
    wanted = checked_image_shape(shape) if shape else None
    if source is None and wanted and wanted[0] != 1:
        classes, preprocessing = None, Preprocessing(wanted, (0.5,) * wanted[0], (0.5,) * wanted[0])
    else:
        data = convlens.data.load(source or "sample", shape=wanted)
        classes, preprocessing = data.classes, Preprocessing.from_images(data.train.images)
    count = len(classes) if classes else opening.USUAL_CLASSES
    model = opening.build_model(spec, preprocessing.shape, count).eval()
    outputs = count_outputs(model, preprocessing.shape)
    return Run(model, class_names(classes if outputs == count else None, outputs), preprocessing)


def _own_examples(run: Run) -> list[Json]:
    """From the data that the run was trained on, if that is still there."""
    source = run.data.get("source")
    if source == "sample" or (source and Path(source).exists()):
        try:
            return examples.from_data(run, source)
        except DataError as error:
            Progress().say(f"The run's own images are not shown: {error}")
    return examples.shipped(run)
