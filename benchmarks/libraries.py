"""Builds a benchmark net and its input in either library. For the contestants' processes."""

import importlib
from typing import Any

from nets import AWKWARD, IMAGENET, IMAGENET_BATCH, NETS
from varied_nets import VARIED
from worker import cores

_OWN = NETS | AWKWARD | VARIED


def load(side: str, threads: int | None = None) -> Any:
    """convlens for the side of that name, and PyTorch for any other."""
    library = importlib.import_module("convlens" if side == "convlens" else "torch")
    library.set_num_threads(threads or cores())
    library.manual_seed(0)
    return library


def batch_shape(name: str) -> tuple[int, ...]:
    return IMAGENET_BATCH if name in IMAGENET else _OWN[name].batch


def classes(name: str) -> int:
    return 1000 if name in IMAGENET else _OWN[name].classes


def build(library: Any, name: str) -> Any:
    if name not in IMAGENET:
        return _OWN[name].build(library.nn)
    if library.__name__ == "convlens":
        return getattr(library.models, name)()
    from peers import allow_torchvision

    allow_torchvision()
    return getattr(importlib.import_module("torchvision.models"), name)()


def channels_last(torch: Any, model: Any, images: Any) -> tuple[Any, Any]:
    if images.dim() != 4:
        return model, images
    layout = torch.channels_last
    return model.to(memory_format=layout), images.contiguous(memory_format=layout)
