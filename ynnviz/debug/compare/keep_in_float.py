"""Finding few operators to keep in float so that a narrowed graph meets an error budget."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.types import Data
from ynnviz.debug.compare.align import align
from ynnviz.debug.compare.distance import Errors
from ynnviz.debug.compare.findings import findings_of
from ynnviz.debug.compare.measure import Pass
from ynnviz.debug.compare.pairs import Sides
from ynnviz.debug.run.storage import Encoding

G = TypeVar("G")
_RANKING_SAMPLES = 2
_MOST_TRIED = 12
"""Layers, or runs of them, that get a pass over the graph to themselves. This bounds the search's time."""
Samples = Sequence[Mapping[str, Data]]


@dataclass(frozen=True)
class FloatTrial:
    """The outputs' error with the operators in `keep` left in float, and the compiled graph's time."""

    keep: tuple[str, ...]
    error: float
    time_ns: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class FloatSearch(Generic[G]):
    """`graph` meets the `budget` with `keep` in float. `trials` are all that were tried, then all float."""

    graph: G
    keep: tuple[str, ...]
    error: float
    budget: float
    trials: tuple[FloatTrial, ...]

    def __repr__(self) -> str:
        return f"<Search: error {self.error:.3g} within {self.budget:g}, keeping {list(self.keep)} in float>"


def search(
    graph: Graph,
    samples: Samples,
    budget: float,
    narrowed: Callable[[Sequence[Node]], Graph],
    timer: Callable[[Graph], float] | None,
) -> FloatSearch[Graph]:
    """Keep the most harmful layers until the budget is met, then give back each that can be spared."""
    expected = [evaluate(graph, sample) for sample in samples]
    tried: dict[tuple[Node, ...], tuple[Graph, float]] = {graph.nodes: (graph, 0)}

    def kept(layers: Sequence[Sequence[Node]]) -> tuple[Node, ...]:
        chosen = {node for layer in layers for node in layer}
        return tuple(node for node in graph.nodes if node in chosen)

    def meets_budget(layers: Sequence[Sequence[Node]]) -> bool:
        if (keep := kept(layers)) not in tried:
            other = narrowed(keep)
            tried[keep] = other, _error(graph, expected, [evaluate(other, sample) for sample in samples])
        return tried[keep][1] <= budget

    layers: list[Sequence[Node]] = []
    if not meets_budget(layers):
        ranked = [*_by_harm(graph, tried[()][0], samples[:_RANKING_SAMPLES]), graph.nodes]
        while not meets_budget(layers):
            layers = ranked[: max(len(layers) + 1, len(layers) * 3 // 2)]
        size = -(-len(layers) // _MOST_TRIED)
        for spared in [layers[start : start + size] for start in range(0, len(layers), size)][::-1]:
            if meets_budget(fewer := [layer for layer in layers if layer not in spared]):
                layers = fewer
    trials = {
        keep: FloatTrial(
            tuple(graph.node_names[node] for node in keep), error, timer(other) if timer else None
        )
        for keep, (other, error) in sorted(tried.items(), key=lambda item: len(item[0]))
    }
    best = trials[kept(layers)]
    return FloatSearch(tried[kept(layers)][0], best.keep, best.error, budget, tuple(trials.values()))


def _error(graph: Graph, expected: Samples, results: Samples) -> float:
    errors = {name: Errors() for name in graph.outputs}
    for ours, theirs in zip(expected, results, strict=True):
        for name, value in graph.outputs.items():
            errors[name].add(*map(Encoding.of(graph, value).real, (ours[name], theirs[name])))
    return max(one.relative for one in errors.values())


def _by_harm(graph: Graph, other: Graph, samples: Samples) -> list[Sequence[Node]]:
    """Layers by the error that reaches the outputs when each alone is narrowed, greatest first.

    Only those with the largest errors of their own are followed to the outputs. The rest come last.
    """
    pairs = align(graph, other, samples[0])
    findings = [f for f in findings_of(Sides(graph, other, samples[:1], pairs), None) if f.nodes]
    findings.sort(key=lambda finding: -finding.own)
    layers = {finding.pair: finding.nodes for finding in findings[:_MOST_TRIED]}
    harm = dict.fromkeys(layers, 0.0)
    for sample in samples:
        ours = Pass(graph, sample, list(graph.outputs.values()))
        theirs = Pass(other, sample, [pair.second for pair in pairs])
        own = theirs.again(ours.handed_to(theirs, pairs))
        expected = {name: ours.contents[value] for name, value in graph.outputs.items()}
        for pair in layers:
            forced = {pair.first: ours.taken_back(pair, own[pair.second])}
            results = ours.again(forced) | forced
            harm[pair] += _error(graph, [expected], [{name: results[v] for name, v in graph.outputs.items()}])
    worst = [layers[pair] for pair in sorted(layers, key=lambda pair: -harm[pair]) if harm[pair]]
    return [*worst, *(finding.nodes for finding in findings[_MOST_TRIED:])]
