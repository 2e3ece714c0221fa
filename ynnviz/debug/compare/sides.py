"""What is compared: a graph, and another graph or the tensors that some runtime gave."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynnviz.debug.compare.pairs import Pair
from ynnviz.debug.run import run
from ynnviz.debug.run.blocks import Compiler, CutGraph

Sample: TypeAlias = Mapping[str, Data]
Progress: TypeAlias = Callable[[int, int], None]
"""Takes the steps done and the steps in all."""
_LATER_RUNS = 8
"""The runs of a layer that following errors to the outputs and trying remedies are expected to add."""


def compiler_for(samples: Sequence[Sample]) -> Compiler:
    """Each layer runs twice a sample: on its own side's operands, and on shared ones."""
    return Compiler(2 * len(samples) + _LATER_RUNS)


def unreported(done: int, total: int) -> None:
    """Progress that nobody follows."""


@dataclass(frozen=True, eq=False)
class Edit:
    """A changed graph, and what stands in it for each value of the old one."""

    graph: Graph
    values: Mapping[Value, Value]


@dataclass(frozen=True, eq=False)
class Remedy:
    """A possible cause. `edit` is the graph without it, or the other runtime with an option changed."""

    cause: str
    evidence: str
    advice: str
    edit: Edit | RecordedSide
    changes_input: bool = False


class RecordedSide:
    """Another runtime's tensors by name, made one sample at a time. The first samples' are kept.

    Subclasses say how a runtime is run, and what is known about it.
    """

    title = "the dump"
    graph: Graph | None = None
    """The graph that it runs, if the second tensors of the pairs are that graph's."""
    runs_the_graph = True
    """Whether it computes on the graph's own types, rather than being the float model behind the graph."""
    quantizes_its_own_way = False
    """Whether it chooses other scales than the graph where activations are quantized as a model runs."""
    holds_levels = False
    """Whether its floats look dequantized."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        self.kept: list[Mapping[str, Data]] = []
        self._kept_bytes = 0

    def record(self, number: int) -> Mapping[str, Data]:
        raise NotImplementedError

    def __getitem__(self, number: int) -> Mapping[str, Data]:
        if number < len(self.kept):
            return self.kept[number]
        tensors = self.record(number)
        size = sum(data.nbytes for data in tensors.values())
        if number == len(self.kept) and (not self.kept or self._kept_bytes + size <= run.KEPT_BYTES // 4):
            self.kept.append(tensors)
            self._kept_bytes += size
        return tensors

    def name_of(self, pair: Pair) -> str:
        return pair.second.name or ""

    def remedies(self, graph: Graph, pair: Pair) -> Iterator[Remedy]:
        """What is worth trying, from what is known of this runtime."""
        return iter(())

    def contradicts(self, graph: Graph, nodes: Sequence[Node]) -> bool:
        """Whether the nodes are known to be set up otherwise, so that any error of theirs is a fault."""
        return False

    def owner_of(self, pair: Pair) -> str | None:
        """The runtime's own name for what is to blame for a tensor, if users know it by that."""
        return None

    def remark_on(self, pair: Pair) -> str:
        """A sentence on where the runtime made a tensor, or nothing."""
        return ""


@dataclass(frozen=True, eq=False)
class Sides:
    """Errors are relative to `first`, or to the recording if that `is_reversed`."""

    first: Graph
    second: Graph | RecordedSide
    samples: Sequence[Sample]
    pairs: Sequence[Pair] = ()
    compiler: Compiler | None = None
    is_reversed: bool = False

    @cached_property
    def first_cut(self) -> CutGraph:
        return CutGraph(self.first, [pair.first for pair in self.pairs], self.compiler)

    @cached_property
    def second_cut(self) -> CutGraph:
        assert isinstance(self.second, Graph)
        return CutGraph(self.second, [pair.second for pair in self.pairs], self.compiler)

    @property
    def second_graph(self) -> Graph | None:
        return self.second if isinstance(self.second, Graph) else self.second.graph

    @property
    def edited(self) -> Graph:
        """The graph that remedies change: the second, or the only one."""
        return self.second if isinstance(self.second, Graph) else self.first

    def edited_value(self, pair: Pair) -> Value:
        return pair.second if isinstance(self.second, Graph) else pair.first

    @cached_property
    def output_pairs(self) -> list[Pair]:
        outputs = set(self.first.outputs.values())
        return [pair for pair in self.pairs if pair.first in outputs]

    @cached_property
    def unmatched(self) -> list[str]:
        """The outputs, of either graph, that have no counterpart."""
        paired = {pair.first for pair in self.pairs}
        names = [name for name, value in self.first.outputs.items() if value not in paired]
        if self.second_graph is not None:
            paired = {pair.second for pair in self.pairs}
            names += (name for name, value in self.second_graph.outputs.items() if value not in paired)
        return list(dict.fromkeys(names))

    def for_experiments(self) -> Sides:
        """Without the samples that another runtime would have to run again. It may have changed since."""
        if isinstance(self.second, Graph) or len(self.second.kept) >= len(self.samples):
            return self
        return replace(self, samples=self.samples[: len(self.second.kept)])
