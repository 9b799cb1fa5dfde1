"""PyTorch's own files. They are pickles, so only `torch.load(weights_only=True)` may open them."""

import importlib.util
import io
from collections import OrderedDict
from typing import Any

from convlens.autograd import dtypes
from convlens.autograd.tensor import Tensor, wrap
from convlens.errors import DataError

MAGIC_BYTES = (b"PK\x03\x04", b"\x80\x02\x8a\n")  # the zip format, and the older one
OLDEST_SAFE_VERSION = "2.6"  # before it, a file could run code in spite of weights_only


def load(name: str, content: bytes) -> Any:
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch is None or torch.__version__ < OLDEST_SAFE_VERSION:  # it compares as a version
        raise DataError(
            f"{name} looks like one of PyTorch's own files, a pickle, and reading one safely takes "
            f'PyTorch {OLDEST_SAFE_VERSION} or later.\n  Run pip install "convlens[torch]", or '
            "convert it where PyTorch is installed: "
            "safetensors.torch.save_file(torch.load(path), 'weights.safetensors')."
        )
    try:
        return _converted(torch.load(io.BytesIO(content), "cpu", weights_only=True), torch.Tensor)
    except MemoryError:
        raise
    except Exception as error:  # PyTorch's message would advise turning the protection off
        raise DataError(
            f"{name} is damaged, or is a pickle of more than weights, such as a whole model. "
            "convlens does not open those, because they can run code.\n"
            "  Save only the weights: torch.save(model.state_dict(), path)."
        ) from error


def from_pytorch(tensor: Any) -> Tensor:
    """A copy of a PyTorch tensor."""
    if tensor.is_floating_point() and str(tensor.dtype) not in ("torch.float16", "torch.float64"):
        tensor = tensor.float()  # NumPy lacks bfloat16
    array = tensor.numpy(force=True)
    return wrap(array.astype(dtypes.as_dtype(array.dtype), order="C"))


def _converted(value: Any, tensor_type: type) -> Any:
    if isinstance(value, tensor_type):
        return from_pytorch(value)
    if isinstance(value, dict):
        pairs = [(key, _converted(item, tensor_type)) for key, item in value.items()]
        return OrderedDict(pairs) if isinstance(value, OrderedDict) else dict(pairs)
    if isinstance(value, list | tuple):
        items = [_converted(item, tensor_type) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value
