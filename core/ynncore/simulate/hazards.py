"""What the loop interpreter finds wrong, with the accesses or threads concerned."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from ynncore.ir.expr import Var

Index: TypeAlias = tuple[int, ...]
Kind: TypeAlias = Literal[
    "race",
    "divergence",
    "deadlock",
    "out of bounds",
    "read before write",
    "stale",
    "use after free",
    "never written",
    "shader",
    "bank conflict",
    "uncoalesced",
]
SLOW_KINDS = ("bank conflict", "uncoalesced")
"""These cost time on a device and leave its results right."""


@dataclass(frozen=True, eq=False)
class Site:
    """A place in a program. Lines count from 1 as printed, and `counters` are the loops around it."""

    line: int
    counters: tuple[Var, ...]
    place: str = ""
    is_extern: bool = False

    def __str__(self) -> str:
        return f"line {self.line} of {self.place}" if self.place else f"pseudo-code line {self.line}"

    @property
    def key(self) -> tuple[str, int]:
        return self.place, self.line


@dataclass(frozen=True)
class MemoryAccess:
    """`who` names a thread or a parallel iteration, which last synchronized at step `since`."""

    who: str
    is_write: bool
    buffer: str
    index: Index
    site: Site
    since: int

    @property
    def line(self) -> int:
        return self.site.line

    def __str__(self) -> str:
        verb = "writes" if self.is_write else "reads"
        return f"{self.who} {verb} {element_name(self.buffer, self.index)} at {self.site}"


@dataclass(frozen=True, repr=False)
class Hazard:
    """The first of `count` like events."""

    kind: Kind
    message: str
    accesses: tuple[MemoryAccess, ...] = ()
    threads: tuple[str, ...] = ()
    lines: tuple[int, ...] = ()
    count: int = 1

    @staticmethod
    def of(kind: Kind, explanation: str, *accesses: MemoryAccess) -> Hazard:
        threads = tuple(dict.fromkeys(access.who for access in accesses))
        lines = tuple(dict.fromkeys(access.line for access in accesses))
        return Hazard(kind, f"{' and '.join(map(str, accesses))}, {explanation}", accesses, threads, lines)

    def __repr__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        return f"{self.kind}: {self.message}{times}"


class HazardLog:
    """Collects hazards, one for each kind and place."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Hazard] = {}
        self._counts: dict[Hashable, int] = {}

    def add(self, key: Hashable, describe: Callable[[], Hazard]) -> None:
        if key not in self._first:
            self._first[key] = describe()
        self._counts[key] = self._counts.get(key, 0) + 1

    def hazards(self) -> tuple[Hazard, ...]:
        """Faults first. A read that came too early because it raced is listed as the race alone."""
        found = [replace(hazard, count=self._counts[key]) for key, hazard in self._first.items()]
        raced = {(a.site.key, a.buffer) for hazard in found if hazard.kind == "race" for a in hazard.accesses}
        kept = (
            hazard
            for hazard in found
            if hazard.kind != "read before write"
            or (hazard.accesses[0].site.key, hazard.accesses[0].buffer) not in raced
        )
        return tuple(sorted(kept, key=lambda hazard: hazard.kind in SLOW_KINDS))


def element_name(buffer: str, index: Index) -> str:
    return f"{buffer}[{', '.join(map(str, index))}]"


def some_of(names: Sequence[str], most: int = 3) -> str:
    listed = "; ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed
