"""A trained model, with all that is needed to use it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import convlens.data
from convlens import nn
from convlens.data import Preprocessing
from convlens.errors import DataError
from convlens.graph.probabilities import OutputKind
from convlens.runs.evaluation import Evaluation, batch_size_for, classify, evaluate
from convlens.runs.folder import CURVES, REPORT
from convlens.runs.predictions import Prediction
from convlens.runs.progress import Progress
from convlens.runs.recipe import Recipe


@dataclass(eq=False, repr=False)
class Run:
    """A trained model with its classes and preprocessing, from `fit`, `save_run` or `load_run`.

    Attributes:
        model: Maps normalised (N, C, H, W) images to (N, classes) scores.
        classes: The name of each output.
        preprocessing: Turns uint8 (N, H, W, C) images into the model's input.
        path: The run's folder.
        recipe, data, history: How and on what `fit` trained it, and each epoch's loss and accuracy.
        result: The `Evaluation` on the test split, at the end of `fit`.
    """

    model: nn.Module
    classes: list[str]
    preprocessing: Preprocessing
    path: Path | None = None
    recipe: Recipe | None = None
    data: dict[str, Any] = field(default_factory=dict)  # its source, its size and its split
    history: list[dict[str, Any]] = field(default_factory=list)
    result: Evaluation | None = None  # on the test images, after the last step
    trained_on: NDArray[np.uint64] | None = None  # the training images' fingerprints
    output_kind: OutputKind = "unknown"  # logits or probabilities
    notices: list[str] = field(default_factory=list)  # on the data, the training and the result

    def __post_init__(self) -> None:
        # So `explain`, given only the model or a copy of it, prepares pictures as the run does.
        vars(self.model)["_classes_and_preprocessing"] = self.classes, self.preprocessing

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return self.preprocessing.shape

    @property
    def test_accuracy(self) -> float | None:
        return self.result.accuracy if self.result else None

    def predict(self, images: Any, **reading: Any) -> list[Prediction]:
        """Classifies images, which are resized and normalised as the training images were.

        Args:
            images: Files, folders, zips, tables of pixels, Pillow images or arrays: one, or a list.
            reading: The readers' options, such as `skip_bad=True`.

        Returns:
            A `(path, label, probability)` for each image. The probability is the label's softmax.

        Example:
            >>> model = nn.Sequential(nn.Flatten(), nn.Linear(8 * 8, 2))
            >>> run = convlens.save_run(model, "run", (1, 8, 8), classes=["cat", "dog"])
            >>> predictions = run.predict(np.zeros((3, 8, 8), np.uint8))
            >>> len(predictions), predictions[0].label in run.classes
            (3, True)
        """
        size = batch_size_for(self.preprocessing)
        batches = convlens.data.read_batches(images, self.preprocessing, batch_size=size, **reading)
        predictions: list[Prediction] = []
        for names, pixels, notices in batches:
            Progress().say(*notices)
            labels, confidence = classify(self.model, self.preprocessing, pixels, self.output_kind)
            classes = [self.classes[label] for label in labels]
            predictions += map(Prediction, names, classes, confidence.tolist())
        return predictions

    def evaluate(self, data: Any, **reading: Any) -> Evaluation:
        """Scores the data's test split or, if it has none, all that the run did not train on.

        Args:
            data: Anything that `convlens.data.load` takes. Classes are matched by name.
            reading: The readers' options, such as `skip_bad=True`.

        Returns:
            An `Evaluation`, with `accuracy`, `precision`, `recall`, `confusion` and `mistakes`.

        Example:
            >>> model = nn.Sequential(nn.Flatten(), nn.Linear(8 * 8, 2))
            >>> run = convlens.save_run(model, "run", (1, 8, 8), classes=["cat", "dog"])
            >>> images = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)
            >>> result = run.evaluate((images, ["cat", "dog"] * 3))
            >>> result.counts, result.confusion.shape
            ({'cat': 3, 'dog': 3}, (2, 2))
        """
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
        return evaluate(self.model, self.preprocessing, loaded.test, self.classes, self.output_kind)

    def to_json(self) -> dict[str, Any]:
        """What `convlens train --json` prints."""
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
