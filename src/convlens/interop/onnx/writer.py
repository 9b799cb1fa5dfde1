"""Collects the nodes and the arrays of an ONNX graph."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from convlens.graph.operation import Array, Shape
from convlens.interop.snapshot import PerBatch

INPUT_NAME = "input"


class Value(NamedTuple):
    """A tensor in the file. A converter's operands know their shape, for a batch of two."""

    name: str
    shape: Shape = ()


class Writer:
    """`w("Relu", x)` adds a node, and gives its output.

    An input is a `Value`, None, an array, a list of sizes, or a number of `number_type`.
    """

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.arrays: list[Any] = []
        self.scope = ""  # the path of the module whose nodes are being written
        self.number_type: np.dtype[Any] = np.dtype(np.float32)
        self._counts: Counter[str] = Counter()

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        names = [self._input_name(value) for value in inputs]
        while names and not names[-1]:
            names.pop()
        name = self._new_name(kind)
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Value(name)

    def array(self, array: Array, name: str | None = None) -> Value:
        name = name or self._new_name("constant")
        self.arrays.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return Value(name, array.shape)

    def cast(self, x: Any, dtype: Any) -> Value:
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _new_name(self, kind: str) -> str:
        name = f"/{self.scope}/{kind}" if self.scope else f"/{kind}"
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name}_{self._counts[name]}"

    def _input_name(self, value: Any) -> str:
        if value is None or isinstance(value, Value):
            return value.name if value else ""
        if isinstance(value, PerBatch):
            return self.cast(self("Squeeze", [value]), self.number_type).name
        if isinstance(value, list | tuple):
            return self._sizes(value).name
        is_array = isinstance(value, np.ndarray)
        return self.array(value if is_array else np.array(value, self.number_type)).name

    def _sizes(self, sizes: Any) -> Value:
        if not any(isinstance(size, PerBatch) for size in sizes):
            return self.array(np.array(sizes, np.int64))
        rules = [size if isinstance(size, PerBatch) else PerBatch(0, size) for size in sizes]
        batch = self("Shape", Value(INPUT_NAME), end=1)
        scaled = self("Mul", batch, [rule.factor for rule in rules])
        return self("Add", scaled, [rule.offset for rule in rules])
