"""Finding the images that are copies of one another."""

import numpy as np
from numpy.typing import NDArray

from convlens.data.fingerprints import fingerprints
from convlens.data.store import Images


def near_duplicates(images: Images) -> NDArray[np.int64]:
    """A group number for each image, equal for copies."""
    return np.unique(fingerprints(images), return_inverse=True)[1]
