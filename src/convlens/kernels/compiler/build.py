"""Compiles a kernel to an object file that needs neither Numba nor Python to run."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.extending import register_jitable

from convlens.kernels import language
from convlens.kernels.compiler import pixels, system, tiles, vectors  # noqa: F401  (they register)
from convlens.kernels.compiler.types import FLOATS, LONGS, Arguments

_TYPES = {
    int: types.int64,
    float: types.float64,
    language.Floats: FLOATS,
    language.Doubles: types.CPointer(types.float64),
    language.Ints: types.CPointer(types.int32),
    language.Longs: LONGS,
    language.Address: types.int64,
}
_OPTIONS = {"error_model": "numpy", "_nrt": False, "forceinline": True}


@functools.cache
def _register(function: Callable[..., Any]) -> None:
    register_jitable(**_OPTIONS, no_cfunc_wrapper=True)(function)


def object_code(
    function: Callable[..., None],
    words: dict[str, Any],
    fixed: dict[str, Any],
    symbol: str,
    machine: Any,
) -> bytes:
    """Compiles `function(arguments, start, stop)`. Without `words`, arguments are bare Longs."""
    for helper in language.HELPERS:
        _register(helper)
    first = LONGS
    if words:
        first = Arguments(symbol, {name: _TYPES[kind] for name, kind in words.items()}, fixed)
    compiled = numba.cfunc(types.void(first, types.int64, types.int64), **_OPTIONS)(function)

    module = binding.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = symbol
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    # Loading an object file with an unresolved Numba symbol would abort the interpreter.
    declared = [f.name for f in module.functions if f.is_declaration]
    outside = [name for name in declared if not name.startswith(("llvm.", "sqrt"))]
    assert not outside, f"{function.__name__} can raise or allocate: it calls {outside}"
    return bytes(machine.emit_object(module))
