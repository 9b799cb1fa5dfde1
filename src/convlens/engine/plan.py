"""A segment's kernels, forward and backward, made once and run at every step."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from convlens.engine import memory, results
from convlens.engine.lowering import Compiled
from convlens.graph.operation import OUTPUT, Array, Input, Layer, Node, Outcome, Shape
from convlens.kernels import pool
from convlens.kernels.kernel import address

_FLOAT32 = np.dtype(np.float32)

Memos = Callable[[int], dict[Hashable, Array]]
"""For an operand's position: where to keep what is computed from it, until it changes."""


class Plan:
    """Computes the last node from the inputs. Arrays come and go in PyTorch's layout."""

    is_view = False

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[Input]) -> None:
        self.name = type(nodes[-1].operation).__name__
        self._nodes, self._inputs = nodes, inputs
        self._shape, self._needs_grad = nodes[-1].shape, nodes[-1].needs_grad
        self._is_empty = 0 in self._shape
        self._compiled: dict[int, Compiled] = {}
        self._written = {
            ~source
            for node in nodes
            if isinstance(node.operation, Layer)
            for source in (node.sources[position] for position in node.operation.written())
            if source is not None
        }

    def run(self, operands: Sequence[Array], memos: Memos) -> Outcome:
        if self._is_empty:
            return self._run_empty()
        threads = pool.get_num_threads()
        code = self._compiled.get(threads)
        if code is None:
            code = self._compiled[threads] = Compiled(self._nodes, self._inputs, threads)
        arrays = [x if x.flags.c_contiguous else x.copy() for x in operands]
        output, lease = _new_array(self._shape), memory.Lease(code.arena)
        addresses = [lease.address, *map(address, arrays), address(output)]
        packed = []
        for index, key, size, program in code.packings:
            memo, source = memos(index), operands[index]
            # Several weights can be views of one block of memory.
            place = addresses[1 + index] if source is arrays[index] else _place(source)
            if (key, place) not in memo:
                array, scratch = memory.aligned(size), memory.Lease(code.packing_arena)
                program.run(
                    [scratch.address, *addresses[1:], *[address(array)] * len(code.packings)]
                )
                memo[key, place] = array
            packed.append(memo[key, place])
        addresses += map(address, packed)
        code.forward.run(addresses)
        for index in self._written:
            if arrays[index] is not operands[index]:
                operands[index][...] = arrays[index]
        if code.backward is None:
            return Outcome(output)
        kept = [output if index == OUTPUT else arrays[index] for index in code.reads] + packed
        return Outcome(output, _Pullback(code, lease, addresses, kept), code.reads)

    def _run_empty(self) -> Outcome:
        def pullback(grad: Array, again: bool) -> list[Array | None]:
            return [np.zeros(x.shape, np.float32) if x.needs_grad else None for x in self._inputs]

        return Outcome(np.empty(self._shape, np.float32), pullback if self._needs_grad else None)


def _new_array(shape: Shape) -> Array:
    return results.allocator(shape, _FLOAT32)(shape, _FLOAT32)


def _place(array: Array) -> Hashable:
    return array.ctypes.data, array.strides


class _Pullback:
    """One call's backward pass. It holds the arena, and the arrays that the pass reads."""

    def __init__(
        self, code: Compiled, lease: memory.Lease, addresses: list[int], arrays: list[Array]
    ) -> None:
        self.code, self.lease, self.addresses, self.arrays = code, lease, addresses, arrays

    def __call__(self, grad: Array, again: bool) -> list[Array | None]:
        code, lease = self.code, self.lease
        assert code.backward is not None
        if again:
            # The backward pass reuses the memory of what the forward pass saved.
            lease = memory.Lease(code.arena)
            lease.array[: code.arena] = self.lease.array[: code.arena]
        grad = np.ascontiguousarray(grad, np.float32)
        fresh = [_new_array(shape) for _, shape in code.gradients]
        code.backward.run([lease.address, *self.addresses[1:], address(grad), *map(address, fresh)])
        grads: list[Array | None] = [None] * code.input_count
        for (index, _), array in zip(code.gradients, fresh, strict=True):
            earlier = grads[index]
            grads[index] = array if earlier is None else np.asarray(earlier + array)
        return grads
