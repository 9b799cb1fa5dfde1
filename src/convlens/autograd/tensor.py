"""The Tensor: an array, or a promise of one, that remembers how it was computed."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from convlens.autograd import arguments, devices, recording, tape, views
from convlens.autograd.ops import arithmetic, conversion, creation, sampling
from convlens.autograd.ops.methods import Methods
from convlens.autograd.size import Size
from convlens.autograd.storage import Storage
from convlens.errors import DtypeError, GradientError, ShapeError, UnsupportedError
from convlens.graph.operation import Array, Shape

if TYPE_CHECKING:
    from convlens.autograd.recording import Recording

FLOAT32 = np.dtype(np.float32)


class Tensor(Methods):
    """A multi-dimensional array with PyTorch's names."""

    # Class-level defaults keep the making of a tensor down to a few assignments.
    _shape: Shape
    _array: Array | None = None  # None while the tensor waits in a recording
    _storage: Storage
    _requires_grad = False
    _grad_fn: tape.GradFn | None = None
    _grad: Tensor | None = None
    _hooks: tape.Hooks | None = None  # a leaf's; other tensors' hooks are on their step
    _view: views.View | None = None
    _recording: Recording | None = None
    _node = 0  # its index in that recording
    _aliased = False  # it is a recorded view, or has one
    _is_from_input = True  # as a leaf: it is not a module's parameter

    device = devices.CPU
    is_cuda = False

    def __init__(self, *data: Any) -> None:
        """Tensor([1, 2]) holds these values as float32; Tensor(1, 2) has this shape.

        A tensor or a float32 array shares its memory with the result.
        """
        is_alias = len(data) == 1 and isinstance(data[0], Tensor)
        source = data[0][...] if is_alias else conversion.FloatTensor(*data)
        recording.read(source, as_value=is_alias)
        vars(self).update(vars(source))

    def _hold(self, array: Array, storage: Storage) -> None:
        self._array, self._shape, self._storage = array, array.shape, storage

    @property
    def dtype(self) -> np.dtype[Any]:
        return FLOAT32 if self._array is None else self._array.dtype

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Size | int:
        if dim is None:
            return Size(self._shape)
        if not self._shape:
            raise arguments.OutOfRangeError(f"A single number has no dim {dim}.")
        return self._shape[arguments.axis(dim, self._shape)]

    def dim(self) -> int:
        return len(self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def numel(self) -> int:
        return math.prod(self._shape)

    ndimension, nelement = dim, numel

    def element_size(self) -> int:
        return self.dtype.itemsize

    def stride(self, dim: int | None = None) -> Any:
        """How many cells apart in memory the neighbours on each axis are."""
        array = recording.read(self, as_value=False)
        strides = tuple(step // array.itemsize for step in array.strides)
        return strides if dim is None else strides[arguments.axis(dim, self._shape)]

    def data_ptr(self) -> int:
        return recording.read(self, as_value=False).__array_interface__["data"][0]

    def is_floating_point(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def T(self) -> Tensor:
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def cpu(self) -> Self:
        return self

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other.dtype)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        return arithmetic.where(condition, self, other)

    def new_tensor(self, data: Any, **options: Any) -> Tensor:
        return creation.tensor(data, **sampling.like(self, options))

    def new_full(self, size: Sequence[int], fill_value: float, **options: Any) -> Tensor:
        return creation.full(size, fill_value, **sampling.like(self, options))

    def new_zeros(self, *sizes: Any, **options: Any) -> Tensor:
        return creation.zeros(*sizes, **sampling.like(self, options))

    def new_ones(self, *sizes: Any, **options: Any) -> Tensor:
        return creation.ones(*sizes, **sampling.like(self, options))

    new_empty = new_zeros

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

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> tape.GradFn | None:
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
        if value is not None:
            arguments.require_tensor("grad", value)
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
        arguments.require_tensor("data", value)
        if self._requires_grad and value.dtype.kind != "f":
            raise DtypeError(
                f"A tensor that requires grad cannot be given data of type {value.dtype}.\n"
                "  Convert the data with x.float()."
            )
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

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Adds this tensor's gradient to the `.grad` of every leaf that it was computed from."""
        refuse_second_order(create_graph)
        tape.backward(self, gradient, bool(retain_graph))

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> tape.Handle:
        """Calls `hook` with this tensor's gradient. What it returns replaces the gradient."""
        return tape.add_hook(self, hook)

    def retain_grad(self) -> None:
        """Fills `.grad` although this tensor is not a leaf."""
        tape.retain_grad(self)

    def __len__(self) -> int:
        if not self._shape:
            raise DtypeError(
                "This tensor is a single number, so it has no length and no items.\n"
                "  Get the number with x.item(). squeeze() on a batch of one can cause this."
            )
        return self._shape[0]

    def __reversed__(self) -> Iterator[Tensor]:
        return iter(self.flip(0))

    def __contains__(self, value: Any) -> bool:
        return bool(self.eq(value).any())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __pos__(self) -> Self:
        return self

    def __rmatmul__(self, other: Any) -> Tensor:
        return creation.as_tensor(other) @ self

    def __getstate__(self) -> dict[str, Any]:
        """What a copy or a pickle keeps: values, `requires_grad` and the user's attributes."""
        array = recording.read(self)
        added = {name: value for name, value in vars(self).items() if name not in _OWN_FIELDS}
        return added | {"_array": array, "_requires_grad": self.requires_grad}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold(np.array(state["_array"], order="C"), Storage())

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(self.__getstate__())
        twin._hold(recording.read(self), self._storage)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            raise GradientError(
                "deepcopy() cannot copy the history of a computed tensor.\n"
                "  Use x.detach().clone(), or x.clone() to let gradients flow back."
            )
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        twin._grad = copy.deepcopy(self._grad, memo)
        return twin

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(
                f"convlens lacks Tensor.{name}.\n"
                f"  {_HINTS.get(name, 'See docs/differences.md for what it leaves out.')}"
            )


_OWN_FIELDS = {*Tensor.__annotations__, "_requires_grad", "_node", "_aliased"}
_HINTS = {
    "astype": "That is NumPy's name. Use x.to(dtype), or x.numpy().astype(...).",
    "copy": "That is NumPy's name. Use x.clone().",
}


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


def refuse_second_order(create_graph: bool) -> None:
    if create_graph:
        raise UnsupportedError(
            "convlens lacks create_graph=True: it cannot take the gradient of a gradient.\n"
            "  To call backward() twice on one graph, use retain_graph=True."
        )


def wrap(array: Array, storage: Storage | None = None) -> Tensor:
    """A tensor on `array` itself. Without a storage, nothing else may write to the array."""
    tensor = Tensor.__new__(Tensor)
    tensor._array = array
    tensor._shape = array.shape
    tensor._storage = storage or Storage()
    return tensor
