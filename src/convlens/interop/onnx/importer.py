"""An ONNX file as a convlens model."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from convlens import nn
from convlens.autograd import Tensor, names, wrap
from convlens.autograd.tracing import checked_input_shape
from convlens.data import Preprocessing
from convlens.errors import ConvlensError, DataError, ShapeError, UnsupportedError
from convlens.graph.operation import Shape
from convlens.interop.composites import require
from convlens.interop.importing import ModelBuilder, OperatorCall, Values, refusing_other_arguments
from convlens.interop.onnx.import_ops import OPERATORS, counts_up_to
from convlens.interop.onnx.reader import OnnxFile, OnnxNode, read_file
from convlens.interop.snapshot import require_known
from convlens.nn.graph_module import GraphModule

OLDEST_OPSET = 7
_FIXED_BATCH = "a way to free this file's batch size. Export it with a free batch axis"
_AFFINE = ("", "weight", "bias")
# What each input of a layer is called, if the file holds its numbers.
_ROLES = {
    "Add": ("bias", "bias"),
    "BatchNormalization": (*_AFFINE, "running_mean", "running_var"),
    "Conv": _AFFINE,
    "ConvTranspose": _AFFINE,
    "Gemm": _AFFINE,
    "InstanceNormalization": _AFFINE,
    "LayerNormalization": _AFFINE,
    "MatMul": ("weight", "weight"),
    "Mul": ("weight", "weight"),
    "PRelu": _AFFINE,
}
_TAKEN_NAMES = {*dir(GraphModule), "training", *_ROLES["BatchNormalization"]}


class Imported(NamedTuple):
    """A model, and what `to_onnx` noted beside it."""

    model: GraphModule
    classes: list[str] | None
    preprocessing: Preprocessing | None
    metadata: dict[str, str]


def import_file(path: Path, input_shape: Shape | None) -> Imported:
    with _reporting_damage(path):
        file = _simplified(read_file(path))
        require_known(
            [node.kind for node in file.nodes],
            OPERATORS,
            f"{path} uses operators that convlens lacks",
            "It reads convolutional networks in floating point, as PyTorch exports them.",
        )
        require(file.opset >= OLDEST_OPSET, f"ONNX's opset {file.opset}, which {path} uses")
        shape = _input_shape(file, path, input_shape)
        model = _Importer(file).builder.finished(shape).eval()
        if "preprocessing" not in file.metadata or "input_shape" not in file.metadata:
            preprocessing = None
        else:
            preprocessing = Preprocessing.from_json(json.loads(file.metadata["preprocessing"]))
        has_classes = "classes" in file.metadata and "input_shape" in file.metadata
        classes = list(map(str, json.loads(file.metadata["classes"]))) if has_classes else None
    return Imported(model, classes, preprocessing, file.metadata)


def _input_shape(file: OnnxFile, path: Path, asked: Shape | None) -> Shape:
    if len(file.inputs) != 1 or not file.takes_floats:
        raise UnsupportedError(
            f"{path} takes {', '.join(file.inputs) or 'nothing'}, and a convlens model takes one "
            "batch of floating-point numbers."
        )
    [(_, *sizes)] = [sizes or [None] for sizes in file.inputs.values()]
    written = "x".join(str(size or "?") for size in sizes) or "any shape"
    if asked is None:
        if not sizes or None in sizes:
            raise ShapeError(
                f"{path} leaves its input open, as {written}.\n"
                "  Choose one with --input (--size in training), or with input_shape in Python."
            )
        return checked_input_shape(sizes)
    asked = checked_input_shape(asked)
    if len(sizes) == 3 and len(asked) == 2 and sizes[0]:  # only an image's size
        asked = (sizes[0], *asked)
    pairs = zip(sizes, asked, strict=False)
    if sizes and (len(sizes) != len(asked) or any(a not in (None, b) for a, b in pairs)):
        raise ShapeError(f"{path} takes an input of {written}, not {asked}.")
    return asked


def _simplified(file: OnnxFile) -> OnnxFile:
    """The same model, with each operator under the name of its converter."""
    arrays, nodes = dict(file.arrays), []
    sigmoids = {node.outputs[0]: node.inputs[0] for node in file.nodes if node.kind == "Sigmoid"}
    for node in file.nodes:
        if node.kind == "Identity" and node.inputs[0] in arrays:  # weights that happen to be equal
            arrays[node.outputs[0]] = arrays[node.inputs[0]].copy()
        elif node.kind == "Mul" and sigmoids.get(node.inputs[1]) == node.inputs[0]:
            nodes.append(node._replace(kind="SiLU", inputs=node.inputs[:1]))
        elif node.kind in ("Softmax", "LogSoftmax") and file.opset < 13:
            nodes.append(node._replace(kind=f"{node.kind}-11"))
        elif node.kind == "Split":
            counted = node.attributes | {"num_outputs": len(node.outputs)}
            nodes.append(node._replace(attributes=counted))
        else:
            nodes.append(node)
    wanted, needed = set(file.outputs), []
    for node in reversed(nodes):
        if wanted.intersection(filter(None, node.outputs)):
            wanted.update(node.inputs)
            needed.append(node)
    return file._replace(nodes=needed[::-1], arrays=arrays)


class _Importer:
    """Makes a module of each node that works on the images."""

    def __init__(self, file: OnnxFile) -> None:
        self.file, self.builder = file, ModelBuilder("OnnxModel", self._compute)
        [(self.input, sizes)] = file.inputs.items()
        self.fixed_batch = sizes[0] if sizes else None
        self.tensors = {name: wrap(array) for name, array in file.arrays.items()}
        self.from_images = {self.input}
        self.placed: set[str] = set()  # the arrays that have a key in the state dict
        self.paths: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.operators = [self._operator_call(node) for node in file.nodes]

    def _compute(self, x: Tensor) -> Any:
        values: Values = {**self.tensors, self.input: x, "": None}
        self.builder.run(self.operators, values)
        outputs = tuple(values[name] for name in self.file.outputs)
        if self.fixed_batch:
            require(all(y.ndim and y.shape[0] % x.shape[0] == 0 for y in outputs), _FIXED_BATCH)
        return outputs[0] if len(outputs) == 1 else outputs

    def _operator_call(self, node: OnnxNode) -> OperatorCall:
        run = functools.partial(self._run, node)
        if node.kind == "Shape" or self.from_images.isdisjoint(node.inputs):
            return OperatorCall(run)
        self.from_images.update(filter(None, node.outputs))
        if node.kind in ("Identity", "Dropout"):
            return OperatorCall(run)
        roles = zip(_ROLES.get(node.kind, ()), node.inputs, strict=False)
        weights = {role: name for role, name in roles if role and self._is_new_weight(name)}
        path = self._new_path(node, next(iter(weights.values()), ""))
        self.builder.add_module(path, node.kind.partition("-")[0])
        for role, name in weights.items():
            if not role.startswith("running"):
                self.tensors[name] = nn.Parameter(self.tensors[name])
            self.builder.add_tensor(f"{path}.{role}", self.tensors[name])
            self.placed.add(name)
        return OperatorCall(run, ((path, path),))

    def _is_new_weight(self, name: str) -> bool:
        array = self.file.arrays.get(name)
        is_weight = array is not None and array.dtype.kind == "f" and array.ndim > 0
        return is_weight and name not in self.placed

    def _new_path(self, node: OnnxNode, weight: str) -> str:
        """The path that the weight had in its own model, if its name tells, or one like relu_3."""
        path = weight.rpartition(".")[0]
        parts = path.split(".")
        is_valid = all(re.fullmatch(r"[^\W_]\w*", part) for part in parts)
        if not is_valid or _TAKEN_NAMES.intersection(parts):
            path = ""
        kind = node.kind.partition("-")[0].lower()
        while not path or path in self.paths:
            self.counts[kind] += 1
            path = f"{kind}_{self.counts[kind]}"
        parts = path.split(".")
        self.paths.update(".".join(parts[:end]) for end in range(1, len(parts) + 1))
        return path

    def _run(self, node: OnnxNode, values: Values) -> None:
        inputs = [values[name] for name in node.inputs]
        if self.fixed_batch and node.inputs and node.inputs[0] in self.from_images:
            inputs = _with_dynamic_batch(
                node, inputs, self.fixed_batch, values[self.input].shape[0]
            )
        settings = ", ".join(node.attributes) or "these inputs"
        with refusing_other_arguments(f"{node.kind} with {settings}"):
            results = OPERATORS[node.kind](*inputs, **node.attributes)
        results = results if isinstance(results, tuple) else (results,)
        # Further outputs, such as a pool's indices, are missed only if something reads them.
        values.update((name, x) for name, x in zip(node.outputs, results, strict=False) if name)


def _with_dynamic_batch(node: OnnxNode, inputs: list[Any], fixed: int, batch: int) -> list[Any]:
    """A file made for one batch size has that size written into its reshapes.

    Sizes are worked out for the file's batch, and then the first is scaled to the real one.
    """
    x = inputs[0]
    picks_rows = node.kind == "Gather" and node.attributes.get("axis", 0) % x.ndim == 0
    if node.kind not in ("Shape", "Reshape") and not picks_rows:
        return inputs
    require(x.ndim and x.shape[0] % batch == 0, _FIXED_BATCH)
    rows = x.shape[0] // batch * fixed
    if node.kind == "Shape":
        return [names.zeros(()).expand(rows, *x.shape[1:])]
    if picks_rows:
        require(inputs[1].ndim and counts_up_to(inputs[1], rows), _FIXED_BATCH)
        return [x, names.arange(x.shape[0]).reshape(-1, *inputs[1].shape[1:])]
    first, *rest = inputs[1].tolist()
    require(first <= 0 or first % fixed == 0, _FIXED_BATCH)
    return [x, [first // fixed * batch if first > 0 else first, *rest]]


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ConvlensError, MemoryError, OSError):
        raise
    except Exception as error:  # whatever a damaged file makes go wrong, the repair is the same
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        first_line = problem.partition("\n")[0].rstrip(".")
        raise DataError(f"{path} is damaged: {first_line}.\n  Export it again.") from error
