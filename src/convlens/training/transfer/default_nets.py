"""Which pretrained net training starts from, if the user names none. docs/defaults.md says why."""

from typing import Any

import numpy as np

from convlens.data import Data
from convlens.models.published import PUBLISHED
from convlens.runs.opening import File, read_weights
from convlens.runs.progress import Progress

PHOTO_NET, PHOTO_SIDE = "efficientnet_b0", 192
PHOTO_SHAPE = (3, PHOTO_SIDE, PHOTO_SIDE)
SMALL_PHOTO_NET = "mobilenet_v3_large"
FALLBACK_NET = "resnet18"
MIN_SMALL_PHOTO = 24
# Their values mean something else to a last layer than to a net that learns from scratch.
SCRATCH_CHOICES = ("epochs", "lr", "batch_size", "optimizer")

MEASURED_IMAGES = 64
MIN_GREY_LEVELS = 32  # a drawing has fewer
MAX_ROUGHNESS = 0.8  # of noise it is 1.3, and of a 32 × 32 photo about 0.3


def default_net(is_small: bool, weights: File | None, progress: Progress) -> str:
    """For a job that is certain to start from a pretrained net."""
    if weights:
        return net_of(weights)
    net = SMALL_PHOTO_NET if is_small else PHOTO_NET
    if PUBLISHED[FALLBACK_NET].is_cached() and not PUBLISHED[net].is_available():
        progress.notice(f"{_unavailable(net)}, so training starts from {FALLBACK_NET}.")
        return FALLBACK_NET
    return net


def net_of(weights: File) -> str:
    """Which of the default nets a state dict is for."""
    state = read_weights(weights, FALLBACK_NET)
    last_layers = {"features.8.0.weight": PHOTO_NET, "features.16.0.weight": SMALL_PHOTO_NET}
    return next((net for key, net in last_layers.items() if key in state), FALLBACK_NET)


def net_for_small_images(
    data: Data, choices: dict[str, Any], on_one_cpu: bool, progress: Progress
) -> str | None:
    """The net for images that could also train one from scratch. None means to do that."""
    if "pretrained" in choices or data.shape[0] != 3 or not looks_like_photos(data):
        return None
    if given := [name for name in SCRATCH_CHOICES if name in choices]:
        progress.notice(
            f"With --{given[0].replace('_', '-')}, a net learns from scratch. On small photos, "
            "--pretrained is usually quicker and more accurate."
        )
    elif not on_one_cpu:
        progress.notice("A net learns from scratch. --fine-tune is usually more accurate.")
    elif not PUBLISHED[SMALL_PHOTO_NET].is_available():
        progress.notice(
            f"{_unavailable(SMALL_PHOTO_NET)}, so a net learns from scratch. That is usually "
            "slower and less accurate: connect to the internet once, to have them cached."
        )
    else:
        return SMALL_PHOTO_NET
    return None


def looks_like_photos(data: Data) -> bool:
    """Whether a typical image has many shades, and changes little from one pixel to the next.

    What a net learned from ImageNet is of less use on drawings, patterns or noise.
    """
    if min(data.shape[1:]) < MIN_SMALL_PHOTO:
        return False
    rows = np.unique(np.linspace(0, len(data.train) - 1, MEASURED_IMAGES).astype(np.intp))
    greys = data.train.images[rows].mean(axis=3).round()
    if np.median([len(np.unique(grey)) for grey in greys]) < MIN_GREY_LEVELS:
        return False
    steps = sum(np.abs(np.diff(greys, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2)) / 2
    spreads = np.abs(greys - greys.mean(axis=(1, 2), keepdims=True)).mean(axis=(1, 2))
    return bool(np.median(steps - MAX_ROUGHNESS * spreads) < 0)


def _unavailable(net: str) -> str:
    return f"The pretrained weights of {net} are not on this computer and could not be downloaded"
