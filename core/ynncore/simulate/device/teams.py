"""Threads that wait for each other: where they meet, whose turn it is, and why none can go on."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ynncore.ir.expr import Var
from ynncore.simulate.hazards import Hazard, HazardLog, Site, some_of
from ynncore.simulate.strands import Thread


@dataclass(eq=False)
class Team:
    """The blocks of a grid or the threads of a block, with each one's values of `variables`."""

    level: str
    variables: tuple[Var, ...]
    coordinates: list[tuple[int, ...]]
    members: list[Thread] = field(default_factory=list)
    running: int = 0
    shared: dict[Hashable, Any] = field(default_factory=dict)
    meetings: dict[Hashable, Meeting] = field(default_factory=dict)
    below: list[Thread] = field(default_factory=list)
    """For a grid, the threads of its blocks."""


@dataclass(eq=False)
class Meeting:
    """`size` threads, those of `expected`, that must all reach one statement in one iteration."""

    name: str
    site: Site
    expected: Sequence[Thread]
    size: int
    arrived: dict[Thread, Any] = field(default_factory=dict)
    step: int = 0
    outcome: Any = None

    def is_complete(self) -> bool:
        return len(self.arrived) == self.size

    def attend(
        self, thread: Thread, value: Any, conclude: Callable[[Meeting], Any]
    ) -> Generator[Wait, None, Any]:
        """Gives what the last to arrive concludes."""
        self.arrived[thread], self.step = value, max(self.step, thread.step)
        if self.is_complete():
            self.outcome = conclude(self)
        else:
            yield Wait(thread, self.site, self.is_complete, meeting=self)
        thread.wait_until(self.step, "waiting", self.site.line)
        return self.outcome


@dataclass(frozen=True)
class Wait:
    """`reason` explains a wait on a channel. With neither it nor `meeting`, the wait is for others to end."""

    thread: Thread
    site: Site | None
    is_over: Callable[[], bool]
    reason: Callable[[], str] | None = None
    meeting: Meeting | None = None


class Turns:
    """Runs each task until it has to wait, in the order in which they began."""

    def __init__(self, findings: HazardLog) -> None:
        self._findings = findings
        self._new: list[Iterator[Wait]] = []

    def start(self, task: Iterator[Wait]) -> None:
        self._new.append(task)

    def run(self) -> list[Wait]:
        """Gives the waits that can never end."""
        tasks: list[tuple[Iterator[Wait], Wait | None]] = []
        has_moved = True
        while has_moved:
            tasks, turn = [], tasks + [(task, None) for task in self._new]
            self._new, has_moved = [], False
            for task, wait in turn:
                if wait is None or wait.is_over():
                    wait, has_moved = next(task, None), True
                if wait is not None:
                    tasks.append((task, wait))
        stuck = [wait for _, wait in tasks if wait is not None]
        self._diagnose(stuck)
        return stuck

    def _diagnose(self, stuck: Sequence[Wait]) -> None:
        waits = {wait.thread: wait for wait in stuck}
        for meeting in dict.fromkeys(wait.meeting for wait in stuck if wait.meeting):
            absent = [thread for thread in meeting.expected if thread not in meeting.arrived]
            if not absent or any(thread not in waits or waits[thread].meeting for thread in absent):
                self._findings.add(("divergence", meeting.site), partial(_divergence, meeting, absent, waits))
        if blocked := [
            (wait.thread.name, wait.site, wait.reason()) for wait in stuck if wait.reason and wait.site
        ]:
            reasons = some_of([f"{name} waits at {site} {reason}" for name, site, reason in blocked], 4)
            names, lines = (
                tuple(name for name, _, _ in blocked),
                tuple({site.line: 0 for _, site, _ in blocked}),
            )
            self._findings.add(
                "deadlock", lambda: Hazard("deadlock", f"no thread can go on: {reasons}.", (), names, lines)
            )


def _divergence(meeting: Meeting, absent: Sequence[Thread], waits: dict[Thread, Wait]) -> Hazard:
    first = next(iter(meeting.arrived))
    message = (
        f"{len(meeting.arrived)} of {meeting.size} threads wait for the {meeting.name} at {meeting.site}, "
    )
    message += f"among them {first.name}, but "
    if not absent:
        message += "the other blocks never launch as many threads"
    elif (wait := waits.get(absent[0])) is None or wait.site is None:
        message += f"{absent[0].name} ends without reaching it"
    else:
        message += f"{absent[0].name} waits at {wait.site}"
        if wait.site is meeting.site:
            message += " in another iteration"
    names = (first.name, *(thread.name for thread in absent))
    return Hazard(
        "divergence", f"{message}. All of them must reach it together.", (), names, (meeting.site.line,)
    )
