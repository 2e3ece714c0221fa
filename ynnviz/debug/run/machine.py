"""A graph's tensors as machine code computed them.

Those that a runtime stores are read from its own run, through any padding or rearranging that it stored with
them. The rest exist only inside a kernel, so they take other code, which starts from the stored ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ynncore.evaluate.grid import Grid
from ynncore.graph.node import Node, Value, nodes_of
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Stage
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ir.write import Write
from ynncore.passes.stored_weights import static_values
from ynncore.runtime.runtime import Runtime
from ynncore.runtime.watching import stored_results
from ynnviz.debug.run.blocks import compile_part, run_part
from ynnviz.debug.run.run import Run, read_only


class RuntimeProbe:
    """A runtime, and the code that was compiled to look inside its kernels."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._parts: dict[tuple[Node, ...], Runtime] = {}

    @cached_property
    def arrays(self) -> dict[Value, Array]:
        """The array of the program that holds each authored tensor, unless a rewrite did away with it."""
        history, program = self.runtime.schedule.history, self.runtime.schedule.program
        by_name = {name: value for value, name in program.graph.value_names.items()}
        found = {}
        for authored in (value for node in self.runtime.graph.nodes for value in node.outputs):
            value = authored
            while value in history.replaced:
                value = history.replaced[value][0]
            # Sparse code is a further rewrite, which keeps the names.
            if (final := by_name.get(history.graph.value_names.get(value, ""))) and final.type == value.type:
                found[authored] = program.arrays[final]
        return found | {self.runtime.graph.outputs[name]: stage for name, stage in program.outputs.items()}

    def stored(self, feeds: Mapping[str, Any]) -> tuple[dict[Value, Data], dict[str, int]]:
        """The authored tensors that a real run leaves in memory, and the symbols' values."""
        results, sizes = stored_results(self.runtime, feeds)
        known: dict[Array, Data] = {}
        for stage in reversed(self.runtime.schedule.program.stages):
            if stage.name in results and results[stage.name].shape == _shape(stage, sizes):
                known[stage] = results[stage.name]
            if stage in known and not isinstance(stage, Opaque | Write):
                known.update(_moved_sources(stage, known, results, sizes))
        return {value: known[array] for value, array in self.arrays.items() if array in known}, sizes

    def compute(
        self, nodes: Sequence[Node], operands: Mapping[Value, Data], sizes: Mapping[str, int]
    ) -> dict[Value, Data]:
        """Every result of the nodes, from code that stores them all."""
        results = [value for node in nodes for value in node.outputs]
        if (key := tuple(nodes)) not in self._parts:
            with_weights = nodes_of(results, stop=operands.keys() - set(results))
            self._parts[key] = compile_part(with_weights, list(operands), results, sizes)
        return dict(zip(results, run_part(self._parts[key], list(operands.values()), sizes), strict=True))


def _shape(array: Array, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(resolve(size, sizes) for size in array.shape)


def _moved_sources(
    stage: Stage, known: Mapping[Array, Data], stored: Mapping[str, Data], sizes: Mapping[str, int]
) -> Iterator[tuple[Array, Data]]:
    """The stages of which this one holds every element unchanged, as padding and transposes do."""
    data = known[stage]
    grid = Grid(stage.axes, dict(zip(stage.axes, map(range, data.shape), strict=True)), {}, sizes)
    for read, where in _copied_reads(stage.body, grid, np.ones((), bool)) if data.size else ():
        source = read.source
        if isinstance(source, Stage) and source not in known and source.name not in stored and source.rank:
            contents = np.empty(_shape(source, sizes), data.dtype)
            is_filled, chosen = np.zeros(contents.shape, bool), np.broadcast_to(where, data.shape)
            places = tuple(np.broadcast_to(grid.value(index), data.shape)[chosen] for index in read.indices)
            contents[places], is_filled[places] = data[chosen], True
            if source.dtype is stage.dtype and is_filled.all():
                yield source, contents


def _copied_reads(expr: Expr, grid: Grid, where: Data) -> Iterator[tuple[ir.Read, Data]]:
    match expr:
        case ir.Read(_, indices) if not any(index.reads for index in indices):
            yield expr, where
        case ir.Select(condition, then, otherwise) if not condition.reads:
            chosen = grid.value(condition)
            yield from _copied_reads(then, grid, where & chosen)
            yield from _copied_reads(otherwise, grid, where & ~chosen)


class MachineRun(Run):
    """`given` also has the tensors that the runtime stored."""

    def __init__(self, machine: RuntimeProbe, feeds: Mapping[str, Any]) -> None:
        super().__init__(machine.runtime.graph, feeds)
        stored, sizes = machine.stored(self.feeds)
        self._machine, self._weights = machine, static_values(self.graph)
        self.given |= {value: read_only(data) for value, data in stored.items()}
        self.sizes.update(sizes)

    def is_fused(self, value: Value) -> bool:
        node = value.producer
        is_kernels = node is not None and node.signature.is_foldable
        return is_kernels and value not in self.given and value not in self._weights

    def _compute(self, nodes: Sequence[Node]) -> Iterator[tuple[Value, Data]]:
        fused = [n for n in nodes if any(self.is_fused(v) and v not in self._kept for v in n.outputs)]
        inside = {value for node in fused for value in node.outputs}
        read = (v for node in fused for v in node.inputs if v not in inside and v not in self._weights)
        operands = {value: self[value] for value in read}
        results = self._machine.compute(fused, operands, self.sizes) if fused else {}
        for node in nodes:
            if node.outputs[0] not in inside and not all(value in self.given for value in node.outputs):
                yield from super()._compute([node])
                continue
            for value in node.outputs:
                data = self.given[value] if value in self.given else read_only(results[value])
                self._keep(value, data)
                yield value, data
