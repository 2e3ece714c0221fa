"""Work that related schedules share, so that a directive repeats only what it changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from ynncore.lower.kernel import Kernel
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.automatic.layouts import KnownLayouts
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target

_KEPT_KERNELS = 4
"""How many lowerings are kept for each root stage."""


class _Rewritten(NamedTuple):
    """The parts that an algorithm asked names for, and the stages that it made."""

    parts: list[str]
    stages: list[Stored]


@dataclass(eq=False)
class Reuse:
    """One serves a schedule and all that derive from it. Stages are keys by their identity."""

    layouts: KnownLayouts = field(default_factory=dict)
    rewrites: dict[tuple[Stored, Algorithm], _Rewritten] = field(default_factory=dict)
    kernels: dict[Stored, dict[Hashable, Kernel]] = field(default_factory=dict)

    def remembering(self, algorithm: Algorithm) -> Algorithm:
        """The algorithm, but giving the same objects each time that it rewrites a stage."""
        return _Remembering(algorithm.stage, algorithm, self)

    def kernel(self, root: Stored, key: Hashable, lower: Callable[[], Kernel]) -> Kernel:
        """The root's kernel under `key`, from `lower` unless it is among the most recently used."""
        known = self.kernels.setdefault(root, {})
        kernel = known.pop(key, None)
        known[key] = kernel = kernel or lower()
        for stale in list(known)[:-_KEPT_KERNELS]:
            known.pop(stale, None)
        return kernel


@dataclass(frozen=True)
class _Remembering(Algorithm):
    algorithm: Algorithm
    reuse: Reuse

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        if known := self.reuse.rewrites.get((stage, self.algorithm)):
            for part in known.parts:
                name(part)  # so that later algorithms find the same names taken
            return known.stages
        parts: list[str] = []

        def noting(part: str) -> str:
            parts.append(part)
            return name(part)

        stages = self.algorithm.rewrite(stage, noting, target)
        self.reuse.rewrites[stage, self.algorithm] = _Rewritten(parts, stages)
        return stages
