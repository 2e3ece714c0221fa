"""Two graphs side by side, or a graph beside another runtime's tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

from ynncore.errors import ArgumentError, Error
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.lookup import UnknownName
from ynncore.ir.types import Data
from ynnviz.debug.compare.align import align
from ynnviz.debug.compare.blame import blamed_value, first_fault
from ynnviz.debug.compare.diagnose.diagnosis import Diagnosis, diagnose, output_error
from ynnviz.debug.compare.dumps import against_dumps
from ynnviz.debug.compare.findings import PairFinding, findings_of
from ynnviz.debug.compare.pairs import Sides

G = TypeVar("G")


def checked_samples(graph: Graph, samples: Any) -> list[dict[str, Data]]:
    """Private copies of dicts of inputs. One dict counts as one sample."""
    example = "[{" + ", ".join(f"{name!r}: array" for name in graph.inputs) + "}, ...]"
    given = [samples] if isinstance(samples, Mapping) or not isinstance(samples, Iterable) else samples
    checked = []
    for number, sample in enumerate(given):
        if not isinstance(sample, Mapping):
            raise ArgumentError(
                f"samples must be dicts of inputs, as in {example}, but sample {number} is of type "
                f"{type(sample).__name__}."
            )
        try:
            checked.append({name: data.copy() for name, data in as_inputs(graph, sample).items()})
            bind_sizes(graph, {name: data.shape for name, data in checked[-1].items()})
        except Error as error:
            raise type(error)(f"sample {number}: {error}") from None
    if not checked:
        raise ArgumentError(f"the list of samples is empty. Give at least one, as in {example}.")
    return checked


def sides_of(first: Graph, second: Any, samples: Any) -> Sides:
    checked = checked_samples(first, samples)
    if isinstance(second, Graph):
        return Sides(first, second, checked, align(first, second, checked[0]))
    return against_dumps(first, second, checked)


class Comparison(Generic[G]):
    """`layers` are the paired tensors in the first graph's order. `comparison[name]` is one of them."""

    def __init__(self, sides: Sides, tolerance: float | None, facade: Callable[[Graph], G]) -> None:
        self.sides, self.tolerance, self._facade = sides, tolerance, facade
        self.layers: tuple[PairFinding, ...] = tuple(findings_of(sides, tolerance))
        self.fault = first_fault(self.layers)

    @cached_property
    def culprit(self) -> str | None:
        """The first graph's name for the tensor where the fault enters, or None if there is no fault."""
        if self.fault is None:
            return None
        return self.sides.first.value_names[blamed_value(self.sides, self.fault, self.layers)]

    @property
    def suspects(self) -> list[str]:
        """Every tensor whose own error is more than its types account for."""
        return [finding.name for finding in self.layers if finding.excess > 1]

    @property
    def error(self) -> float:
        """The largest accumulated error of an output, or of the last paired tensor if no output is."""
        return output_error(self.sides, self.layers)

    @property
    def unmatched(self) -> list[str]:
        """The first graph's outputs that have no counterpart."""
        paired = {node for finding in self.layers for node in finding.nodes}
        outputs = self.sides.first.outputs.items()
        return [name for name, value in outputs if value.producer and value.producer not in paired]

    @cached_property
    def diagnosis(self) -> Diagnosis[G] | None:
        """The fault's cause, if an experiment confirms one."""
        if self.fault is None or not (found := diagnose(self.sides, self.fault, self.layers, self.tolerance)):
            return None
        fields: dict[str, Any] = vars(found) | {"graph": self._facade(found.graph)}
        return Diagnosis(**fields)

    def __getitem__(self, name: str) -> PairFinding:
        """The finding for a tensor, or for the layer that it is inside of."""
        value = self.sides.first.lookup.tensor(name)
        exact = [finding for finding in self.layers if finding.pair.first is value]
        for finding in exact or self.layers:
            if exact or value.producer in finding.nodes:
                return finding
        raise UnknownName(f"'{name}' has no counterpart on the second side.")
