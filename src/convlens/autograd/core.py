"""The Tensor: an array, or a promise of one, that remembers how it was computed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.autograd import recording, tape, views
from convlens.autograd.storage import Storage
from convlens.errors import DtypeError, GradientError, ShapeError
from convlens.graph.operation import Array, Shape

if TYPE_CHECKING:
    from convlens.autograd.recording import Recording

FLOAT32 = np.dtype(np.float32)


class Tensor:
    """A multi-dimensional array with PyTorch's names."""

    # Class-level defaults keep the making of a tensor down to a few assignments.
    _shape: Shape
    _array: Array | None = None  # None while the tensor waits in a recording
    _storage: Storage
    _requires_grad = False
    _grad_fn: tape.Step | None = None
    _grad: Tensor | None = None
    _hooks: tape.Hooks | None = None  # a leaf's; other tensors' hooks are on their step
    _view: views.View | None = None
    _recording: Recording | None = None
    _node = 0  # its index in that recording
    _aliased = False  # it is a recorded view, or has one

    def __init__(self, data: Any = ()) -> None:
        self._hold(np.array(data, np.float32), Storage())

    def _hold(self, array: Array, storage: Storage) -> None:
        self._array, self._shape, self._storage = array, array.shape, storage

    @property
    def dtype(self) -> np.dtype[Any]:
        return FLOAT32 if self._array is None else self._array.dtype

    @property
    def requires_grad(self) -> bool:
        if self._view is not None:
            views.refresh(self)
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if value == self.requires_grad:
            return
        if self.grad_fn is not None:
            raise GradientError(
                "requires_grad can be changed only on a leaf, and this tensor was computed.\n"
                "  Use tensor.detach() to get one that needs no gradient."
            )
        if value and self.dtype.kind != "f":
            raise DtypeError(
                f"Only floating-point tensors can have gradients, and this one is {self.dtype}.\n"
                "  Convert it with tensor.float()."
            )
        self._requires_grad, self._view = bool(value), None

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> tape.Step | None:
        recording.read(self, as_value=False)
        if self._view is not None:
            views.refresh(self)
        return self._grad_fn

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None and (value._shape, value.dtype) != (self._shape, self.dtype):
            raise ShapeError(
                f"A gradient must match its tensor, {self._shape} of {self.dtype}, "
                f"but got {value._shape} of {value.dtype}."
            )
        self._grad = value

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        array = recording.read(value)
        recording.read(self)
        self._hold(array, value._storage)
        self._view = None

    def detach(self) -> Tensor:
        """The same memory, with no history."""
        return recording.detach(self)

    def numpy(self, *, force: bool = False) -> Array:
        """The same memory as a NumPy array."""
        if self.requires_grad and recording.state.grad_enabled and not force:
            raise GradientError(
                "numpy() cannot follow gradients, and this tensor requires them.\n"
                "  Use tensor.detach().numpy()."
            )
        array = recording.read(self)
        return self._storage.lend(array)

    def backward(self, gradient: Tensor | None = None, retain_graph: bool | None = None) -> None:
        """Adds this tensor's gradient to the `.grad` of every leaf that it was computed from."""
        tape.backward(self, gradient, bool(retain_graph))

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> tape.Handle:
        """Calls `hook` with this tensor's gradient. What it returns replaces the gradient."""
        return tape.add_hook(self, hook)

    def retain_grad(self) -> None:
        """Fills `.grad` although this tensor is not a leaf."""
        tape.retain_grad(self)


def wrap(array: Array, storage: Storage | None = None) -> Tensor:
    """A tensor on `array` itself. Without a storage, nothing else may write to the array."""
    tensor = Tensor.__new__(Tensor)
    tensor._array = array
    tensor._shape = array.shape
    tensor._storage = storage or Storage()
    return tensor
