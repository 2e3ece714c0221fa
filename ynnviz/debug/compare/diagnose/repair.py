"""Mending one fault after another, with a new comparison after each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.graph.graph import Graph
from ynnviz.debug.compare.blame import blamed_name, first_fault
from ynnviz.debug.compare.diagnose.diagnosis import GROSS, Diagnosis, find_cure, is_no_worse
from ynnviz.debug.compare.findings import PairFinding, findings_of, largest_output_error
from ynnviz.debug.compare.measure import output_error
from ynnviz.debug.compare.sides import Edit, Progress, Sides

_TRIES_A_LAYER = 3


@dataclass(frozen=True, eq=False)
class Repair:
    """`steps` took the outputs' error from `before` to `after`. Those `remaining` are at fault."""

    graph: Graph
    before: float
    after: float
    steps: tuple[Diagnosis[Graph], ...]
    remaining: tuple[str, ...]


def repair(
    sides: Sides, findings: Sequence[PairFinding], tolerance: float | None, progress: Progress
) -> Repair:
    """The outputs never end up worse than they were.

    One of several faults can hide the gain from mending another. So gross faults are mended even if the
    outputs get no better at once, and that is undone only if mending just those that help does better.
    """
    bold = _in_turn(sides, findings, tolerance, progress, True)
    if all(is_no_worse(step.output_after, step.output_before) for step in bold.steps):
        return bold
    careful = _in_turn(sides, findings, tolerance, progress, False)
    return bold if is_no_worse(bold.after, careful.after) else careful


def _in_turn(
    sides: Sides, findings: Sequence[PairFinding], tolerance: float | None, progress: Progress, is_bold: bool
) -> Repair:
    before = error = largest_output_error(sides, findings)
    steps: list[Diagnosis[Graph]] = []
    tries: Counter[str] = Counter()  # By name, since an edit makes new values.
    while fault := first_fault(open_faults := [one for one in findings if tries[one.name] < _TRIES_A_LAYER]):
        progress(len(tries), len(tries) + sum(one.excess > 1 for one in open_faults))
        tries[fault.name] += 1
        cure = find_cure(sides, fault, findings, tolerance)
        if cure is not None and isinstance(cure.remedy.edit, Edit):
            after = output_error(cure.sides)
            if is_no_worse(after, error) or (is_bold and fault.excess > GROSS):
                steps.append(cure.diagnosis(blamed_name(sides, fault, findings), error, after))
                sides, findings, error = cure.sides, findings_of(cure.sides, tolerance), after
                continue
        tries[fault.name] = _TRIES_A_LAYER
    remaining = tuple(blamed_name(sides, one, findings) for one in findings if one.excess > 1)
    return Repair(sides.edited, before, error, tuple(steps), remaining)
