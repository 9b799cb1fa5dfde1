"""How a model is trained, as plain numbers that are printed and stored with the run."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from convlens.data.reading import counted, some_of
from convlens.errors import ArgumentError
from convlens.runs.text import printable

OPTIMIZERS = {
    "adamw": "AdamW",
    "adam": "Adam",
    "sgd": "SGD",
    "rmsprop": "RMSprop",
    "adadelta": "Adadelta",
}


@dataclass(frozen=True)
class Recipe:
    """With the data and the number of threads, a recipe decides every weight."""

    model: str
    epochs: int
    batch_size: int
    lr: float  # the peak of a rate that rises for the `warm_up` share of the steps, then falls
    optimizer: str = "adamw"
    weight_decay: float = 0.05
    warm_up: float = 0.3
    label_smoothing: float = 0.1
    shift: int = 0  # images move at random by up to this many pixels
    flip: bool = False
    class_weights: list[float] | None = None  # how often each class's images are drawn
    seed: int = 0
    pretrained: bool = False
    weights: str | None = None  # the pretrained weights: a repository of the hub, or a file
    fine_tune: bool = False  # all of a pretrained net learns, and not only its last layer

    @property
    def is_frozen(self) -> bool:
        return self.pretrained and not self.fine_tune

    @property
    def augment(self) -> bool:
        return bool(self.shift or self.flip)

    def describe(self, classes: list[str]) -> list[str]:
        """The recipe in a few lines."""
        changes = [f"shifts of up to {counted(self.shift, 'pixel')}"] if self.shift else []
        changes += ["mirroring"] if self.flip else []
        lines = [
            f"{counted(self.epochs, 'epoch')}, batch size {self.batch_size}, seed {self.seed}, "
            f"label smoothing {self.label_smoothing:g}",
            f"{OPTIMIZERS[self.optimizer]}, one cycle up to a learning rate of {self.lr:g}, "
            f"weight decay {self.weight_decay:.3g}",
            f"augmentation: {' and '.join(changes) or 'none'}",
        ]
        if self.pretrained:
            learners = "all layers learn" if self.fine_tune else "only the last layer learns"
            lines.insert(0, f"starts from {self.weights}, and {learners}")
        if self.class_weights:
            ranked = sorted(zip(self.class_weights, classes, strict=True), reverse=True)
            rare = [f"{printable(name)} ×{weight:g}" for weight, name in ranked if weight > 1]
            lines.append(f"rare classes weighted: {some_of(rare, 5)}")
        return lines


def checked_choices(**choices: Any) -> dict[str, Any]:
    """The options that the user gave, as plain values. One that is None was left to convlens."""
    given = {name: value for name, value in choices.items() if value is not None}
    for name, least in (("epochs", 1), ("batch_size", 1), ("seed", 0)):
        if name in given:
            if not isinstance(given[name], Integral) or given[name] < least:
                raise ArgumentError(
                    f"The {name.replace('_', ' ')} must be a whole number, {least} or more, "
                    f"but got {given[name]!r}."
                )
            given[name] = int(given[name])
    if "lr" in given:
        if not isinstance(given["lr"], Real) or not 0 < float(given["lr"]) < math.inf:
            raise ArgumentError(f"The learning rate must be above 0, but got {given['lr']!r}.")
        given["lr"] = float(given["lr"])
    if "optimizer" in given:
        given["optimizer"] = str(given["optimizer"]).lower()
        if given["optimizer"] not in OPTIMIZERS:
            raise ArgumentError(
                f"There is no optimizer called {choices['optimizer']!r}.\n"
                f"  Choose one of {', '.join(OPTIMIZERS)}."
            )
    for name in given.keys() & {"flip", "augment", "pretrained", "fine_tune"}:
        given[name] = bool(given[name])
    if given.get("flip") and not given.get("augment", True):
        raise ArgumentError("--flip asks for mirroring, and --no-augment forbids it. Drop one.")
    if given.get("fine_tune") and not given.setdefault("pretrained", True):
        raise ArgumentError(
            "--fine-tune needs pretrained weights, and --no-pretrained forbids them. Drop one."
        )
    return given
