"""Images to pick from, with the net's mistakes first."""

from typing import Any

import numpy as np

import convlens.data
from convlens.data import Split
from convlens.errors import DataError
from convlens.explorer.packing import Json, pack_picture
from convlens.filters.catalog import PHOTO
from convlens.runs import evaluation
from convlens.training import Run

MAX_EXAMPLES = 60
MAX_BATCHES_SCORED = 8


def from_files(run: Run, paths: list[Any]) -> list[Json]:
    batches = convlens.data.read_batches(paths, run.preprocessing)
    return [
        _example(pixels, name) | {"chosen": True}
        for batch in batches
        for name, pixels in zip(batch.names, batch.images, strict=True)
    ]


def from_data(run: Run, source: Any) -> list[Json]:
    """Test images. Where their classes are not the model's, none is called a mistake."""
    try:
        test = convlens.data.load_test(
            source, run.preprocessing, run.classes, trained_on=run.trained_on
        ).test
    except DataError:
        value_range = run.preprocessing.value_range
        data = convlens.data.load(source, shape=run.input_shape, value_range=value_range)
        return unlabelled(data.test)
    return scored(run, test)


def unlabelled(part: Split) -> list[Json]:
    part = _spread(part, MAX_EXAMPLES)
    return [_example(part.images[at], part.names[at]) for at in range(len(part))]


def scored(run: Run, test: Split) -> list[Json]:
    """Images whose labels are positions in the run's classes."""
    step = evaluation.batch_size_for(run.preprocessing)
    test = _spread(test, step * MAX_BATCHES_SCORED)
    with evaluation.evaluating(run.model):
        scores = [
            evaluation.scores(run.model, run.preprocessing, test.images[start : start + step])
            for start in range(0, len(test), step)
        ]
    said = np.concatenate(scores).argmax(axis=1)
    wrong = np.flatnonzero(said != test.labels)[: MAX_EXAMPLES // 2]
    right = np.flatnonzero(said == test.labels)
    return [
        _example(test.images[at], test.names[at])
        | {"truth": run.classes[test.labels[at]], "said": run.classes[said[at]]}
        for at in [*wrong.tolist(), *right.tolist()][:MAX_EXAMPLES]
    ]


def shipped(run: Run) -> list[Json]:
    """For a model whose own data is not at hand."""
    return from_data(run, "sample") if run.input_shape[0] == 1 else from_files(run, [PHOTO])


def _spread(part: Split, count: int) -> Split:
    """Some images of all classes, however the data is sorted."""
    return part.take(np.random.default_rng(0).permutation(len(part))[:count])


def _example(pixels: Any, name: str) -> Json:
    # Folders are left out: a saved page is for handing out.
    return {"picture": pack_picture(pixels), "name": name.replace("\\", "/").rpartition("/")[2]}
