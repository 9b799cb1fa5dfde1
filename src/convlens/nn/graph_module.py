"""Stores a model as data, and runs it again without the code that defined it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from convlens.autograd import Tensor, wrap
from convlens.autograd.recording import count_batch
from convlens.autograd.tracing import checked_input_shape, trace
from convlens.errors import RunError, ShapeError
from convlens.graph import serialize, settings
from convlens.graph.ir import CONSTANT, Ref, map_output
from convlens.graph.operation import Array
from convlens.nn.arguments import shape_of
from convlens.nn.freezing import FORMAT, MODES, EvaluationOnlyError, freeze
from convlens.nn.module import Module
from convlens.nn.parameter import Parameter
from convlens.nn.programs import Place, Program, cut

__all__ = ["GraphModule", "freeze", "thaw"]

CACHED_BATCH_SIZES = 16


class Part(Module):
    """Stands in for one module of the original. It can be hooked, frozen, called or replaced."""

    _model: GraphModule
    _path = ""
    _description = ""

    def forward(self, *inputs: Tensor, program: Program | None = None) -> Any:
        if program is None:
            program = self._first_program(inputs)
        elif program.training != self.training:
            program = self._in_own_mode(program)
        results = program.run(inputs, _call)
        if program.trains_batch_norm and results:
            count = self._own_buffers.get("num_batches_tracked")
            if count is not None:
                count_batch(count, results[0])
        return results[0] if len(results) == 1 else tuple(results)

    def _own_programs(self, batch: int) -> list[Program]:
        programs, _ = self._model._replay(self.training, batch)
        return [program for program in programs if program.path == self._path]

    def _first_program(self, inputs: tuple[Tensor, ...]) -> Program:
        shape = shape_of(type(self).__name__, inputs[0]) if inputs else ()
        for program in self._own_programs(shape[0]) if shape else []:
            if len(program.arguments) == len(inputs):
                return program
        raise RunError(
            f"The stored graph never calls '{self._path}' with {len(inputs)} batch(es) as input.\n"
            "  Call the whole model, and watch this part with register_forward_hook."
        )

    def _in_own_mode(self, other: Program) -> Program:
        """The same call in this part's mode, for a model that is only partly in training."""
        for program in self._own_programs(other.batch)[other.turn : other.turn + 1]:
            counts = (len(program.arguments), len(program.results))
            if counts == (len(other.arguments), len(other.results)):
                return program
        return other

    def __getitem__(self, key: int | str) -> Module:
        """A child by position or by name, as in a Sequential or a ModuleDict."""
        return self._children[key] if isinstance(key, str) else [*self._children.values()][key]

    def extra_repr(self) -> str:
        return self._description


def _call(program: Program, *inputs: Tensor) -> Any:
    assert program.place is not None
    module = getattr(*program.place)
    is_original = isinstance(module, Part) and module._path == program.path
    output = module(*inputs, program=program) if is_original else module(*inputs)
    return (output,) if len(program.results) == 1 else output


@functools.lru_cache(maxsize=1024)
def _part_class(name: str) -> type[Part]:
    """Parts carry their original's class name, which `print`, errors and the summary show."""
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not the name of a class")
    return type(name, (Part,), {"__module__": __name__})


class GraphModule(Part):
    """A model that replays a stored graph, with the original's module paths and state dict keys.

    It takes batches of any size, of the `input_shape` that it was stored for.
    """

    def __init__(self, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        super().__init__()
        # Into __dict__, so that the model does not become its own child.
        vars(self).update(_model=self, _replays={}, _forms=copy.deepcopy(description["graphs"]))
        self._input_shape = checked_input_shape(description["input_shape"])
        self._places: dict[str, Place] = {}
        self._add_parts(description["modules"])
        self._add_tensors(description["tensors"], arrays)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self._input_shape

    def forward(self, x: Tensor) -> Any:  # type: ignore[override]
        shape = shape_of("The model", x)
        if shape[1:] != self._input_shape:
            sizes = ", ".join(map(str, self._input_shape))
            repair = "Resize the input, or save the original model again for this size."
            if shape == self._input_shape:
                repair = "Make one input a batch with x.unsqueeze(0)."
            raise ShapeError(f"This model was stored for (N, {sizes}) but got {shape}.\n  {repair}")
        programs, output = self._replay(self.training, shape[0])
        results = iter(programs[0].run([x], _call))
        return map_output(lambda value: next(results) if isinstance(value, Ref) else value, output)

    def _replay(self, training: bool, batch: int) -> tuple[list[Program], Any]:
        replay = self._replays.get((training, batch))
        if replay is None:
            form = self._forms[MODES[training]]
            if "refused" in form:
                raise EvaluationOnlyError(form["refused"])
            with _reporting_damage():
                graph = serialize.decode(form, batch, self._module_paths, self._tensor_names)
                replay = cut(graph, self._places.__getitem__, training, batch), graph.output
            if len(self._replays) >= CACHED_BATCH_SIZES:
                self._replays.clear()
            self._replays[training, batch] = replay
        return replay

    def _add_parts(self, modules: Mapping[str, Any]) -> None:
        self._module_paths = set(modules)
        for path, form in modules.items():
            if "same_as" in form:
                part = getattr(*self._places[form["same_as"]])
            else:
                part = _part_class(form["type"])()
                vars(part).update(_model=self, _path=path, _description=str(form["settings"]))
            owner, name = self._new_place(path)
            if not isinstance(part, Part) or owner in part.modules():
                raise ValueError(f"{path!r} is the same as something that it cannot be")
            owner.add_module(name, part)

    def _add_tensors(self, tensors: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        self._tensor_names = set(tensors)
        for key, form in tensors.items():
            if "same_as" in form:
                tensor = getattr(*self._places[form["same_as"]])
            else:
                tensor = _tensor(key, form, arrays)
            owner, name = self._new_place(key)
            if isinstance(tensor, Parameter):
                owner.register_parameter(name, tensor)
            else:
                owner.register_buffer(name, tensor, persistent=not key.startswith(CONSTANT))

    def _new_place(self, key: str) -> Place:
        path, _, name = key.rpartition(".")
        owner = getattr(*self._places[path]) if path else self
        if not isinstance(owner, Part) or hasattr(owner, name):
            raise ValueError(f"nothing can be named {key!r}")
        self._places[key] = owner, name
        return owner, name


def _tensor(key: str, form: Mapping[str, Any], arrays: Mapping[str, Array]) -> Tensor:
    if key not in arrays:
        raise ValueError(f"its weights lack {key!r}")
    array = np.array(arrays[key], order="C")
    found, expected = (list(array.shape), array.dtype.name), (form["shape"], form["dtype"])
    if found != expected or array.dtype.name not in settings.DTYPES:
        raise ValueError(f"{key!r} should be {expected} but is {found}")
    if form["kind"] == "parameter":
        return Parameter(wrap(array), bool(form["requires_grad"]))
    return wrap(array)


def thaw(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> GraphModule:
    """The model that `freeze` described. `arrays` holds its state dict and its constants.

    Like any new module, it starts in training mode.
    """
    version = description.get("format") if isinstance(description, Mapping) else None
    if isinstance(version, int) and version > FORMAT:
        raise RunError(
            f"This graph has format {version}, and this version of convlens reads up to {FORMAT}.\n"
            "  Upgrade convlens."
        )
    with _reporting_damage():
        if version != FORMAT:
            raise ValueError("it has no format number")
        model = GraphModule(description, arrays)
        for training, mode in MODES.items():
            if not training or "refused" not in model._forms[mode]:
                trace(model, (2, *model.input_shape), training)
    return model


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except RunError:
        raise
    except Exception as error:  # whatever a damaged file makes go wrong, the repair is the same
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        first_line = problem.partition("\n")[0].rstrip(".")
        raise RunError(
            f"The stored graph is damaged: {first_line}.\n"
            "  Restore the files from a copy, or save the model again."
        ) from error
