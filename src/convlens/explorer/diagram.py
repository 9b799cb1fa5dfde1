"""A traced graph as the page's rows: one for each layer that holds maps or a list of numbers."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from convlens.explain.receptive_fields.extents import receptive_fields
from convlens.explain.summaries.layers import type_name
from convlens.explorer import wiring
from convlens.explorer.packing import Json
from convlens.graph.ir import INPUT, Detach, Node, Ref, Traced
from convlens.graph.operation import Shape
from convlens.graph.ops import convolution, layout, normalization, pooling
from convlens.graph.ops.elementwise import Clone
from convlens.graph.ops.joins import Reshape
from convlens.graph.ops.softmax import Softmax
from convlens.graph.windows import times

MOST_UNFOLDED = 24  # layers; a net with more folds into blocks
LARGEST_BLOCK = 16
PROBABILITIES = Ref("probabilities")  # the softmax that follows a model which ends in scores


@dataclass
class Row:
    ref: Ref
    name: str
    type: str
    shape: Shape  # (channels, height, width). A list of N numbers is (N, 1, 1)
    sources: list[Json] = field(default_factory=list)  # each a row, and its wires
    field: Json | None = None
    settings: str = ""

    @property
    def is_list(self) -> bool:
        return self.shape[1:] == (1, 1)

    @property
    def page(self) -> int:
        """How many channels are shown at a time."""
        side = max(self.shape[1:])
        return min(self.shape[0], 4096 if self.is_list else 8 if side > 32 else 32)


class Diagram:
    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.image = traced.shapes[INPUT][1:]
        self.rows = [Row(INPUT, "input", "Input", self.image)]
        self.row_of = {INPUT: 0}  # also for values that are a row's, flattened or passed on
        self._add_layers()
        self._add_probabilities()
        self.is_folded = len(self.rows) > MOST_UNFOLDED

    def step(self, row: Row) -> Node | None:
        return self.traced.graph.nodes[row.ref.key] if row.ref.kind == "node" else None

    def to_json(self) -> Json:
        names = ("name", "type", "shape", "sources", "field", "settings", "page")
        layers = [{name: getattr(row, name) for name in names} for row in self.rows]
        return {"layers": layers, "blocks": self._blocks()}

    def _add_layers(self) -> None:
        traced, fields = self.traced, receptive_fields(self.traced)
        behind = {INPUT: {0}}  # for each value that depends on the input, the nearest rows
        permuted: set[Ref] = set()  # their channels are not on axis 1, so they are not drawn
        for index, step in enumerate(traced.graph.nodes):
            ref, operation = Ref("node", index), step.operation
            reads = [operand for operand in step.reads() if operand in behind]
            if not reads:
                continue
            behind[ref] = set().union(*[behind[operand] for operand in reads])
            shape = traced.shapes[ref]
            if isinstance(operation, layout.Permute) == permuted.isdisjoint(reads):
                permuted.add(ref)
            elif reads[0] in self.row_of and _only_passes_on(step, shape):
                self.row_of[ref] = self.row_of[reads[0]]
            elif len(shape) in (2, 4) and shape[0] == 1 and 0 not in shape:
                row = Row(ref, self._name(step), type_name(operation, shape), (*shape, 1, 1)[1:4])
                row.sources = self._sources(step, shape, behind)
                row.field = wiring.field_table(fields.get(ref), row.shape[1:], self.image[1:])
                row.settings = _settings(step, traced)
                self.row_of[ref] = len(self.rows)
                behind[ref] = {len(self.rows)}
                self.rows.append(row)

    def _add_probabilities(self) -> None:
        scores = self.row_of.get(self.traced.graph.output, len(self.rows) - 1)
        last = self.step(self.rows[scores])
        if not (last and isinstance(last.operation, Softmax) and scores == len(self.rows) - 1):
            row = Row(PROBABILITIES, "probabilities", "Softmax", self.rows[scores].shape)
            row.sources, row.field = [{"layer": scores, "wires": None}], self.rows[scores].field
            self.rows.append(row)

    def _name(self, step: Node) -> str:
        return self.traced.graph.calls[step.call].path

    def _sources(self, step: Node, output: Shape, behind: dict[Ref, set[int]]) -> list[Json]:
        shapes = [self.traced.shapes.get(operand, ()) for operand in step.operands]
        sources = []
        for position, operand in enumerate(step.operands):
            for layer in sorted(behind.get(operand, ())):
                is_direct = self.row_of.get(operand) == layer
                is_whole = is_direct and shapes[position][1:2] == self.rows[layer].shape[:1]
                wires = wiring.wires(step.operation, position, shapes, output) if is_whole else None
                sources.append({"layer": layer, "wires": wires})
        return sources

    def _blocks(self) -> list[Json]:
        """Runs of rows that fold into one: a module's, or else a convolution and what follows."""
        if not self.is_folded:
            return []
        graph = self.traced.graph
        steps = {at: step for at, row in enumerate(self.rows) if (step := self.step(row))}
        sizes = Counter(call for step in steps.values() for call in graph.callers(step.call))
        keys: dict[int, tuple[int | None, int]] = {}
        leader = 0
        for at, step in steps.items():
            small = (call for call in graph.callers(step.call) if 2 < sizes[call] <= LARGEST_BLOCK)
            call = next(small, None)
            if call or self.rows[at].is_list or isinstance(step.operation, convolution.Conv):
                leader = at
            keys[at] = (call, 0 if call else leader)
        blocks = []
        for (call, _), members in itertools.groupby(keys, keys.__getitem__):
            first, *rest = members
            if rest:
                name = graph.calls[call].path if call else self.rows[first].name
                blocks.append({"name": name, "first": first, "last": rest[-1]})
        return blocks


def _only_passes_on(step: Node, shape: Shape) -> bool:
    flattens = isinstance(step.operation, Reshape) and len(shape) <= 2
    return flattens or isinstance(step.operation, normalization.Dropout | Detach | Clone)


def _settings(step: Node, traced: Traced) -> str:
    match step.operation:
        case convolution.Conv(stride=stride) | convolution.ConvTranspose(stride=stride):
            kernel = traced.shapes[step.operands[1]][2:]
        case pooling.Pool(kernel=kernel, stride=stride):
            stride = (1,) if stride == kernel else stride
        case _:
            return ""
    return times(kernel).replace(" ", "") + (f" /{max(stride)}" if max(stride) > 1 else "")
