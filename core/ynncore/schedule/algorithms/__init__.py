"""Fast algorithms: rewrites of one stored stage into several that give the same values.

Each matches an index pattern, never an operator's class, so users' own operators gain too.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from ynncore.errors import ScheduleError
from ynncore.graph.graph import Names
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target


@dataclass(frozen=True)
class Algorithm(ABC):
    """Its directive has the class's name in snake case, and its fields as arguments."""

    stage: str

    @abstractmethod
    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        """Stages, producers first, of which the last computes `stage.array`.

        `name(part)` gives a new stage its name. A stage that does not match raises `ScheduleError`.
        """


def apply_algorithms(
    stages: Mapping[str, Stored], algorithms: Iterable[Algorithm], target: Target
) -> dict[str, Stored]:
    """The stages, producers first, after each algorithm in turn. One may rewrite what another made."""
    current = dict(stages)
    parts: dict[str, list[str]] = {}
    names: Names[object] = Names()
    for name in stages:
        names.assign(name, name)
    for algorithm in algorithms:
        if algorithm.stage not in current:
            raise ScheduleError(f"no stored stage is named '{algorithm.stage}'.")

        def part_name(part: str, whole: str = algorithm.stage) -> str:
            return names.assign(object(), f"{whole}.{part}")

        made = algorithm.rewrite(current[algorithm.stage], part_name, target)
        current |= {stage.name: stage for stage in made}
        parts.setdefault(algorithm.stage, []).extend(stage.name for stage in made[:-1])

    def with_parts(name: str) -> list[str]:
        return [*(each for part in parts.get(name, ()) for each in with_parts(part)), name]

    return {each: current[each] for name in stages for each in with_parts(name)}
