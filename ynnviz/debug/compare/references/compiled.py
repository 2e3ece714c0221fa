"""A compiled schedule, held against the definitions of its operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynncore.reports.labels import stage_labels
from ynncore.runtime.runtime import Runtime
from ynncore.text import quoted
from ynnviz.debug.compare.align import align
from ynnviz.debug.compare.findings import findings_of
from ynnviz.debug.compare.pairs import Pair, second_feeds
from ynnviz.debug.compare.sides import RecordedSide, Sample, Sides
from ynnviz.debug.run.machine import MachineRun, RuntimeProbe
from ynnviz.debug.run.storage import Encoding


class MachineRecording(RecordedSide):
    title = "the compiled code"

    def __init__(
        self, machine: RuntimeProbe, source: Graph, pairs: Sequence[Pair], samples: Sequence[Sample]
    ) -> None:
        super().__init__(samples)
        self.graph: Graph = machine.runtime.graph
        self._machine, self._source, self._wanted = machine, source, [pair.second for pair in pairs]

    def name_of(self, pair: Pair) -> str:
        return self.graph.value_names[pair.second]

    def record(self, number: int) -> Mapping[str, Data]:
        run = MachineRun(self._machine, second_feeds(self._source, self.graph, self.samples[number]))
        return {self.graph.value_names[value]: run[value] for value in self._wanted}

    def remark_on(self, pair: Pair) -> str:
        schedule, node = self._machine.runtime.schedule, pair.second.producer
        stages = [stage for stage in schedule.stages.values() if node in stage.nodes]
        if not stages:
            return ""
        labels, names = stage_labels(schedule.pipeline), [stage.name for stage in stages]
        return (
            f"The machine code of {quoted(dict.fromkeys(labels[name].text for name in names), most=3)} "
            "does not "
            f"compute its definition. To read it, call runtime.schedule.lowering({names[-1]!r})."
        )


def against_runtime(graph: Graph, runtime: Runtime, samples: Sequence[Sample]) -> Sides:
    """The pairs are what the runtime stores. The definitions run with NumPy, never with compiled code."""
    machine, compiled = RuntimeProbe(runtime), runtime.graph
    if compiled.outputs == graph.outputs:
        made = (value for value in graph.values if value.producer or value in graph.outputs.values())
        pairs = [
            Pair(value, value, Encoding.of(graph, value), tuple(range(value.rank)), "name") for value in made
        ]
    else:
        pairs = align(graph, compiled, samples[0])
    run = MachineRun(machine, second_feeds(graph, compiled, samples[0]))

    def sides_with(chosen: Sequence[Pair]) -> Sides:
        return Sides(graph, MachineRecording(machine, graph, chosen, samples), samples, chosen)

    def faults_in(sides: Sides) -> dict[Value, set[Value]]:
        """On the first sample: each tensor at fault, with those inside its layer."""
        findings = findings_of(replace(sides, samples=samples[:1]), None)
        return {f.pair.first: {v for node in f.nodes for v in node.outputs} for f in findings if f.excess > 1}

    sides = sides_with([pair for pair in pairs if pair.second in run.given])
    if not (faults := faults_in(sides)):
        return sides

    def opened(inside: set[Value]) -> Sides:
        return sides_with([pair for pair in pairs if pair.second in run.given or pair.first in inside])

    # Code that stores a kernel's inner tensors narrows the fault down, if it has the same fault.
    finer = faults_in(opened(set().union(*faults.values()))).keys() - faults.keys()
    return opened(set().union(*(inside for inside in faults.values() if inside & finer)))
