"""Saves tensors, and checkpoints that hold them, as safetensors files.

The tensors are the file's own entries. The dicts, lists and plain values around them are JSON in
its metadata. Loading therefore runs no code.
"""

from __future__ import annotations

import io
import json
import os
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from convlens import files
from convlens.autograd import dtypes, pytorch_files
from convlens.autograd.recording import read
from convlens.autograd.size import Size
from convlens.autograd.tensor import Tensor, wrap
from convlens.errors import ArgumentError, DataError, UnsupportedError
from convlens.graph.operation import Array

File = str | os.PathLike[str] | IO[bytes]
_STRUCTURE = "convlens.structure"
_SEQUENCES: dict[str, Any] = {"size": Size, "list": list, "tuple": tuple, "set": set}


def save(obj: Any, f: File) -> None:
    """Writes a tensor, a state dict, or nested dicts and lists of those and plain values."""
    import safetensors.numpy

    arrays: dict[str, Array] = {}
    structure = json.dumps(_encoded(obj, "", arrays))
    content = safetensors.numpy.save(arrays, {_STRUCTURE: structure})
    if isinstance(f, str | os.PathLike):
        if not files.real(Path(f)).parent.is_dir():
            raise FileNotFoundError(
                f"{f} cannot be saved: there is no folder {Path(f).parent}.\n  Make it first."
            )
        files.write_whole({Path(f): content})
    else:
        _binary(f, "wb").write(content)


def load(f: File, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """What `save` wrote; or, from any other safetensors file, a dict of its tensors.

    PyTorch's own files are read by PyTorch, if it is installed, always with `weights_only=True`.
    Neither option can change the result: every tensor is on the CPU, and no code is ever run.
    """
    import safetensors.numpy

    is_path = isinstance(f, str | os.PathLike)
    content = Path(f).read_bytes() if isinstance(f, str | os.PathLike) else _binary(f, "rb").read()
    name = str(f) if is_path else "This file"
    if content.startswith(pytorch_files.MAGIC_BYTES):
        return pytorch_files.load(name, content)
    try:
        arrays = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise _unreadable(name, error) from None
    except (KeyError, TypeError) as error:
        raise DataError(
            f"{name} holds a type of number that convlens lacks, {error}.\n  Save it as float32."
        ) from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    structure = (header.get("__metadata__") or {}).get(_STRUCTURE)
    try:
        if structure is None:
            return {key: _tensor(arrays[key]) for key in header if key in arrays}
        return _decoded(json.loads(structure), arrays)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _unreadable(name, error) from None


def _encoded(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """`value` for JSON: itself if plain, otherwise [kind, contents]. Arrays go to `arrays`."""
    if isinstance(value, Tensor):
        kind = "leaf" if value.requires_grad else "tensor"
        return [kind, _stored(read(value), path, arrays)]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "buif":
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return [kind, _stored(value, path, arrays)]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return ["words", value.tolist()]
    if isinstance(value, np.dtype) and value in dtypes.NAMES:
        return ["dtype", value.name]
    if isinstance(value, Mapping):
        pairs = [
            [_encoded(key, path, arrays), _encoded(item, _joined(path, key), arrays)]
            for key, item in value.items()
        ]
        return ["ordered" if isinstance(value, OrderedDict) else "dict", pairs]
    for kind, container in _SEQUENCES.items():
        if isinstance(value, container):
            return [
                kind,
                [_encoded(x, _joined(path, at), arrays) for at, x in enumerate(value)],
            ]
    raise _unsaveable(value, path)


def _decoded(value: Any, arrays: dict[str, Array]) -> Any:
    if not isinstance(value, list):
        return value
    kind, contents = value
    match kind:
        case "tensor" | "leaf":
            return _tensor(arrays[contents]).requires_grad_(kind == "leaf")
        case "array":
            return arrays[contents].copy()
        case "scalar":
            return arrays[contents][()]
        case "words":
            return np.array(contents, str)
        case "dtype":
            return dtypes.as_dtype(np.dtype(contents))
        case "dict" | "ordered":
            pairs = [(_decoded(key, arrays), _decoded(item, arrays)) for key, item in contents]
            return OrderedDict(pairs) if kind == "ordered" else dict(pairs)
    return _SEQUENCES[kind](_decoded(item, arrays) for item in contents)


def _tensor(array: Array) -> Tensor:
    return wrap(array.astype(dtypes.as_dtype(array.dtype)))


def _joined(path: str, key: Any) -> str:
    return f"{path}.{key}" if path else str(key)


def _stored(array: Any, path: str, arrays: dict[str, Array]) -> str:
    """Names an array after its path in the checkpoint, so that a state dict keeps its keys."""
    name = path or "tensor"
    while name in arrays or name == "__metadata__":
        name += "'"
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return name


def _binary(file: Any, mode: str) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, "write" if mode == "wb" else "read"):
        raise ArgumentError(
            f"Expected a path, or a file opened with {mode!r}, but got {type(file).__name__}.\n"
            "  Write save(checkpoint, path) and load(path)."
        )
    return file


def _unsaveable(value: Any, path: str) -> UnsupportedError:
    what = f"a {type(value).__name__}" + (f" (at {path!r})" if path else "")
    if hasattr(value, "state_dict"):
        repair = (
            "Save its state_dict(), and restore that with load_state_dict(load(path)). "
            "For a model that opens without its code, use save_run()."
        )
    else:
        repair = "Save tensors, arrays, numbers and text, in dicts, lists and tuples."
    return UnsupportedError(
        f"save() cannot store {what}: its files hold data, and never code.\n  {repair}"
    )


def _unreadable(name: str, error: Exception) -> DataError:
    return DataError(
        f"{name} is damaged, or is not a safetensors file ({error}).\n"
        "  Save it again with save(), or fetch it again."
    )
