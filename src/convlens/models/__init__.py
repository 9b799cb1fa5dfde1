"""Built-in networks. Each takes the shape of an image, (C, H, W), and the number of classes."""

from typing import TYPE_CHECKING, Any

from convlens.models.classics import bn_cnn, lenet5, mlp, one_block, two_block
from convlens.models.defaults import digit_cnn, grey_cnn, photo_cnn
from convlens.nn.missing import MissingNameError

__all__ = [
    "bn_cnn",
    "digit_cnn",
    "grey_cnn",
    "lenet5",
    "mlp",
    "one_block",
    "photo_cnn",
    "two_block",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise MissingNameError(f"convlens lacks models.{name}.\n  It has {', '.join(__all__)}.")
