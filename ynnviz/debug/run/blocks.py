"""A graph cut into blocks at chosen tensors, so that any block can run again on other operands.

A block runs with NumPy, or as machine code where the runs to come repay the compile.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ynncore.errors import RunError
from ynncore.graph.body import rebuild
from ynncore.graph.checks import require
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value, nodes_of, symbols_in
from ynncore.ir import build
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data, DType
from ynncore.ops.movement.layout import Movement
from ynncore.stages.families import family_of
from ynncore.stages.node_work import node_flops
from ynnviz.debug.run.run import run_node

if TYPE_CHECKING:
    from ynncore.runtime.runtime import Runtime

COMPILE_NS = 100e6
"""About what it takes to schedule and compile one block."""
_NS_PER_PRODUCT_FLOP, _NS_PER_INTEGER_PRODUCT_OP = 0.025, 0.06
_NS_PER_FLOP, _NS_PER_ELEMENT, _NS_PER_NODE = 1, 1, 3e5
"""Rough costs of NumPy's evaluation. They choose the way, and change no result but by rounding."""


def numpy_ns(nodes: Iterable[Node], sizes: Mapping[str, int]) -> float:
    """An estimate of NumPy's time for the nodes. Sizes that are not known yet count for nothing."""
    total = 0.0
    for node in nodes:
        total += _NS_PER_NODE
        if node.signature.symbols <= sizes.keys() and node.signature.is_foldable:
            rate: float = _NS_PER_FLOP
            if family_of(node) == "weighted sum":  # It goes to BLAS, integers as float64.
                is_float = all(value.dtype.is_float for value in node.inputs[:2])
                rate = _NS_PER_PRODUCT_FLOP if is_float else _NS_PER_INTEGER_PRODUCT_OP
            elements = sum(math.prod(resolve(size, sizes) for size in value.shape) for value in node.outputs)
            flops = node_flops(node)
            is_known = isinstance(flops, int) or not flops.reads
            total += _NS_PER_ELEMENT * elements + (rate * resolve(flops, sizes) if is_known else 0)
    return total


@dataclass(frozen=True, eq=False)
class GraphBlock:
    """`nodes` lead from `operands` and constants to the outputs of the last of them."""

    nodes: tuple[Node, ...]
    operands: tuple[Value, ...]

    @property
    def results(self) -> tuple[Value, ...]:
        return self.nodes[-1].outputs

    @cached_property
    def with_weights(self) -> list[Node]:
        """The nodes, and those that prepare the weights which they read."""
        return nodes_of(self.results, stop=set(self.operands))

    @cached_property
    def structure(self) -> Hashable:
        """Equal for blocks that compute the same, as those of a graph and of an edited copy mostly do."""
        made = (value for node in self.with_weights for value in node.outputs)
        places = {value: place for place, value in enumerate((*self.operands, *made))}
        steps = ((node.operator, *(places.get(v, v) for v in node.inputs)) for node in self.with_weights)
        return (*(value.type for value in self.operands), *steps)


class Compiler:
    """Keeps the machine code of the blocks that are worth it, if each is to run `runs` times."""

    def __init__(self, runs: int) -> None:
        self.runs = runs
        self._compiled: dict[Hashable, Runtime | None] = {}

    def runtime_for(self, block: GraphBlock, sizes: Mapping[str, int]) -> Runtime | None:
        if block.structure not in self._compiled:
            pays = self.runs * numpy_ns(block.nodes, sizes) > COMPILE_NS
            can = all(node.signature.is_foldable for node in block.with_weights)
            self._compiled[block.structure] = (
                compile_part(block.with_weights, block.operands, block.results, sizes)
                if pays and can
                else None
            )
        return self._compiled[block.structure]

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, (self.runs,)


def compile_part(
    nodes: Sequence[Node], operands: Sequence[Value], results: Sequence[Value], sizes: Mapping[str, int]
) -> Runtime:
    """Machine code from the operands to the results, for `run_part`."""
    inputs = {value: _input_for(value, f"operand {place}") for place, value in enumerate(operands)}
    # No symbol can be read from an operand's size that is a formula. Empty arrays bring the symbols.
    symbols = sorted(
        frozenset().union(
            *(node.signature.symbols for node in nodes), *(symbols_in(value.shape) for value in operands)
        )
    )
    carriers = [Value(TensorType(DType.F32, (Symbol(name), 0)), f"size {name}") for name in symbols]
    typed = {
        value: new if new.type == value.type else _WithSizes(value.shape)(new)
        for value, new in inputs.items()
    }
    new = rebuild(nodes, typed, lambda node, operands: None)
    outputs = {f"result {place}": new[value] for place, value in enumerate(results)}
    planned = {name: sizes[name] for name in symbols}
    for value, fed in inputs.items():
        pairs = zip(fed.shape, value.shape, strict=True)
        planned |= {size.name: resolve(formula, sizes) for size, formula in pairs if isinstance(size, Symbol)}
    return compile_graph(Graph(outputs, (*carriers, *inputs.values())), planned)


def _input_for(value: Value, name: str) -> Value:
    """An input's sizes are numbers or symbols, so each formula gives way to a symbol of its own."""
    shape = (
        n if isinstance(n, int | Symbol) else Symbol(f"{name} axis {axis}")
        for axis, n in enumerate(value.shape)
    )
    return Value(replace(value.type, shape=tuple(shape)), name)


@dataclass(frozen=True)
class _WithSizes(Movement):
    """y = x, whose sizes are known to be `shape`"""

    shape: tuple[Dim, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        for size, wanted in zip(x.shape, self.shape, strict=True):
            require(build.equal(size, wanted), f"an operand has the size {size}, not {wanted}.")
        return compute("copy", self.shape, lambda *indices: x.stored(indices))


def run_part(runtime: Runtime, operands: Sequence[Data], sizes: Mapping[str, int]) -> list[Data]:
    feeds = {f"operand {place}": data for place, data in enumerate(operands)}
    for name in runtime.graph.inputs.keys() - feeds.keys():
        feeds[name] = np.empty((sizes[name.removeprefix("size ")], 0), np.float32)
    return list(runtime.run(feeds).values())


def compile_graph(graph: Graph, sizes: Mapping[str, int]) -> Runtime:
    # The compiler is imported here, since most of the debugger's answers need none.
    from ynncore.runtime.executable import Executable
    from ynncore.runtime.runtime import Runtime
    from ynncore.schedule.schedule import make_schedule

    return Runtime(Executable(make_schedule(graph, sizes={n: max(size, 1) for n, size in sizes.items()})))


class CutGraph:
    """Blocks end at `cuts`, at outputs and at what several read. With no compiler, NumPy runs all."""

    def __init__(self, graph: Graph, cuts: Iterable[Value], compiler: Compiler | None = None) -> None:
        graph.require_known_operators()
        self.graph, self._compiler = graph, compiler
        ends = {*cuts, *graph.outputs.values()}
        self._weights = _weights(graph, ends)
        self._prepared: dict[Value, Data] = {}
        self.blocks = _blocks(graph, ends, self._weights)

    def leading_to(self, wanted: Iterable[Value], known: Collection[Value] = ()) -> list[GraphBlock]:
        """The blocks that give `wanted`, when their operands among `known` are at hand."""
        needed, blocks = set(wanted), []
        for block in reversed(self.blocks):
            if not needed.isdisjoint(block.results):
                blocks.append(block)
                needed.update(value for value in block.operands if value not in known)
        return blocks[::-1]

    def run(self, block: GraphBlock, live: Mapping[Value, Data], sizes: dict[str, int]) -> dict[Value, Data]:
        operands = [live[value] for value in block.operands]
        if self._compiler and (runtime := self._compiler.runtime_for(block, sizes)):
            try:
                return dict(zip(block.results, run_part(runtime, operands, sizes), strict=True))
            except RunError as error:
                raise RunError(f"{self.graph.describe(block.nodes[-1])}: {error}") from None
        known = dict(zip(block.operands, operands, strict=True))
        for node in block.nodes:
            inputs = [
                self._weight(value) if value in self._weights else known[value] for value in node.inputs
            ]
            known.update(zip(node.outputs, run_node(self.graph, node, inputs, sizes), strict=True))
        return {value: known[value] for value in block.results}

    def _weight(self, value: Value) -> Data:
        for node in nodes_of([value], stop=self._prepared):
            inputs = [self._prepared[v] if v.data is None else v.data for v in node.inputs]
            self._prepared.update(zip(node.outputs, run_node(self.graph, node, inputs, {}), strict=True))
        return self._prepared[value] if value.data is None else value.data


def _weights(graph: Graph, ends: Collection[Value]) -> set[Value]:
    """The values that are the same in every run, and that nobody asks for."""
    weights = {value for value in graph.values if value.data is not None}
    for node in graph.nodes:
        if weights.issuperset(node.inputs) and not node.signature.symbols and node.signature.is_foldable:
            weights.update(() if any(value in ends for value in node.outputs) else node.outputs)
    return weights


def _blocks(graph: Graph, ends: Collection[Value], weights: Collection[Value]) -> list[GraphBlock]:
    last_of: dict[Node, Node] = {}
    for node in reversed(graph.nodes):
        if node.outputs[0] not in weights:
            readers = {last_of[reader] for value in node.outputs for reader in graph.consumers[value]}
            stands_alone = len(readers) != 1 or any(value in ends for value in node.outputs)
            last_of[node] = node if stands_alone or not node.signature.is_foldable else readers.pop()
    members: dict[Node, list[Node]] = {node: [] for node in graph.nodes if last_of.get(node) is node}
    for node in graph.nodes:
        if node in last_of:
            members[last_of[node]].append(node)
    blocks = []
    for nodes in members.values():
        inside = {value for node in nodes for value in node.outputs}
        read = dict.fromkeys(value for node in nodes for value in node.inputs)
        blocks.append(
            GraphBlock(tuple(nodes), tuple(v for v in read if v not in inside and v not in weights))
        )
    return blocks


class Pass:
    """One run of a cut graph. `contents` has its inputs, its constants and its blocks' results."""

    def __init__(
        self, cut: CutGraph, feeds: Mapping[str, Any], wanted: Iterable[Value] | None = None
    ) -> None:
        self.cut, graph = cut, cut.graph
        inputs = as_inputs(graph, feeds)
        self.sizes = bind_sizes(graph, {name: data.shape for name, data in inputs.items()})
        self.contents = {graph.inputs[name]: data for name, data in inputs.items()}
        self.contents |= {value: value.data for value in graph.values if value.data is not None}
        self._blocks = cut.blocks if wanted is None else cut.leading_to(wanted)
        for block in self._blocks:
            self.contents.update(cut.run(block, self.contents, self.sizes))

    def again(self, forced: Mapping[Value, Data], wanted: Iterable[Value] | None = None) -> dict[Value, Data]:
        """What each block gives when it reads `forced` contents in place of those values' own.

        A tensor whose size comes from the data is not replaced by one of another size.
        """
        given, live, sizes = dict(self.contents), dict(self.contents), dict(self.sizes)

        def force(value: Value) -> None:
            data, own = forced[value], self.contents[value]
            if data.shape == given[value].shape:
                live[value] = own if data is own or np.array_equal(data, own) else data

        blocks = self._blocks if wanted is None else self.cut.leading_to(wanted, forced)
        for value in forced.keys() - {value for block in blocks for value in block.results}:
            force(value)
        for block in blocks:
            if any(live[value] is not self.contents[value] for value in block.operands):
                results = self.cut.run(block, live, sizes)
                given.update(results)
                live.update(results)
            for value in block.results:
                if value in forced:
                    force(value)
        return given
