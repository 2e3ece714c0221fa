"""Naming a fault's cause, by trying each remedy on a copy and keeping the one that works."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.graph import Graph
from ynnviz.debug.compare.diagnose import edits, remedies
from ynnviz.debug.compare.diagnose.inputs import input_remedies
from ynnviz.debug.compare.findings import PairFinding, findings_of
from ynnviz.debug.compare.measure import output_error
from ynnviz.debug.compare.sides import Remedy, Sides
from ynnviz.debug.run.run import nodes_between

G = TypeVar("G")
GROSS = 2
"""The excess from which a fault is more than a matter of degree."""


@dataclass(frozen=True, eq=False)
class Diagnosis(Generic[G]):
    """A cause that an experiment confirmed in the layer `name`, with its own error and the outputs' error.

    `graph` is the second graph with the remedy applied. Against another runtime it is the only graph,
    changed to do what that runtime did. A change that makes the outputs worse is not `recommended`: the
    remedy is then to leave the graph as it is.
    """

    cause: str
    evidence: str
    remedy: str
    before: float
    after: float
    output_before: float
    output_after: float
    graph: G = field(repr=False)
    name: str = ""
    recommended: bool = True

    def __repr__(self) -> str:
        text = f"{self.cause[0].upper()}{self.cause[1:]}. {self.evidence} {self.remedy}"
        if not self.recommended:
            return text
        return (
            f"{text} On a copy, that takes the layer's error from {self.before:.3g} to {self.after:.3g}, "
            f"and the outputs' from {self.output_before:.3g} to {self.output_after:.3g}."
        )


@dataclass(frozen=True, eq=False)
class Cure:
    """A remedy that works, the layer's error without and with it, and the `sides` with it."""

    remedy: Remedy
    before: float
    after: float
    sides: Sides

    def diagnosis(self, name: str, output_before: float, output_after: float) -> Diagnosis[Graph]:
        words = self.remedy.cause, self.remedy.evidence, self.remedy.advice
        errors = self.before, self.after, output_before, output_after
        return Diagnosis(*words, *errors, self.sides.edited, name)


def find_cure(
    sides: Sides, fault: PairFinding, findings: Sequence[PairFinding], tolerance: float | None
) -> Cure | None:
    """The first remedy that lowers the layer's error and brings it within its allowance."""
    for remedy in _remedies(sides, fault, findings):
        start = _from_inputs(sides, fault) if remedy.changes_input else sides
        trial = edits.applied(start, remedy.edit)
        (cured,) = findings_of(trial, tolerance, [trial.pairs[start.pairs.index(fault.pair)]])
        before, after = (
            one.measurement.own.typical if remedy.cause == "outlier channel" else one.measurement.worst
            for one in (fault, cured)
        )
        is_sound = cured.excess <= 1 or (not cured.is_exact and after < before / 10)
        if is_sound and after < before * (1 if remedy.cause == "wrong weights" else 0.5):
            return Cure(remedy, before, after, trial)
    return None


def diagnose(
    sides: Sides, fault: PairFinding, findings: Sequence[PairFinding], tolerance: float | None, before: float
) -> Diagnosis[Graph] | None:
    """`before` is the outputs' error with no remedy."""
    if (cure := find_cure(sides, fault, findings, tolerance)) is None:
        return None
    after = output_error(cure.sides)
    if is_no_worse(after, before):
        return cure.diagnosis(fault.name, before, after)
    tried = f"takes this layer's error from {cure.before:.3g} to {cure.after:.3g}, but"
    tried += f" the outputs' from {before:.3g} to {after:.3g}"
    if fault.excess > GROSS and any(one.excess > GROSS for one in findings_of(cure.sides, tolerance)):
        advice = f"Use repair(), since other faults remain. Mending this one alone {tried}."
    else:
        advice = f"Leave it as it is: mending it {tried}."
    words = cure.remedy.cause, cure.remedy.evidence, advice
    return Diagnosis(*words, cure.before, cure.before, before, before, sides.edited, fault.name, False)


def is_no_worse(after: float, before: float) -> bool:
    """Errors that are the same but for the rounding of their sums count as equal."""
    return after <= before * (1 + 1e-6)


def _from_inputs(sides: Sides, fault: PairFinding) -> Sides:
    """Without the pairs before the fault, whose clean contents would hide a change to an input."""
    before = {value for node in nodes_between((), [fault.pair.first]) for value in node.inputs}
    return replace(sides, pairs=[pair for pair in sides.pairs if pair.first not in before])


def _remedies(sides: Sides, fault: PairFinding, findings: Sequence[PairFinding]) -> Iterator[Remedy]:
    """The most specific first: swapped channels in a filter are wrong weights too."""
    second = sides.second
    if isinstance(second, Graph):
        groups = [
            remedies.overflow(second, fault, findings),
            remedies.ranges(sides, second, fault, findings),
            remedies.misread_integers(second, fault),
            remedies.settings(second, fault),
            input_remedies(sides, fault),
            remedies.weights(sides.first, second, fault),
        ]
    else:
        groups = [remedies.ranges(sides, sides.first, fault, findings)] if sides.is_reversed else []
        groups.append(second.remedies(sides.first, fault.pair))
        groups.append(input_remedies(sides, fault))
    for group in groups:
        try:
            yield from group
        except (DTypeError, ShapeError):  # The operators that follow do not take the changed type.
            continue
