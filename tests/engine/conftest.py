import pytest

import convlens
from convlens.engine import segments, updates


@pytest.fixture
def fresh_plans():
    """For a test that changes how plans are made: it inherits none, and leaves none behind."""

    def forget():
        for cache in (segments.split, segments._plan, updates._program):
            cache.cache_clear()

    forget()
    yield forget
    forget()


@pytest.fixture
def set_threads():
    before = convlens.get_num_threads()
    yield convlens.set_num_threads
    convlens.set_num_threads(before)


@pytest.fixture
def algorithms(monkeypatch, fresh_plans):
    """The names of the algorithms that the convolutions of this test were given."""
    from convlens.engine.lowering.conv import convolutions

    chosen, choose = [], convolutions._algorithm

    def watched(*arguments):
        algorithm = choose(*arguments)
        chosen.append(type(algorithm).__name__)
        return algorithm

    monkeypatch.setattr(convolutions, "_algorithm", watched)
    return chosen
