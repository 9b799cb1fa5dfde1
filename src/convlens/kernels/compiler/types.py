"""Numba types for the kernel language, and `implements`, which gives a declaration its code."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global

from convlens.kernels.runtime.cpu import pieces

F32, I1, I32, I64 = ir.FloatType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)
FLOATS, LONGS = types.CPointer(types.float32), types.CPointer(types.int64)

Build = Callable[..., Any]
"""Emits code: takes an IR builder and the arguments' IR values, and gives the result's."""


class Register(types.Type):
    """A type held in one LLVM value. Subclasses give its LLVM type in `ir_type`."""

    def __init__(self, *sizes: int) -> None:
        self.sizes = sizes
        super().__init__(f"{type(self).__name__}{sizes}")


class Vec(Register):
    def ir_type(self) -> Any:
        return ir.VectorType(F32, *self.sizes)


class Mask(Register):
    def ir_type(self) -> Any:
        return ir.VectorType(I1, *self.sizes)


class Rows(Register):
    def ir_type(self) -> Any:
        return ir.LiteralStructType([F32.as_pointer()] * self.sizes[0])


class Tile(Register):
    def ir_type(self) -> Any:
        return ir.LiteralStructType([ir.VectorType(F32, size) for _, _, size in self.vectors()])

    def vectors(self) -> list[tuple[int, int, int]]:
        """The row, first column and width of each of its vectors."""
        height, width = self.sizes
        return [(row, *piece) for row in range(height) for piece in pieces(width)]


class Arguments(types.Type):
    """A kernel's named tuple: a pointer to one 64-bit word for each field that is not fixed."""

    def __init__(self, name: str, words: dict[str, Any], fixed: dict[str, Any]) -> None:
        self.words, self.fixed = words, fixed
        super().__init__(name)

    def ir_type(self) -> Any:
        return I64.as_pointer()


class Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.ir_type())


for _kind in (Vec, Mask, Rows, Tile, Arguments):
    extending.register_model(_kind)(Model)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = Arguments

    def generic_resolve(self, arguments: Arguments, name: str) -> Any:
        if name not in arguments.fixed:
            return arguments.words.get(name)
        value = arguments.fixed[name]
        return self.context.resolve_value_type(value) if callable(value) else types.literal(value)


@extending.lower_getattr_generic(Arguments)
def _field(context: Any, builder: Any, arguments: Arguments, words: Any, name: str) -> Any:
    if name in arguments.fixed:
        value = arguments.fixed[name]
        return context.get_dummy_value() if callable(value) else I64(value)
    word = builder.gep(words, [I64(list(arguments.words).index(name))])
    kind = context.get_value_type(arguments.words[name])
    value = builder.load(builder.bitcast(word, kind.as_pointer()))
    # Without this, every store through a pointer would make LLVM read the arguments again.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def implements(declaration: Any, *patterns: tuple[Any, ...]) -> Callable[[Build], Build]:
    """Registers `rule`, which takes argument types and gives the result's type and a `Build`.

    Unlike Numba's `overload`, this compiles no function of its own, which halves compile times.
    An operator needs `patterns`, the operand types that the rule applies to.
    """

    def register(rule: Build) -> Build:
        def matches(kinds: Any) -> bool:
            return not patterns or any(all(map(isinstance, kinds, each)) for each in patterns)

        class Template(AbstractTemplate):
            prefer_literal = True

            def generic(self, kinds: Any, keywords: Any) -> Any:
                return rule(*kinds)[0](*kinds) if matches(kinds) else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            widened = list(values)
            for index, kind in enumerate(signature.args):
                if isinstance(kind, types.Integer | types.Boolean):
                    widened[index] = context.cast(builder, values[index], kind, types.int64)
            result = rule(*signature.args)[1](builder, *widened)
            return context.get_dummy_value() if signature.return_type == types.void else result

        infer_global(declaration)(Template)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            extending.lower_builtin(declaration, *pattern)(lower)
        return rule

    return register


def llvm(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    """Calls an LLVM intrinsic."""
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, **options)


@implements(operator.add, (types.CPointer, types.Integer))
@implements(operator.iadd, (types.CPointer, types.Integer))
def _advance(pointer: Any, count: Any) -> Any:
    return pointer, lambda builder, pointer, count: builder.gep(pointer, [count])
