"""Threads, and which of their accesses happen before which.

Between threads the order comes from vector clocks. The iterations of a parallel loop run one after another
on one thread, and two of its accesses are unordered if a loop that is still open came between them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Environment: TypeAlias = dict[Any, Any]
"""Variables' values, buffers' cells and channels' contents. The key `Thread` gives the running thread."""

_clock = itertools.count(1)


class Fork(NamedTuple):
    """An open parallel loop: when it started, when its present iteration did, and that one's name."""

    loop_start: int
    iteration_start: int
    label: str


class Strand:
    """A stretch of one thread without synchronization. It follows other threads up to the times in `seen`."""

    __slots__ = ("forks", "seen", "step", "thread", "time")

    def __init__(self, thread: Thread, seen: Mapping[Thread, int], forks: tuple[Fork, ...] = ()) -> None:
        self.thread, self.seen, self.forks, self.time = thread, seen, forks, next(_clock)
        self.step = thread.step

    def races(self, earlier: Strand) -> bool:
        thread, time = earlier.thread, earlier.time
        while thread is not self.thread and self.seen.get(thread, 0) < time:
            if (joined := thread.joined) is None:
                return True
            thread, time = joined.thread, joined.time
        return any(start <= time < now for start, now, _ in self.forks) if self.forks else False

    def __str__(self) -> str:
        iteration = ", ".join(fork.label for fork in self.forks)
        if iteration and self.thread.parent is None:
            return f"iteration {iteration}"
        return f"{self.thread.name}, iteration {iteration}" if iteration else self.thread.name


@dataclass(slots=True)
class Activity:
    """Steps `start` to `stop` of a thread, spent on one line or on a run of lines of one kind."""

    start: int
    stop: int
    kind: str
    first_line: int
    last_line: int
    region: str


@dataclass(eq=False)
class Thread:
    """`position` counts within `team`, the threads of one launch. `joined` is what followed its end."""

    name: str
    parent: Thread | None = None
    team: Any = None
    position: int = 0
    step: int = 0
    region: str = ""
    global_writes: int = 0
    is_finished: bool = False
    joined: Strand | None = None
    activities: list[Activity] = field(default_factory=list)
    queues: dict[str, Any] = field(default_factory=dict)
    kept: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.strand = Strand(self, {})

    def spend(self, steps: int, kind: str, line: int) -> None:
        last = self.activities[-1] if self.activities else None
        start, self.step = self.step, self.step + steps
        if last and last.kind == kind and last.stop == start and last.region == self.region:
            last.stop, last.last_line = self.step, line
        elif steps:
            self.activities.append(Activity(start, self.step, kind, line, line, self.region))

    def wait_until(self, step: int, kind: str, line: int) -> None:
        self.spend(max(step - self.step, 0), kind, line)

    def follow(self, seen: Mapping[Thread, int] | None = None, forks: tuple[Fork, ...] | None = None) -> None:
        """Start a new strand, which keeps what it is not given."""
        old = self.strand
        self.strand = Strand(self, old.seen if seen is None else seen, old.forks if forks is None else forks)


def now() -> int:
    return next(_clock)


def knowledge(strands: Iterable[Strand]) -> dict[Thread, int]:
    """The clock of something that comes after all of `strands`."""
    strands = list(strands)
    merged: dict[Thread, int] = {}
    clocks = {id(strand.seen): strand.seen.items() for strand in strands}
    for thread, time in itertools.chain(*clocks.values(), ((s.thread, s.time) for s in strands)):
        if thread.joined is None and merged.get(thread, 0) < time:
            merged[thread] = time
    return merged
