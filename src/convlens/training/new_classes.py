"""Fits a trained model's last layer to data that has other classes."""

from pathlib import Path

import numpy as np

from convlens import nn
from convlens.autograd import read
from convlens.autograd.tracing import trace
from convlens.data.reading import some_of
from convlens.errors import ArgumentError, ConvlensError
from convlens.graph.ops.convolution import Linear
from convlens.runs.progress import Progress
from convlens.runs.run import Run
from convlens.runs.saving import inspect_outputs
from convlens.runs.text import printable


def match_classes(run: Run, classes: list[str], progress: Progress) -> None:
    """Gives the run's model one output for each of `classes`. A known name keeps its weights.

    A new class starts from the mean of the old ones' weights. Its logit is then never the
    largest, so the model begins by answering as it did.
    """
    path, old = _last_linear(run)
    places = {name: place for place, name in enumerate(run.classes)}
    rows = [places.get(name, -1) for name in classes]
    state = {}
    for key, tensor in old.state_dict().items():
        values = read(tensor)
        state[key] = np.concatenate([values, values.mean(axis=0, keepdims=True)])[rows]
    with nn.init.without_random_draws():
        new = nn.Linear(state["weight"].shape[1], len(classes), bias="bias" in state)
    if max(rows) >= 0:  # or else all rows would be equal, which is what zeros are
        new.load_state_dict(state)
    parent, _, name = path.rpartition(".")
    setattr(run.model.get_submodule(parent), name, new.train(old.training))
    try:
        outputs, _ = inspect_outputs(run.model, run.input_shape)
    except ConvlensError as error:
        raise _unchangeable(run.path) from error
    if outputs != len(classes):
        raise _unchangeable(run.path)

    if added := [printable(name) for name in classes if name not in places]:
        progress.notice(f"{run.path} did not know {some_of(added)}, which this run adds.")
    if dropped := [printable(name) for name in run.classes if name not in set(classes)]:
        progress.notice(f"The data has no {some_of(dropped)}, which this run no longer predicts.")


def _last_linear(run: Run) -> tuple[str, nn.Module]:
    """A stored model's layers are of no known class, so its graph says which one this is."""
    graph = trace(run.model, (2, *run.input_shape)).graph
    calls = [graph.calls[node.call] for node in graph.nodes if isinstance(node.operation, Linear)]
    if calls and calls[-1].path:
        layer = run.model.get_submodule(calls[-1].path)
        state = layer.state_dict()
        is_plain = state.keys() - {"bias"} == {"weight"}
        if is_plain and state["weight"].shape[0] == len(run.classes):
            return calls[-1].path, layer
    raise _unchangeable(run.path)


def _unchangeable(path: Path | None) -> ArgumentError:
    return ArgumentError(
        f"{path} has other classes than the data, and does not end in a linear layer that could "
        "be given other outputs.\n  Leave out --model to train a new model."
    )
