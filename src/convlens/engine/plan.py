"""A segment's kernels, forward and backward, made once and run at every step."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from convlens.engine import convolutions, elementwise, layouts, linear, memory, norms, pools
from convlens.engine.builder import Builder, Lowered, Pass, Step, Value
from convlens.engine.fusion import fuse
from convlens.engine.program import ARENA, Buffer, Program, share
from convlens.graph import activation, convolution, joins, normalization, pooling
from convlens.graph.operation import OUTPUT, Array, Input, Layer, Node, Outcome, Shape
from convlens.kernels import pool, processor
from convlens.kernels.kernel import address

LOWERINGS: dict[type, Callable[[Builder, Step], Lowered]] = {
    convolution.Conv: convolutions.lower_conv,
    convolution.ConvTranspose: convolutions.lower_conv_transpose,
    convolution.Linear: linear.lower_linear,
    pooling.MaxPool: pools.lower_max_pool,
    pooling.AdaptiveMaxPool: pools.lower_max_pool,
    pooling.AvgPool: pools.lower_blend,
    pooling.AdaptiveAvgPool: pools.lower_blend,
    pooling.Upsample: pools.lower_blend,
    normalization.BatchNorm: norms.lower_batch_norm,
    normalization.LayerNorm: norms.lower_layer_norm,
    normalization.LocalResponseNorm: norms.lower_local_response_norm,
    normalization.Dropout: elementwise.lower_dropout,
    activation.Activation: elementwise.lower_activation,
    joins.Add: elementwise.lower_add,
    joins.Reshape: layouts.lower_flatten,
}


class Plan:
    """Computes the last node from the inputs. Arrays come and go in PyTorch's layout."""

    is_view = False

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[Input]) -> None:
        self.name = type(nodes[-1].operation).__name__
        self._nodes, self._inputs = nodes, inputs
        self._shape, self._needs_grad = nodes[-1].shape, nodes[-1].needs_grad
        self._is_empty = 0 in self._shape
        self._compiled: dict[int, _Compiled] = {}
        self._written = {
            ~source
            for node in nodes
            if isinstance(node.operation, Layer)
            for source in (node.sources[position] for position in node.operation.written())
            if source is not None
        }

    def run(self, operands: Sequence[Array], wanted: Sequence[bool]) -> Outcome:
        if self._is_empty:
            return self._run_empty()
        threads = pool.get_num_threads()
        code = self._compiled.get(threads)
        if code is None:
            code = self._compiled[threads] = _Compiled(self._nodes, self._inputs, threads)
        arrays = [x if x.flags.c_contiguous else x.copy() for x in operands]
        output, lease = np.empty(self._shape, np.float32), memory.Lease(code.arena)
        addresses = [lease.address, *map(address, arrays), address(output)]
        code.forward.run(addresses)
        for index in self._written:
            if arrays[index] is not operands[index]:
                operands[index][...] = arrays[index]
        if code.backward is None:
            return Outcome(output)
        arrays.append(output)
        return Outcome(output, _Pullback(code, lease, addresses, arrays), code.reads)

    def _run_empty(self) -> Outcome:
        def pullback(grad: Array, again: bool) -> list[Array | None]:
            return [np.zeros(x.shape, np.float32) if x.needs_grad else None for x in self._inputs]

        return Outcome(np.empty(self._shape, np.float32), pullback if self._needs_grad else None)


class _Pullback:
    """One call's backward pass. It holds the arena, and the arrays that the pass reads."""

    def __init__(
        self, code: _Compiled, lease: memory.Lease, addresses: list[int], arrays: list[Array]
    ) -> None:
        self.code, self.lease, self.addresses = code, lease, addresses
        self.arrays = [arrays[index] for index in code.reads]

    def __call__(self, grad: Array, again: bool) -> list[Array | None]:
        code, lease = self.code, self.lease
        assert code.backward is not None
        if again:
            # The backward pass reuses the memory of what the forward pass saved.
            lease = memory.Lease(code.arena)
            lease.array[: code.arena] = self.lease.array[: code.arena]
        grad = np.ascontiguousarray(grad, np.float32)
        fresh = [np.empty(shape, np.float32) for _, shape in code.gradients]
        code.backward.run([lease.address, *self.addresses[1:], address(grad), *map(address, fresh)])
        grads: list[Array | None] = [None] * (len(self.addresses) - 2)
        for (index, _), array in zip(code.gradients, fresh, strict=True):
            earlier = grads[index]
            grads[index] = array if earlier is None else np.asarray(earlier + array)
        return grads


class _Compiled:
    """Slots are the arena, the inputs, the output, its gradient, and then `gradients`."""

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[Input], threads: int) -> None:
        unit, shapes = processor.vector_unit(), [value.shape for value in inputs]
        if all(map(_is_elementwise, nodes)):
            rows = _as_rows(math.prod(nodes[-1].shape), unit.lanes)
            inputs = [x._replace(shape=rows) if x.shape == nodes[-1].shape else x for x in inputs]
            nodes = [node._replace(shape=rows) for node in nodes]
        b = Builder(unit, threads, nodes[-1].shape[0], slots=ARENA + 1)
        values = [Value(*x, Buffer(math.prod(x.shape), slot=b.new_slot())) for x in inputs]

        backwards = []
        for value, step in fuse(nodes, values).items():
            value.maps, backward = LOWERINGS[type(step.operation)](b, step)
            backwards.append((value, backward))
        result, size = layouts.maps_of(b, value), math.prod(value.shape)
        output = Buffer(size, slot=b.new_slot())
        layouts.deliver(b, result, output)
        forward, forward_slots, b.current = b.current.stages(), b.slots, Pass()

        if value.needs_grad:
            upstream = Buffer(size, slot=b.new_slot())
            value.gradients.append(layouts.from_plain(b, upstream, b.like(result)))
            for value, backward in reversed(backwards):
                if value.needs_grad and value.gradients:
                    backward(elementwise.total_gradient(b, value))
            for value in values:
                if value.gradients:
                    total = elementwise.total_gradient(b, value)
                    layouts.deliver(b, total, b.new_gradient(value))
        stages = b.current.stages()

        share([*forward, *stages], threads)
        self.arena = memory.place([*forward, *stages])
        self.forward = Program(forward, forward_slots)
        self.backward = Program(stages, b.slots) if stages else None
        indices = [values.index(value) for value, _ in b.gradient_slots]
        self.gradients = [(index, shapes[index]) for index in indices]
        read = self.backward.slots if self.backward else set()
        self.reads = [index for index in range(len(inputs)) if index + 1 in read]
        self.reads += [OUTPUT] * (output.slot in read)


def _is_elementwise(node: Node) -> bool:
    if isinstance(node.operation, normalization.Dropout):
        return not node.operation.whole_channels
    return isinstance(node.operation, activation.Activation | joins.Add)


def _as_rows(size: int, lanes: int) -> Shape:
    """A shape for cells whose order does not matter: where it can be, one that needs no copy."""
    width = math.gcd(size, 4096)
    return (size // width, width) if width >= lanes else (1, size)
