"""The user's functions that `fit` calls after each epoch."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from convlens import nn
from convlens.errors import ArgumentError

Callback = Callable[..., Any]


def checked_callbacks(given: Callback | Iterable[Callback] | None) -> tuple[Callback, ...]:
    """One that could not be called is refused now, and not after the first epoch."""
    listed = () if given is None else given if isinstance(given, Iterable) else [given]
    callbacks = tuple(listed)
    for callback in callbacks:
        _count_arguments(callback)
    return callbacks


def run_callbacks(callbacks: Iterable[Callback], figures: dict[str, Any], model: nn.Module) -> bool:
    """Calls them all, and returns whether one asked to stop.

    Only True does, so that a lambda may end in a call that returns something, such as `write`.
    """
    answers = [call(*(dict(figures), model)[: _count_arguments(call)]) for call in callbacks]
    return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)


def _count_arguments(callback: Any) -> int:
    if callable(callback):
        try:
            signature = inspect.signature(callback)
        except ValueError:  # some built-in functions have none
            return 1
        for count in (2, 1):
            try:
                signature.bind(*range(count))
            except TypeError:
                continue
            return count
    raise ArgumentError(
        f"A callback is a function of an epoch's figures and the model, but got {callback!r}.\n"
        '  For example, callbacks=[lambda figures, model: figures["val_accuracy"] > 0.99].'
    )
