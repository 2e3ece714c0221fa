"""The automatic scheduler."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.plan import Plan, plain_loops
from ynncore.schedule.program import Program
from ynncore.schedule.records import Decision
from ynncore.schedule.stored import Stored
from ynncore.target.cpu import Target


@dataclass(frozen=True)
class Planning:
    plans: dict[str, Plan]
    decisions: tuple[Decision, ...]
    costs_ns: dict[str, float]


def choose_algorithms(
    program: Program, stages: Mapping[str, Stored], target: Target
) -> dict[Algorithm, Decision]:
    return {}


def plan_stages(program: Program, stages: Mapping[str, Stored], target: Target, fuse: bool) -> Planning:
    plans = {n: Plan(plain_loops(s), tuple(a.name for a in s.axes)) for n, s in stages.items()}
    return Planning(plans, (), dict.fromkeys(stages, 1e5))
