"""Splits a graph into module calls, so that a stored model has submodules that can be hooked."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from convlens.graph.interpreter import Instruction, Interpreter, node_instruction
from convlens.graph.ir import INPUT, Graph, Node, Ref, output_refs
from convlens.graph.ops.normalization import BatchNorm

Place = tuple[Any, str]  # a module, and the name of one of its attributes


class Program(NamedTuple):
    """What one call of one module does. Each instruction's work is a node or another program."""

    path: str
    place: Place | None  # None for the model itself
    training: bool
    batch: int
    call_number: int  # how many calls of the same module come before it
    arguments: list[Ref]
    results: list[Ref]
    interpreter: Interpreter
    tensors: list[Place]  # of the interpreter's `tensors`
    trains_batch_norm: bool


def split_by_call(
    graph: Graph, places: Mapping[str, Place], training: bool, batch: int
) -> list[Program]:
    """A program for each call that computes something, the model's own last."""
    chains = [graph.callers(node.call) for node in graph.nodes]
    last_reader = {ref: index for index, node in enumerate(graph.nodes) for ref in node.reads()}
    last_reader |= dict.fromkeys(output_refs(graph.output), len(graph.nodes))
    programs: list[Program] = []

    def build(call: int, span: list[int], depth: int) -> Program:
        if depth == 0:
            arguments, results = [INPUT], output_refs(graph.output)
        else:
            made = dict.fromkeys(Ref("node", index) for index in span)
            used = dict.fromkeys(ref for index in span for ref in graph.nodes[index].reads())
            arguments = [ref for ref in used if ref.kind != "tensor" and ref not in made]
            results = [ref for ref in made if last_reader.get(ref, 0) > span[-1]]
        instructions = []
        for inner, indexes in itertools.groupby(span, lambda i: chains[i][depth + 1 : depth + 2]):
            if inner:
                child = build(inner[0], list(indexes), depth + 1)
                instructions.append(Instruction(child, child.arguments, child.results))
            else:
                instructions += [node_instruction(graph, index) for index in indexes]
        path, interpreter = graph.calls[call].path, Interpreter(instructions, arguments, results)
        program = Program(
            path=path,
            place=places.get(path),
            training=training,
            batch=batch,
            call_number=sum(other.path == path for other in programs),
            arguments=arguments,
            results=results,
            interpreter=interpreter,
            tensors=[places[ref.key] for ref in interpreter.tensors],
            trains_batch_norm=any(_trains_batch_norm(each.work) for each in instructions),
        )
        programs.append(program)
        return program

    build(0, list(range(len(graph.nodes))), 0)
    return programs


def _trains_batch_norm(work: Node | Program) -> bool:
    return (
        isinstance(work, Node) and isinstance(work.operation, BatchNorm) and work.operation.training
    )
