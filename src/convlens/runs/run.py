"""A trained model, with all that is needed to use it."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import convlens.data
from convlens import nn
from convlens.data import Preprocessing
from convlens.errors import DataError
from convlens.graph.probabilities import OutputKind, probabilities
from convlens.runs import evaluation
from convlens.runs.evaluation import Evaluation
from convlens.runs.folder import CURVES, REPORT
from convlens.runs.predictions import Prediction
from convlens.runs.progress import Progress
from convlens.runs.recipe import Recipe


@dataclass(eq=False, repr=False)
class Run:
    """What `fit`, `save_run` and `load_run` return. Only `fit` fills the fields after `path`."""

    model: nn.Module
    classes: list[str]
    preprocessing: Preprocessing
    path: Path | None = None
    recipe: Recipe | None = None
    data: dict[str, Any] = field(default_factory=dict)  # its source, its size and its split
    history: list[dict[str, Any]] = field(default_factory=list)
    result: Evaluation | None = None  # on the test images, after the last step
    trained_on: NDArray[np.uint64] | None = None  # the training images' fingerprints

    def __post_init__(self) -> None:
        # So `explain`, given only the model or a copy of it, prepares pictures as the run does.
        vars(self.model)["_classes_and_preprocessing"] = self.classes, self.preprocessing

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return self.preprocessing.shape

    @property
    def test_accuracy(self) -> float | None:
        return self.result.accuracy if self.result else None

    @cached_property
    def output_kind(self) -> OutputKind:
        """Whether the model returns logits or probabilities."""
        return evaluation.output_kind_of(self.model, self.preprocessing)

    def predict(self, images: Any, **reading: Any) -> list[Prediction]:
        """Labels files, folders, tables, Pillow images or arrays: one, or a list of them.

        `reading` holds the readers' options, such as `skip_bad=True`.
        """
        size = evaluation.batch_size_for(self.preprocessing)
        batches = convlens.data.read_batches(images, self.preprocessing, batch_size=size, **reading)
        predictions = []
        with evaluation.evaluating(self.model):
            for batch in batches:
                Progress().say(*batch.notices)
                outputs = evaluation.scores(self.model, self.preprocessing, batch.images)
                rows = probabilities(outputs, self.output_kind)
                for name, row in zip(batch.names, rows, strict=True):
                    best = row.argmax()
                    predictions.append(Prediction(name, self.classes[best], float(row[best])))
        return predictions

    def evaluate(self, data: Any, **reading: Any) -> Evaluation:
        """Scores the data's test part or, if it has none, all that the run did not train on."""
        with Progress() as progress:
            loaded = convlens.data.load_test(
                data,
                self.preprocessing,
                self.classes,
                trained_on=self.trained_on,
                progress=progress.reading,
                **reading,
            )
            progress.say(*loaded.notices)
            if self.trained_on is None and loaded.split["method"] == "none":
                progress.say(
                    "It is not known which images the model was trained on, so all are scored. "
                    "Any that it has seen flatter the result."
                )
        if not len(loaded.test):
            raise DataError(f"{loaded.source} has no images to test on.\n  Name other images.")
        return evaluation.evaluate(self.model, self.preprocessing, loaded.test, self.classes)

    def to_json(self) -> dict[str, Any]:
        return {
            "run": str(self.path),
            "classes": self.classes,
            "train_images": self.data.get("train_images"),
            "test_images": self.data.get("test_images"),
            "test_accuracy": self.test_accuracy,
            "test": self.result.to_json() if self.result else None,
            "recipe": asdict(self.recipe) if self.recipe else None,
            "history": self.history,
        }

    def __str__(self) -> str:
        saved = f"The run is in {self.path}"
        if self.path and (self.path / REPORT).is_file():
            saved += f", and its report in {self.path / REPORT}"
        elif self.path and self.recipe:
            saved += f", and its learning curves in {self.path / CURVES}"
        return f"{self.result}\n{saved}." if self.result else f"{saved}."

    def __repr__(self) -> str:
        score = f", test accuracy {self.result.accuracy:.2%}" if self.result else ""
        return f"Run({str(self.path)!r}: {len(self.classes)} classes{score})"

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the learning curves."""
        if self.path and (self.path / CURVES).is_file():
            return (self.path / CURVES).read_bytes()
        return None
