"""Reads an ONNX file into plain values. It is data: nothing in it is run, or can name a file
outside its own folder."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from convlens.errors import DataError
from convlens.graph.operation import Array


class OnnxNode(NamedTuple):
    kind: str
    inputs: list[str]  # "" where an optional one is left out
    outputs: list[str]
    attributes: dict[str, Any]


class OnnxFile(NamedTuple):
    opset: int
    nodes: list[OnnxNode]
    arrays: dict[str, Array]
    inputs: dict[str, list[int | None]]  # each one's sizes, with None for a free one
    outputs: list[str]
    takes_floats: bool
    metadata: dict[str, str]


def read_file(path: Path) -> OnnxFile:
    if not path.is_file():
        raise DataError(f"There is no ONNX file {path}.\n  Check the path.")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    graph = model.graph
    if not graph.output:
        raise DataError(f"{path} is damaged, or is not an ONNX file.\n  Export it again.")
    arrays = {tensor.name: _array(tensor, path) for tensor in graph.initializer}
    inputs = {x.name: x.type.tensor_type for x in graph.input if x.name not in arrays}
    types = [helper.tensor_dtype_to_np_dtype(x.elem_type) for x in inputs.values()]
    return OnnxFile(
        opset=max((x.version for x in model.opset_import if _is_standard(x.domain)), default=0),
        nodes=[_node(node, path) for node in graph.node],
        arrays=arrays,
        inputs={
            name: [axis.dim_value if axis.dim_value > 0 else None for axis in x.shape.dim]
            for name, x in inputs.items()
        },
        outputs=[output.name for output in graph.output],
        takes_floats=all(dtype.kind == "f" for dtype in types),
        metadata={entry.key: entry.value for entry in model.metadata_props},
    )


def numpy_type(code: int) -> np.dtype[Any]:
    """convlens's layers compute in float32, whatever the file's own precision."""
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
    return np.dtype(np.float32) if "float" in dtype.name else dtype


def _is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def _node(node: Any, path: Path) -> OnnxNode:
    attributes = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = _array(value, path)
        attributes[attribute.name] = value.decode() if isinstance(value, bytes) else value
    kind = node.op_type if _is_standard(node.domain) else f"{node.domain}.{node.op_type}"
    return OnnxNode(kind, list(node.input), list(node.output), attributes)


def _array(tensor: Any, path: Path) -> Array:
    is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
    array = _external_array(tensor, path) if is_external else numpy_helper.to_array(tensor)
    return array.astype(numpy_type(tensor.data_type))


def _external_array(tensor: Any, path: Path) -> Array:
    facts = {entry.key: entry.value for entry in tensor.external_data}
    folder = path.parent.resolve()
    file = (folder / facts["location"]).resolve()
    if not file.is_relative_to(folder):
        raise DataError(
            f"{path} keeps its weights in {facts['location']!r}, which is outside its folder. "
            "convlens does not read there.\n  Export it again, with the weights beside it."
        )
    dtype, count = helper.tensor_dtype_to_np_dtype(tensor.data_type), math.prod(tensor.dims)
    offset = int(facts.get("offset", 0))
    if not file.is_file() or not 0 <= offset <= file.stat().st_size - count * dtype.itemsize:
        raise DataError(
            f"{path} keeps its weights in {facts['location']!r}, which is missing or cut short.\n"
            "  Copy that file with it."
        )
    return np.fromfile(file, dtype, count, offset=offset).reshape(tuple(tensor.dims))
