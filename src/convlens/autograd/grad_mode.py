"""Turns the recording of gradients off and on, for a block or for a function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from convlens.autograd.recording import state

Function = TypeVar("Function", bound=Callable[..., Any])


class _Mode:
    def __init__(self, enabled: bool) -> None:
        self._enabled = bool(enabled)
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(state.grad_enabled)
        state.grad_enabled = self._enabled

    def __exit__(self, *error: object) -> None:
        state.grad_enabled = self._before.pop()

    def __call__(self, function: Function) -> Function:
        def in_mode(*args: Any, **options: Any) -> Any:
            with _Mode(self._enabled):
                return function(*args, **options)

        def steps_in_mode(*args: Any, **options: Any) -> Generator[Any, Any, Any]:
            # The caller's own mode holds between the generator's steps.
            steps, sent = function(*args, **options), None
            while True:
                try:
                    with _Mode(self._enabled):
                        value = steps.send(sent)
                except StopIteration as end:
                    return end.value
                sent = yield value

        wrapper = steps_in_mode if inspect.isgeneratorfunction(function) else in_mode
        return cast(Function, functools.wraps(function)(wrapper))


class _BareDecorator(_Mode):
    """A mode that can also decorate a function without brackets, as in `@no_grad`."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)


class no_grad(_BareDecorator):
    """Nothing computed inside is recorded for the backward pass, which saves time and memory."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_BareDecorator):
    """Undoes `no_grad` for a while."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_BareDecorator):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(_Mode):
    """Takes effect at once. As a block or a decorator, it also restores the mode afterwards."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._before:
            super().__enter__()

    def __call__(self, function: Function) -> Function:
        if self._before:
            self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    return state.grad_enabled
