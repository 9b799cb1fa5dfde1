"""Whether two nets that were tested on the same images differ by more than chance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def paired_p_value(one: NDArray[np.bool_], other: NDArray[np.bool_], groups: NDArray[Any]) -> float:
    """An exact two-sided sign-flip test on groups. For single images it is McNemar's.

    If the nets are equally good, each group's lead could as well have gone to the other net. The
    p-value is the share of those swaps that give as large a gap.

    Args:
        one, other: (seeds, images): whether each training was right on each image.
        groups: Equal for images that are not independent.

    Example:
        >>> from convlens.experiments.significance import paired_p_value
        >>> right = np.ones((1, 6), bool)
        >>> round(paired_p_value(right, ~right, np.arange(6)), 5)
        0.03125
        >>> round(paired_p_value(right, ~right, np.arange(6) // 3), 5)
        0.5
    """
    gaps = len(other) * one.sum(axis=0) - len(one) * other.sum(axis=0)  # whole numbers
    leads = np.bincount(np.unique_inverse(groups).inverse_indices, gaps).astype(int)
    sizes, counts = np.unique_counts(np.abs(leads))
    total = int(sizes @ counts)
    # The sum of the leads that go to one net is a convolution of coin tosses, so a product of FFTs.
    angles = -2j * np.pi * np.fft.rfftfreq(total + 1)
    spectrum = np.ones(len(angles), complex)
    for size, count in zip(sizes, counts, strict=True):
        spectrum *= ((1 + np.exp(size * angles)) / 2) ** count
    probabilities = np.fft.irfft(spectrum, total + 1) if total else np.ones(1)
    is_as_large = np.abs(2 * np.arange(total + 1) - total) >= abs(leads.sum())
    return float(np.clip(probabilities[is_as_large].sum(), 0, 1))
