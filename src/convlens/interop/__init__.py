"""Models to and from PyTorch and ONNX. Each library is imported only when it is needed."""

from typing import Any

from convlens import nn
from convlens.graph.operation import Shape
from convlens.interop.extras import require_extra

__all__ = ["to_torch"]


def to_torch(model: nn.Module, input_shape: Shape) -> Any:
    """A trainable `torch.nn.Module` with a copy of the weights, under the same state dict keys.

    It takes batches of any size of `input_shape`, which has no batch axis.
    """
    require_extra("torch", "to_torch")
    from convlens.interop.torch_module import TorchGraph

    return TorchGraph(model, input_shape)
