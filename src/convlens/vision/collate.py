"""From a list of items to one batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convlens.autograd import Tensor, read, wrap
from convlens.autograd.ops.joining import stack
from convlens.errors import DtypeError, ShapeError
from convlens.graph.operation import Array

__all__ = ["default_collate"]


def default_collate(batch: Sequence[Any]) -> Any:
    """Makes a batch by stacking tensors, arrays and numbers along a new first axis.

    Tuples, lists and dictionaries are collated field by field. Strings stay as they are.

    Args:
        batch: A list of items of the same structure and shapes.

    Example:
        >>> from convlens.utils.data import default_collate
        >>> default_collate([(convlens.zeros(2), 7), (convlens.ones(2), 8)])
        [tensor([[0., 0.],
                [1., 1.]]), tensor([7, 8])]
    """
    first = batch[0]
    if isinstance(first, Tensor):
        if first.requires_grad:
            return stack(batch)
        return _stacked([read(item) if isinstance(item, Tensor) else item for item in batch])
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic | int | float):
        return _stacked(batch)
    if isinstance(first, Mapping):
        return {key: default_collate([item[key] for item in batch]) for key in first}
    if isinstance(first, Sequence):
        lengths = {len(item) for item in batch}
        if len(lengths) > 1:
            raise ShapeError(
                f"Items of lengths {sorted(lengths)} cannot share a batch.\n"
                "  Pad them to one length, or give the DataLoader a collate_fn."
            )
        columns = [default_collate(column) for column in zip(*batch, strict=True)]
        return first._make(columns) if hasattr(first, "_make") else columns
    raise _cannot_batch(type(first).__name__)


def _stacked(items: Sequence[Array | float]) -> Tensor:
    try:
        array = np.array(items, order="C")
    except ValueError:
        shapes = list(dict.fromkeys(np.shape(item) for item in items))
        raise ShapeError(
            f"Items of shapes {' and '.join(map(str, shapes[:2]))} cannot share a batch.\n"
            "  Give them one size, as with transforms.Resize((height, width)), and one number of "
            'channels, as with image.convert("RGB").'
        ) from None
    if array.dtype.kind not in "buif":
        raise _cannot_batch(f"arrays of {array.dtype}")
    return wrap(array)


def _cannot_batch(what: str) -> DtypeError:
    return DtypeError(
        f"A batch is made of tensors, arrays, numbers and strings, but the data set gave {what}.\n"
        "  For images, pass transform=transforms.ToTensor(). Otherwise check what __getitem__ "
        "returns."
    )
