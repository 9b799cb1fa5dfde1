"""Published weights for tests."""

from functools import cache

import pytest

from convlens.errors import DownloadError
from convlens.models.published import PUBLISHED


@cache
def _failure(net):
    try:
        PUBLISHED[net].path(progress=False)
    except DownloadError as error:
        return str(error).splitlines()[0]
    return None


def weights_or_skip(net):
    """The file of a net's published weights, or a skipped test where the hub is out of reach."""
    if reason := _failure(net):
        pytest.skip(reason)
    return PUBLISHED[net].path()
