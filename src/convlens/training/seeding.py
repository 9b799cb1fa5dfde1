"""A run's random numbers, kept apart from the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager

from convlens.autograd.random import default_generator


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the random numbers for a while, and then gives the caller's own stream back."""
    before = dict(vars(default_generator))
    default_generator.manual_seed(seed)
    try:
        yield
    finally:
        vars(default_generator).update(before)
