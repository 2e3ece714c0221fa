"""Finding few operators to keep in float so that a narrowed graph meets an error budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from ynncore.counts import ceil_div
from ynncore.errors import ArgumentError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.types import Data
from ynncore.passes.precisions import layer_precisions, weight_bytes
from ynncore.text import byte_size, quoted
from ynnviz.debug.compare.align import align
from ynnviz.debug.compare.costs import output_costs
from ynnviz.debug.compare.distance import Errors
from ynnviz.debug.compare.findings import findings_of
from ynnviz.debug.compare.sides import Progress, Sides
from ynnviz.debug.run.blocks import Compiler, compile_graph, numpy_ns
from ynnviz.debug.run.storage import Encoding

G = TypeVar("G")
_RANKING_SAMPLES, _RANKING_RUNS = 2, 16
_MOST_TRIED = 12
"""Kept layers are given back in up to this many runs, which bounds the search's time."""
_COMPILE_NS_A_NODE = 20e6
"""About what a trial's compile takes, when the cache has most of its kernels from the trial before."""
_ACCEPTED_GROWTH = 1.1
"""If the most harmful layers enlarge the narrowed weights by more than this, smaller ones are tried too."""
Layer = tuple[Node, ...]
Samples = Sequence[Mapping[str, Data]]
Metric = Callable[[Mapping[str, Data], Mapping[str, Data]], Any]
"""Gives a score, from the float graph's outputs and a trial's on one sample."""


@dataclass(frozen=True)
class FloatTrial:
    """With the operators in `keep` left in float: the outputs' error, the weights' size, and a run's time."""

    keep: tuple[str, ...]
    error: float
    bytes: int
    time_ns: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class FloatSearch(Generic[G]):
    """`graph` meets the `budget` with `keep` in float. `trials` are all that were tried, then all float."""

    graph: G
    keep: tuple[str, ...]
    error: float
    budget: float
    trials: tuple[FloatTrial, ...]
    measure: str = "relative error"

    @property
    def bytes(self) -> int:
        """The size of the weights of `graph`, with their scales."""
        return next(trial.bytes for trial in self.trials if trial.keep == self.keep)

    def __repr__(self) -> str:
        return (
            f"<Search: error {self.error:.3g} within {self.budget:g}, with weights of "
            f"{byte_size(self.bytes)} in place of {byte_size(self.trials[-1].bytes)}; "
            f"in float: {quoted(self.keep, most=4)}>"
        )


def search(
    graph: Graph,
    samples: Samples,
    budget: float,
    narrowed: Callable[[Sequence[Node]], Graph],
    timer: Callable[[Graph], float] | None,
    metric: Metric | None,
    progress: Progress,
) -> FloatSearch[Graph]:
    """Keep the most harmful layers in float, or smaller ones if they meet the budget with fewer bytes."""
    expected = outputs_of(graph, samples)
    judge = partial(relative_error, graph, expected) if metric is None else _loss_in(metric, expected, budget)
    tried: dict[tuple[Node, ...], tuple[Graph, float]] = {graph.nodes: (graph, 0)}

    def kept(layers: Sequence[Layer]) -> tuple[Node, ...]:
        chosen = {node for layer in layers for node in layer}
        return tuple(node for node in graph.nodes if node in chosen)

    def meets_budget(layers: Sequence[Layer]) -> bool:
        if (keep := kept(layers)) not in tried:
            other = narrowed(keep)
            tried[keep] = other, judge(outputs_of(other, samples))
            progress(len(tried) - 1, len(tried))  # How many it takes is not known.
        return tried[keep][1] <= budget

    def enough_of(ranked: Sequence[Layer]) -> list[Layer]:
        """Takes layers from the front until the budget is met, then gives back each that can be spared."""
        layers: list[Layer] = []
        while not meets_budget(layers):
            layers = [*ranked, graph.nodes][: max(len(layers) + 1, len(layers) * 3 // 2)]
        size = ceil_div(len(layers), _MOST_TRIED)
        for spared in [layers[start : start + size] for start in range(0, len(layers), size)][::-1]:
            if meets_budget(fewer := [layer for layer in layers if layer not in spared]):
                layers = fewer
        return layers

    def size_with(layers: Sequence[Layer]) -> int:
        return weight_bytes(tried[kept(layers)][0])

    layers: list[Layer] = []
    if not meets_budget(layers):
        costs, rest = _by_harm(graph, tried[()][0], samples[:_RANKING_SAMPLES])
        layers = enough_of([*costs, *rest])
        if size_with(layers) > _ACCEPTED_GROWTH * size_with([]):
            layers = min(layers, enough_of([*_by_harm_per_byte(graph, costs), *rest]), key=size_with)
    trials = {
        keep: FloatTrial(
            tuple(graph.node_names[node] for node in keep),
            error,
            weight_bytes(other),
            timer(other) if timer else None,
        )
        for keep, (other, error) in sorted(tried.items(), key=lambda item: len(item[0]))
    }
    best = trials[kept(layers)]
    measure = "relative error" if metric is None else "loss in the metric"
    return FloatSearch(tried[kept(layers)][0], best.keep, best.error, budget, tuple(trials.values()), measure)


def outputs_of(graph: Graph, samples: Samples) -> list[dict[str, Data]]:
    """From machine code, where the samples repay the compile."""
    sizes = bind_sizes(graph, {name: data.shape for name, data in samples[0].items()})
    if len(samples) * numpy_ns(graph.nodes, sizes) > _COMPILE_NS_A_NODE * len(graph.nodes):
        return list(map(compile_graph(graph, sizes).run, samples))
    return [evaluate(graph, sample) for sample in samples]


def relative_error(graph: Graph, expected: Samples, results: Samples) -> float:
    """The largest of the outputs' relative errors."""
    errors = {name: Errors() for name in graph.outputs}
    for ours, theirs in zip(expected, results, strict=True):
        for name, value in graph.outputs.items():
            real = Encoding.of(graph, value).real
            errors[name].add(
                real(ours[name]), real(theirs[name]) if ours[name].shape == theirs[name].shape else None
            )
    return max(one.relative for one in errors.values())


def _loss_in(metric: Metric, expected: Samples, budget: float) -> Callable[[Samples], float]:
    """How far a trial's mean score is from the float graph's own. Better may be higher or lower."""

    def score(results: Samples) -> float:
        try:
            scores = [
                np.mean(metric(dict(ours), dict(theirs)))
                for ours, theirs in zip(expected, results, strict=True)
            ]
            return float(np.mean(scores))
        except Exception as error:
            raise ArgumentError(
                f"keep_in_float: the metric raised {type(error).__name__}: {error}. It is given two dicts of "
                "outputs by name, the float graph's and a trial's, and must give a number."
            ) from error

    perfect = score(expected)
    if not math.isfinite(perfect):
        raise ArgumentError(
            f"keep_in_float: the metric gives {perfect} for the float graph against itself. It must be "
            "finite."
        )
    if (
        abs(perfect) > 1e-6 and budget >= abs(perfect) / 2
    ):  # Far likelier a score to reach than a loss to allow.
        raise ArgumentError(
            "keep_in_float: the budget is how much of the metric may be lost, and the float graph "
            f"scores {perfect:.4g}. "
            f"For a score of {budget:g}, give {abs(abs(perfect) - budget):.4g}."
        )

    def loss(results: Samples) -> float:
        gap = abs(score(results) - perfect)
        return math.inf if math.isnan(gap) else round(gap, 12)  # 1 − 0.99 is meant to be within 0.01.

    return loss


def _by_harm(graph: Graph, other: Graph, samples: Samples) -> tuple[dict[Layer, float], list[Layer]]:
    """The error that reaches the outputs when each layer alone is narrowed, greatest first.

    In a large graph, only those with the largest errors of their own are followed. The rest are listed apart.
    """
    sides = Sides(graph, other, samples, align(graph, other, samples[0]), Compiler(_RANKING_RUNS))
    findings = [finding for finding in findings_of(sides, None) if finding.nodes]
    costs = output_costs(sides, findings).errors
    rest = sorted((finding for finding in findings if not costs.get(finding)), key=lambda one: -one.own)
    return (
        {tuple(finding.nodes): cost for finding, cost in costs.items() if cost and finding.own},
        [tuple(finding.nodes) for finding in rest if finding.own],
    )


def _by_harm_per_byte(graph: Graph, costs: Mapping[Layer, float]) -> list[Layer]:
    """Independent errors add up in squares, so a layer's harm is the square of its cost."""
    sizes = {row.node: row.bytes for row in layer_precisions(graph)}
    return sorted(costs, key=lambda layer: sum(sizes.get(node, 0) for node in layer) / costs[layer] ** 2)
