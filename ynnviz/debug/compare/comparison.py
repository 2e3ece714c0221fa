"""Two graphs side by side, or a graph beside another runtime's tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from ynncore.graph.graph import Graph
from ynncore.graph.lookup import UnknownName
from ynncore.graph.variants import fitted
from ynnviz.debug.compare.align import align
from ynnviz.debug.compare.blame import blamed_name, first_fault
from ynnviz.debug.compare.costs import Costs, output_costs
from ynnviz.debug.compare.diagnose.diagnosis import Diagnosis, diagnose
from ynnviz.debug.compare.findings import PairFinding, findings_of, is_sigmoid_tail, largest_output_error
from ynnviz.debug.compare.measure import output_error
from ynnviz.debug.compare.pairs import second_feeds
from ynnviz.debug.compare.reasons import reason_for
from ynnviz.debug.compare.samples import checked_samples, takes_batches
from ynnviz.debug.compare.sides import Progress, Sides, compiler_for, unreported

G = TypeVar("G")
_LARGE_ERROR = 0.3
"""An error at the outputs that is a fault, even if each layer stays within what its types account for."""
_LARGE_FLOAT_ERROR = 0.05


def sides_of(first: Graph, second: Graph, samples: Any) -> Sides:
    needs_ones = any(value.shape[:1] == (1,) for value in second.inputs.values())
    checked = checked_samples(first, samples, singly=takes_batches(first) and needs_ones)
    first = fitted(first, checked[0])
    second = fitted(second, second_feeds(first, second, checked[0]))
    return Sides(first, second, checked, align(first, second, checked[0]), compiler_for(checked))


class Comparison(Generic[G]):
    """`layers` are the paired tensors in the first graph's order. `comparison[name]` is one of them."""

    def __init__(self, sides: Sides, tolerance: float | None, facade: Callable[[Graph], G]) -> None:
        self.sides, self.tolerance, self._facade = sides, tolerance, facade
        self._diagnoses: dict[PairFinding, Diagnosis[G] | None] = {}
        with self._progress("Comparing", "samples") as progress:
            self.layers: tuple[PairFinding, ...] = tuple(findings_of(sides, tolerance, None, progress))
        self.fault = first_fault(self.layers) or self._entry_of_large_error()

    def _progress(self, verb: str, noun: str) -> AbstractContextManager[Progress]:
        return nullcontext(unreported)

    def _entry_of_large_error(self) -> PairFinding | None:
        """A layer's small error may be all that later layers needed. Then it is at fault after all."""
        is_float = all(one.is_exact and one.measurement.storage.dtype.bits >= 32 for one in self.layers)
        limit = max(_LARGE_FLOAT_ERROR if is_float else _LARGE_ERROR, self.tolerance or 0)
        layers = [one for one in self.layers if not is_sigmoid_tail(one.measurement.accumulated, one.nodes)]
        outputs = (one.measurement.accumulated.worst for one in layers if one.pair in self.sides.output_pairs)
        if (error := max(outputs, default=0)) <= limit:
            return None
        costs = self.output_costs
        entry = next(iter(costs.errors), None) or next(
            one for one in self.layers if one.accumulated >= min(error, limit) or one is self.layers[-1]
        )
        fault = replace(entry, excess=min(error / limit, 10), is_amplified=True)
        self.layers = tuple(fault if one is entry else one for one in self.layers)
        errors = {fault if one is entry else one: cost for one, cost in costs.errors.items()}
        self.output_costs = replace(costs, errors=errors)
        return fault

    def name_of(self, finding: PairFinding) -> str:
        return blamed_name(self.sides, finding, self.layers)

    @cached_property
    def culprit(self) -> str | None:
        """The tensor where the first fault enters, else an output with no counterpart, else None."""
        return next(iter(self.unmatched), None) if self.fault is None else self.name_of(self.fault)

    @cached_property
    def output_costs(self) -> Costs:
        with self._progress("Following errors to the outputs", "runs") as progress:
            return output_costs(self.sides, self.layers, progress)

    @property
    def costs(self) -> dict[str, float]:
        """The outputs' error if a layer were the only one in error, greatest first."""
        costs: dict[str, float] = {}
        for finding, cost in self.output_costs.errors.items():
            costs.setdefault(self.name_of(finding), cost)
        return costs

    @property
    def worst(self) -> str | None:
        """The layer whose own error costs the outputs most, or None if no layer adds any."""
        return next(iter(self.costs), None)

    @property
    def suspects(self) -> list[str]:
        """Every tensor whose own error is more than its types account for."""
        second = self.sides.second
        faults = (finding for finding in self.layers if finding.excess > 1)
        return [
            one.name if isinstance(second, Graph) else second.owner_of(one.pair) or one.name for one in faults
        ]

    @property
    def error(self) -> float:
        """The largest accumulated error of an output. It is infinite if one has no counterpart."""
        return math.inf if self.unmatched else largest_output_error(self.sides, self.layers)

    @property
    def unmatched(self) -> list[str]:
        """The outputs that have no counterpart."""
        return list(self.sides.unmatched)

    @property
    def diagnosis(self) -> Diagnosis[G] | None:
        """The first fault's cause, if an experiment confirms one."""
        return None if self.fault is None else self.diagnosis_of(self.fault)

    def diagnosis_of(self, finding: PairFinding) -> Diagnosis[G] | None:
        if finding not in self._diagnoses:
            sides, before = self._experiments
            found = diagnose(sides, finding, self.layers, self.tolerance, before)
            self._diagnoses[finding] = (
                None if found is None else self._public(replace(found, name=self.name_of(finding)))
            )
        return self._diagnoses[finding]

    @cached_property
    def _experiments(self) -> tuple[Sides, float]:
        """The sides on which remedies are tried, and their outputs' error."""
        sides = self.sides.for_experiments()
        return sides, largest_output_error(sides, self.layers) if sides is self.sides else output_error(sides)

    def _public(self, diagnosis: Diagnosis[Graph]) -> Diagnosis[G]:
        fields: dict[str, Any] = vars(diagnosis) | {"graph": self._facade(diagnosis.graph)}
        return Diagnosis(**fields)

    def why(self, name: str) -> str:
        """Where a layer's own error comes from: a confirmed cause and its remedy, or what was measured."""
        if name in self.unmatched:
            return (
                "No counterpart. No tensor of the other side stands for this output, so it was not compared."
            )
        return self.reason(self[name])

    def reason(self, finding: PairFinding, experiment: bool = True) -> str:
        found = self.diagnosis_of(finding) if experiment and finding.excess > 1 else None
        return str(found or reason_for(self.sides, finding))

    @cached_property
    def _by_module(self) -> Mapping[str | None, PairFinding]:
        """Of the layers that are charged to one module, the first fault, or else the last."""
        if isinstance(second := self.sides.second, Graph):
            return {}
        faults = [finding for finding in self.layers if finding.excess > 1]
        return {second.owner_of(finding.pair): finding for finding in (*self.layers, *faults[::-1])}

    def __getitem__(self, name: str) -> PairFinding:
        """The finding for a tensor or a module, or for the layer that it is inside of."""
        if isinstance(name, str) and name in self._by_module:
            return self._by_module[name]
        value = self.sides.first.lookup.tensor(name)
        exact = [finding for finding in self.layers if finding.pair.first is value]
        for finding in exact or self.layers:
            if exact or value.producer in finding.nodes:
                return finding
        raise UnknownName(f"'{name}' has no counterpart on the second side.")
