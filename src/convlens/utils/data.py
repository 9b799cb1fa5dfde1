"""Stands in for `torch.utils.data`."""

import sys
from typing import TYPE_CHECKING

from convlens.data.course.collate import default_collate
from convlens.data.course.datasets import (
    ConcatDataset,
    Dataset,
    Subset,
    TensorDataset,
    random_split,
)
from convlens.data.course.loader import DataLoader
from convlens.data.course.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from convlens.nn.missing import lacks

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
