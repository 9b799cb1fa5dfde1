"""Runs a graph's instructions in order, and frees each value after its last use.

Freeing saves memory, and lets the engine fuse: it fuses away only the values that nobody holds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from convlens.graph.ir import INPUT, Graph, Ref


class Instruction(NamedTuple):
    work: Any  # tells `execute` what to do
    operands: Sequence[Any]  # each a `Ref` or a literal
    results: Sequence[Ref]


def node_instruction(graph: Graph, index: int) -> Instruction:
    """Its work is the node. If that writes in place, its target is an extra last operand."""
    node = graph.nodes[index]
    operands = node.operands if node.writes is None else (*node.operands, node.writes)
    return Instruction(node, operands, [Ref("node", index)])


def node_interpreter(graph: Graph, outputs: Sequence[Ref]) -> Interpreter:
    """Runs a whole graph on its input. The work of each instruction is its node's index."""
    instructions = [node_instruction(graph, i)._replace(work=i) for i in range(len(graph.nodes))]
    return Interpreter(instructions, [INPUT], outputs)


class Interpreter:
    """Values live in numbered slots: the literals, the arguments, `tensors`, then the results."""

    def __init__(
        self, instructions: Sequence[Instruction], arguments: Sequence[Ref], outputs: Sequence[Ref]
    ) -> None:
        used = [operand for each in instructions for operand in each.operands] + [*outputs]
        self._literals = [x for x in used if not isinstance(x, Ref)]
        self.tensors = list({x: None for x in used if isinstance(x, Ref) and x.kind == "tensor"})
        refs = [*arguments, *self.tensors, *(ref for each in instructions for ref in each.results)]
        slots = {ref: slot for slot, ref in enumerate(refs, len(self._literals))}
        literal_slots = itertools.count()
        last_use: dict[Ref, int] = {}  # a result that nothing reads is freed one instruction later
        self._code: list[tuple[Any, list[int], bool, list[int]]] = []
        for position, (work, operands, results) in enumerate(instructions):
            reads = [slots[x] if isinstance(x, Ref) else next(literal_slots) for x in operands]
            self._code.append((work, reads, len(results) == 1, []))
            last_use |= {x: position for x in operands if isinstance(x, Ref)}
            last_use |= dict.fromkeys(results, position + 1)
        for ref, position in last_use.items():
            if ref.kind == "node" and ref not in outputs and position < len(instructions):
                self._code[position][-1].append(slots[ref])
        self._outputs = [slots[ref] for ref in outputs]

    def run(
        self,
        inputs: Sequence[Any],
        execute: Callable[[Any, list[Any]], Any],
        stop: int | None = None,
    ) -> list[Any]:
        """The outputs, from `inputs`: a value for each argument, then for each of `tensors`.

        `execute(work, operands)` returns an instruction's only result, or a sequence of them.
        With `stop`, only that many instructions run.
        """
        values = [*self._literals, *inputs]
        for work, reads, has_one_result, freed in self._code[:stop]:
            operands = [values[slot] for slot in reads]
            for slot in freed:
                values[slot] = None
            if has_one_result:
                values.append(execute(work, operands))
            else:
                values += execute(work, operands)
        return [values[slot] for slot in self._outputs]
