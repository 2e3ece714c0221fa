"""Naming a fault's cause, by trying each remedy on a copy and keeping the one that works."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Generic, TypeVar

import numpy as np

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynnviz.debug.compare.diagnose import edits, remedies
from ynnviz.debug.compare.diagnose.remedies import Remedy
from ynnviz.debug.compare.findings import PairFinding, findings_of
from ynnviz.debug.compare.layers import WEIGHTED, kind_of
from ynnviz.debug.compare.measure import Pass
from ynnviz.debug.compare.pairs import Sides, second_feeds
from ynnviz.debug.run.run import nodes_between
from ynnviz.debug.run.storage import Encoding, channel_axis

G = TypeVar("G")
_PIXEL_RANGES = ((0, 1), (0, 255), (-1, 1), (-128, 127))


@dataclass(frozen=True, eq=False)
class Diagnosis(Generic[G]):
    """A cause that an experiment confirmed, with the layer's own error and the outputs' error.

    `graph` is the second graph with the remedy applied. Against dumped tensors it is the first graph,
    changed to do what the other runtime did.
    """

    cause: str
    evidence: str
    remedy: str
    before: float
    after: float
    output_before: float
    output_after: float
    graph: G = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"{self.cause.capitalize()}. {self.evidence} {self.remedy} On a copy, that takes the layer's "
            f"error from {self.before:.3g} to {self.after:.3g}, and the outputs' from "
            f"{self.output_before:.3g} to {self.output_after:.3g}."
        )


def output_error(sides: Sides, findings: Sequence[PairFinding]) -> float:
    outputs = [finding for finding in findings if finding.pair.first in sides.first.outputs.values()]
    found = [finding.measurement for finding in outputs or findings[-1:]]
    return max(errors.relative for one in found for errors in (one.accumulated, *one.accumulated_parts))


def diagnose(
    sides: Sides, fault: PairFinding, findings: Sequence[PairFinding], tolerance: float | None
) -> Diagnosis[Graph] | None:
    """The first remedy that lowers the layer's error and brings it within its allowance."""
    for remedy in _remedies(sides, fault, findings):
        start = _from_inputs(sides, fault) if remedy.changes_input else sides
        trial, place = _applied(start, remedy.edit), start.pairs.index(fault.pair)
        cured = findings_of(replace(trial, pairs=trial.pairs[: place + 1]), tolerance)[place]
        before, after = (
            one.measurement.own.typical if remedy.cause == "outlier channel" else one.measurement.worst
            for one in (fault, cured)
        )
        is_sound = cured.excess <= 1 or (not cured.is_exact and after < before / 10)
        if is_sound and after < before * (1 if remedy.cause == "wrong weights" else 0.5):
            outputs = output_error(sides, findings), output_error(trial, findings_of(trial, tolerance))
            return Diagnosis(
                remedy.cause, remedy.evidence, remedy.advice, before, after, *outputs, remedy.edit.graph
            )
    return None


def _from_inputs(sides: Sides, fault: PairFinding) -> Sides:
    """Without the pairs before the fault, whose clean contents would hide a change to an input."""
    before = {value for node in nodes_between((), [fault.pair.first]) for value in node.inputs}
    return replace(sides, pairs=[pair for pair in sides.pairs if pair.first not in before])


def _applied(sides: Sides, edit: edits.Edit) -> Sides:
    if not isinstance(sides.second, Graph):
        pairs = [replace(pair, first=edit.values[pair.first]) for pair in sides.pairs]
        return replace(sides, first=edit.graph, pairs=pairs)
    moved = ((pair, edit.values[pair.second]) for pair in sides.pairs)
    pairs = [replace(pair, second=value, storage=Encoding.of(edit.graph, value)) for pair, value in moved]
    return replace(sides, second=edit.graph, pairs=pairs)


def _remedies(sides: Sides, fault: PairFinding, findings: Sequence[PairFinding]) -> Iterator[Remedy]:
    """The most specific first: swapped channels in a filter are wrong weights too."""
    graph = sides.second
    if not isinstance(graph, Graph):
        yield from _input_remedies(sides, fault, sides.first, fault.pair.first)
        return
    for group in (
        remedies.overflow(graph, fault, findings),
        remedies.ranges(sides, graph, fault, findings),
        remedies.misread_integers(graph, fault),
        _input_remedies(sides, fault, graph, fault.pair.second),
        remedies.weights(sides.first, graph, fault),
    ):
        try:
            yield from group
        except (DTypeError, ShapeError):  # The operators that follow do not take the changed type.
            continue


def _input_remedies(sides: Sides, fault: PairFinding, graph: Graph, value: Value) -> Iterator[Remedy]:
    """Changes to an input, for a fault no later than the first layer."""
    before = nodes_between((), [fault.pair.first])
    if sum(kind_of(node) in WEIGHTED for node in before) > 1:
        return
    read = {value, *(operand for node in nodes_between((), [value]) for operand in node.inputs)}
    for name, source in graph.inputs.items():
        if source not in read or not (source.dtype.is_float or source.type.quantization):
            continue
        axis = channel_axis(graph, source)
        if source.rank > 1 and source.shape[axis] == 3:
            for order in sorted(permutations(range(3)), reverse=True)[:-1]:
                yield Remedy(
                    "swapped channel order",
                    f"The two sides agree once the channels of '{name}' are in the order {order}.",
                    "Swap RGB and BGR." if order == (2, 1, 0) else "Reorder the channels.",
                    edits.with_channels(graph, source, axis, order),
                    changes_input=True,
                )
        factor, offset = _fit_scaling(sides, fault, graph, source)
        formula = f"{factor:.5g}·x" + f" {'+' if offset > 0 else '−'} {abs(offset):.5g}" * bool(offset)
        yield Remedy(
            "wrong input scaling",
            f"The two sides agree once '{name}' is replaced by {formula}.",
            "Scale the input that way.",
            edits.with_scaling(graph, source, factor, offset),
            changes_input=True,
        )


def _fit_scaling(sides: Sides, fault: PairFinding, graph: Graph, source: Value) -> tuple[float, float]:
    """The best of the usual conversions between pixel ranges, refined by Gauss-Newton steps."""
    sample, place = sides.samples[0], list(sides.pairs).index(fault.pair)

    def residual(guess: Data) -> Data:
        trial = _applied(sides, edits.with_scaling(graph, source, *map(float, guess)))
        pair = trial.pairs[place]
        ours = Encoding.of(trial.first, pair.first).real(
            Pass(trial.first, sample, [pair.first]).contents[pair.first]
        )
        if isinstance(trial.second, Graph):
            feeds = second_feeds(trial.first, trial.second, sample)
            theirs = Pass(trial.second, feeds, [pair.second]).contents[pair.second]
        else:
            theirs = trial.second[0][pair.second]
        gaps = pair.as_first(theirs, ours.shape) - ours
        return np.ravel(np.nan_to_num(gaps, nan=1e30, posinf=1e30, neginf=1e30))

    guesses = [np.array([1.0, 0])]
    for (low, high), (least, most) in permutations(_PIXEL_RANGES, 2):
        factor = (most - least) / (high - low)
        guesses.append(np.array([factor, least - low * factor]))
    best = min(guesses, key=lambda guess: float(np.linalg.norm(residual(guess))))
    spread = float(np.abs(next(iter(sample.values())).astype(np.float64)).max(initial=0)) or 1
    for _ in range(6):
        now, steps = residual(best), abs(best[0]) * np.array([0.02, 0.02 * spread])
        slopes = np.stack([(residual(best + step) - now) / step.sum() for step in np.diag(steps)], 1)
        better = best - np.linalg.lstsq(slopes, now)[0]
        if not better[0] or np.linalg.norm(residual(better)) >= 0.9 * np.linalg.norm(now):
            break
        best = better
    return float(best[0]), float(best[1]) * bool(abs(best[1]) > 1e-5 * abs(best[0]) * spread)
