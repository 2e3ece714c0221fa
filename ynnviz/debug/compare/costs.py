"""What each layer's own error costs the outputs, found by adding it alone to the first graph's run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.errors import RunError
from ynncore.graph.feeds import bind_sizes
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.measure import Runs, TensorErrors, in_sample
from ynnviz.debug.compare.sides import Progress, Sides, unreported
from ynnviz.debug.run.blocks import numpy_ns
from ynnviz.debug.run.storage import Encoding

_BUDGET_NS = 12e9
"""The estimated NumPy time that the passes may take. It bounds the samples, and then the layers."""
_FEWEST_LAYERS, _MOST_LAYERS = 12, 32
"""Each layer that is followed costs a pass, so with no limit the time would grow as the depth squared."""
_NEGLIGIBLE = 1e-3
"""An own error of less than this share of the largest is not followed, unless it is a fault."""


@dataclass(frozen=True, eq=False)
class Costs:
    """`errors` has the outputs' error with each layer alone in error, greatest first, on some `samples`."""

    errors: dict[PairFinding, float]
    samples: int

    def share(self, finding: PairFinding) -> float | None:
        """Independent errors add up by their squares. None for a layer that was not followed."""
        if finding not in self.errors:
            return None
        greatest = max(self.errors.values())
        if not greatest:
            return 0
        if math.isinf(greatest):
            return 1 / sum(map(math.isinf, self.errors.values())) if self.errors[finding] == greatest else 0
        return (self.errors[finding] / greatest) ** 2 / sum((e / greatest) ** 2 for e in self.errors.values())


def output_costs(sides: Sides, findings: Sequence[PairFinding], progress: Progress = unreported) -> Costs:
    sides, graph = sides.for_experiments(), sides.first
    sizes = bind_sizes(graph, {name: data.shape for name, data in sides.samples[0].items()})
    passes = int(_BUDGET_NS / max(numpy_ns(graph.nodes, sizes) / 2, 1))  # On average, half the graph follows.
    largest = max((finding.own for finding in findings if math.isfinite(finding.own)), default=0)
    layers = [one for one in findings if one.excess > 1 or one.own > _NEGLIGIBLE * largest]
    followed = min(max(passes, _FEWEST_LAYERS), _MOST_LAYERS)
    layers = sorted(layers, key=lambda one: (one.excess <= 1, -one.own))[:followed]
    numbers = _worst_samples(sides, findings)[: max(passes // max(len(layers), 1), 1)] if layers else []
    outputs = list(dict.fromkeys(graph.outputs.values()))
    errors = {layer: [TensorErrors(graph, value) for value in outputs] for layer in layers}
    for done, number in enumerate(numbers):
        with in_sample(number):
            runs = Runs(sides, number)
        for place, layer in enumerate(layers):
            progress(done * len(layers) + place, len(numbers) * len(layers))
            forced = {layer.pair.first: runs.with_own_error(layer.pair)}
            try:
                results = runs.ours.again(forced) | forced
            except RunError:  # The error has put an index out of range.
                results = {}
            for value, found in zip(outputs, errors[layer], strict=True):
                storage, clean = Encoding.of(graph, value), runs.ours.contents[value]
                fits = value in results and results[value].shape == clean.shape
                changed = storage.numbers(results[value]) if fits else None
                found.add_with_parts(storage.numbers(clean), changed, runs.ours.sizes)
    costs = {layer: max(found.worst for found in errors[layer]) for layer in layers}
    # Among equal costs, an infinite one is the first layer's doing, and any other the largest own error's.
    order = {finding: place for place, finding in enumerate(findings)}
    layers.sort(key=lambda one: (-costs[one], order[one] if math.isinf(costs[one]) else -one.own))
    return Costs({layer: costs[layer] for layer in layers}, len(numbers))


def _worst_samples(sides: Sides, findings: Sequence[PairFinding]) -> list[int]:
    outputs = [one.measurement.by_sample for one in findings if one.pair in sides.output_pairs]
    return sorted(range(len(sides.samples)), key=lambda number: -sum(gaps[number] for gaps in outputs))
