"""A graph cut back into module calls, so that a replayed model has layers that hooks can watch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from convlens.autograd import Tensor, apply, overwrite
from convlens.autograd.recording import state
from convlens.graph.ir import INPUT, Graph, Node, Ref, output_refs
from convlens.graph.ops.normalization import BatchNorm, Dropout

Place = tuple[Any, str]  # a module, and the name of one of its attributes


class Instruction(NamedTuple):
    """A node or the call of another module. It appends its results to the program's values."""

    work: Node | Program
    operands: list[int]
    last_uses: list[int]


class Program:
    """What one call of one module does.

    Its values are its arguments, then its literals, the model's tensors, and what it computes.
    """

    def __init__(self, path: str, place: Place | None, training: bool, batch: int) -> None:
        self.path, self.place, self.training, self.batch = path, place, training, batch
        self.turn = 0  # how many calls of the same module come before it
        self.arguments: list[Ref] = []
        self.results: list[Ref] = []
        self.literals: list[Any] = []
        self.tensors: list[Place] = []
        self.instructions: list[Instruction] = []
        self.result_slots: list[int] = []
        self.trains_batch_norm = False

    def run(self, arguments: Sequence[Tensor], call: Callable[..., Any]) -> list[Any]:
        """`call(program, *arguments)` runs another module."""
        values = [*arguments, *self.literals, *[getattr(*place) for place in self.tensors]]
        for work, operands, last_uses in self.instructions:
            if isinstance(work, Program):
                values += call(work, *[values[slot] for slot in operands])
            else:
                values.append(run_node(work, [values[slot] for slot in operands]))
            for slot in last_uses:
                values[slot] = None  # the engine fuses away only what nobody holds
        return [values[slot] for slot in self.result_slots]


def run_node(node: Node, operands: list[Any]) -> Tensor:
    operation = node.operation
    if node.follows_grad and node.writes is None and type(operation) is not Dropout:
        return apply(operation, *operands)
    follows = state.grad_enabled
    state.grad_enabled = follows and node.follows_grad
    try:
        if node.writes is not None:
            target = operands.pop()
            return overwrite(
                target, lambda old: apply(operation, *[old if x is target else x for x in operands])
            )
        is_idle = isinstance(operation, Dropout) and not operation.training
        if is_idle and node.follows_grad and state.tracer is None:
            return operands[0]
        return apply(operation, *operands)
    finally:
        state.grad_enabled = follows


def cut(graph: Graph, locate: Callable[[str], Place], training: bool, batch: int) -> list[Program]:
    """A program for each call that computes something, the model's own first."""
    chains = [graph.callers(node.call) for node in graph.nodes]
    last_reader = {ref: index for index, node in enumerate(graph.nodes) for ref in node.reads()}
    last_reader |= dict.fromkeys(output_refs(graph.output), len(graph.nodes))
    programs: list[Program] = []

    def build(call: int, span: list[int], depth: int) -> Program:
        path = graph.calls[call].path
        program = Program(path, locate(path) if path else None, training, batch)
        program.turn = sum(other.path == path for other in programs)
        programs.append(program)
        if depth == 0:
            program.arguments, program.results = [INPUT], output_refs(graph.output)
        else:
            made = dict.fromkeys(Ref("node", index) for index in span)
            used = dict.fromkeys(ref for index in span for ref in graph.nodes[index].reads())
            program.arguments = [ref for ref in used if ref.kind != "tensor" and ref not in made]
            program.results = [ref for ref in made if last_reader.get(ref, 0) > span[-1]]
        works: list[tuple[Node | Program, list[Ref]]] = []
        for inner, indexes in itertools.groupby(span, lambda i: chains[i][depth + 1 : depth + 2]):
            if inner:
                child = build(inner[0], list(indexes), depth + 1)
                works.append((child, child.results))
            else:
                works += [(graph.nodes[index], [Ref("node", index)]) for index in indexes]
        _assign_slots(program, works, locate)
        return program

    build(0, list(range(len(graph.nodes))), 0)
    return programs


def _operands(work: Node | Program) -> list[Any]:
    if isinstance(work, Program):
        return work.arguments
    return [*work.operands] if work.writes is None else [*work.operands, work.writes]


def _assign_slots(
    program: Program,
    works: list[tuple[Node | Program, list[Ref]]],
    locate: Callable[[str], Place],
) -> None:
    needed = [operand for work, _ in works for operand in _operands(work)] + program.results
    program.literals = [operand for operand in needed if not isinstance(operand, Ref)]
    tensors = list({ref: None for ref in needed if isinstance(ref, Ref) and ref.kind == "tensor"})
    program.tensors = [locate(ref.key) for ref in tensors]
    computed = [ref for _, results in works for ref in results]
    layout = [*program.arguments, *program.literals, *tensors, *computed]
    slots = {ref: slot for slot, ref in enumerate(layout) if isinstance(ref, Ref)}
    next_literal = itertools.count(len(program.arguments))
    last_use: dict[Ref, int] = {}
    for position, (work, results) in enumerate(works):
        operands = [slots[x] if isinstance(x, Ref) else next(next_literal) for x in _operands(work)]
        program.instructions.append(Instruction(work, operands, []))
        last_use |= dict.fromkeys([*_refs(_operands(work)), *results], position)
        if isinstance(work, Node) and isinstance(work.operation, BatchNorm):
            program.trains_batch_norm |= work.operation.training
    for ref, position in last_use.items():
        if ref.kind == "node" and ref not in program.results:
            program.instructions[position].last_uses.append(slots[ref])
    program.result_slots = [slots[ref] for ref in program.results]


def _refs(operands: list[Any]) -> list[Ref]:
    return [operand for operand in operands if isinstance(operand, Ref)]
