"""Stands in for `torch.utils.data`."""

import sys
from typing import TYPE_CHECKING

from convlens.nn.missing import lacks
from convlens.vision.collate import default_collate
from convlens.vision.datasets import (
    ConcatDataset,
    Dataset,
    Subset,
    TensorDataset,
    random_split,
)
from convlens.vision.loader import DataLoader
from convlens.vision.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
]

# Many lessons import from PyTorch's inner modules, such as torch.utils.data.sampler.
dataloader = dataset = sampler = sys.modules[__name__]
for _inner in ("dataloader", "dataset", "sampler"):
    sys.modules[f"{__name__}.{_inner}"] = sys.modules[__name__]

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacks(__name__, name)
