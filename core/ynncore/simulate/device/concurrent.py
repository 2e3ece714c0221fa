"""The tracing interpreter with device threads: each is a generator that yields where it has to wait."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.ir import device
from ynncore.ir.device import WARP_SIZE, AnyStatement
from ynncore.ir.expr import Var
from ynncore.simulate.device.channels import Fifo, Queue
from ynncore.simulate.device.teams import Meeting, Team, Turns, Wait
from ynncore.simulate.device.warps import Instructions
from ynncore.simulate.hazards import Site
from ynncore.simulate.machine import Lanes, Machine, Step, Surroundings, Waits
from ynncore.simulate.strands import Environment, Thread, knowledge

MOST_THREADS = 100_000
MOST_PER_BLOCK = 1024


@dataclass
class ConcurrentMachine(Machine):
    """`threads` lists every thread that ran: the host, each block's own, device threads and queues."""

    threads: list[Thread] = field(default_factory=list)
    instructions: Instructions = field(default_factory=Instructions)

    def __post_init__(self) -> None:
        self.turns = Turns(self.findings)

    def run(self, body: device.Body, scope: Environment) -> None:
        host = self._new(Thread("the host"))
        self.turns.start(self._life(host, self.block(body, Surroundings()), [{**scope, Thread: host}]))
        stuck = self.turns.run()
        self.instructions.close()
        end = max(thread.step for thread in self.threads)
        for wait in stuck:
            if wait.site is not None:
                wait.thread.wait_until(end + max(end // 5, 2), "stuck", wait.site.line)

    def step(self, statement: AnyStatement, site: Site, around: Surroundings) -> Step:
        match statement:
            case device.Launch("virtual", variables, body):
                inner = replace(around, counters=(*around.counters, *variables))
                return self.together(variables, site, self.block(body, inner))
            case device.Launch():
                return self._launch(statement, site, around)
            case device.Barrier(reach):
                return lambda lanes: self._barrier(reach, site, lanes[0])
            case device.WarpShuffle():
                return self._shuffle(statement, site)
            case device.AllReduce():
                return self._all_reduce(statement, site)
            case device.Open(channel):
                return self.binding((channel,), lambda _: (Fifo(channel),))
            case device.Send(channel, values):
                sent = self.function(site, *values)
                return _each(lambda scope: scope[channel].send(scope[Thread], site, sent(scope)))
            case device.Receive():
                return _each(lambda scope: _receive(statement, site, scope))
            case device.Enqueue(queue, body):
                command = self.block(body, around)
                return lambda lanes: self._enqueue(queue, command, site, lanes)
            case device.Drain(only):
                return lambda lanes: _drain(lanes[0][Thread], only, site.line)
        return super().step(statement, site, around)

    def _new(self, thread: Thread) -> Thread:
        self.threads.append(thread)
        if len(self.threads) > MOST_THREADS:
            raise UnsupportedError(f"the simulator runs at most {MOST_THREADS:,} threads. Use smaller sizes.")
        return thread

    @staticmethod
    def _life(thread: Thread, body: Callable[[Lanes], Waits], lanes: Lanes) -> Waits:
        yield from body(lanes)
        yield from _drain(thread, None, 0)
        for queue in thread.queues.values():
            queue.thread.joined = thread.strand
        thread.is_finished = True
        if thread.team is not None:
            thread.team.running -= 1

    def _launch(self, launch: device.Launch, site: Site, around: Surroundings) -> Step:
        variables, level = launch.variables, launch.level
        extents = self.function(site, *(variable.size for variable in variables))
        body = self.block(launch.body, around)

        def run(scope: Environment) -> Waits:
            parent, shape = scope[Thread], [max(extent, 0) for extent in extents(scope)]
            most = MOST_PER_BLOCK if level == "thread" else MOST_THREADS
            if math.prod(shape) > most:
                raise UnsupportedError(
                    f"{site} launches {math.prod(shape):,} {level}s, and the limit is {most:,}."
                )
            team, seen = Team(level, variables, list(product(*map(range, shape)))), knowledge([parent.strand])
            within = f" in {parent.name}" if parent.parent else ""
            for position, values in enumerate(team.coordinates):
                label = ", ".join(f"{v.name}={value}" for v, value in zip(variables, values, strict=True))
                thread = self._new(
                    Thread(f"{level} ({label}){within}", parent, team, position, parent.step, parent.region)
                )
                thread.follow(seen, parent.strand.forks)
                team.members.append(thread)
                own = {**scope, **dict(zip(variables, values, strict=True)), Thread: thread}
                self.turns.start(self._life(thread, body, [own]))
            team.running = len(team.members)
            if level == "thread":
                self.instructions.open(team)
                if parent.team is not None:
                    parent.team.below += team.members
            yield Wait(parent, None, lambda: not team.running)
            if level == "thread":
                self.instructions.close(team)
            _join(parent, team.members, site)

        return _each(run)

    @staticmethod
    def _meet(
        name: str,
        site: Site,
        scope: Environment,
        team: Team,
        part: Any,
        members: Callable[[], Sequence[Thread]],
    ) -> Meeting:
        key = site, part, *map(scope.get, site.counters)
        if key not in team.meetings or team.meetings[key].is_complete():
            expected = members()
            team.meetings[key] = Meeting(name, site, expected, len(expected))
        return team.meetings[key]

    def _in_warp(self, name: str, site: Site, scope: Environment) -> Meeting:
        thread = scope[Thread]
        first = thread.position - thread.position % WARP_SIZE
        return self._meet(
            name, site, scope, thread.team, first, lambda: thread.team.members[first : first + WARP_SIZE]
        )

    def _barrier(self, reach: device.Reach, site: Site, scope: Environment) -> Waits:
        thread = scope[Thread]
        grid = thread.parent.team
        if reach == "warp":
            meeting = self._in_warp("barrier", site, scope)
        elif reach == "block" or grid is None:
            meeting = self._meet("barrier", site, scope, thread.team, None, lambda: thread.team.members)
        else:
            meeting = self._meet("barrier", site, scope, grid, None, lambda: grid.below)
            if not meeting.arrived:
                meeting.size = len(grid.members) * len(thread.team.members)
        thread.follow(
            (yield from meeting.attend(thread, thread.strand, lambda m: knowledge(m.arrived.values())))
        )
        thread.spend(1, "barrier", site.line)

    def _shuffle(self, shuffle: device.WarpShuffle, site: Site) -> Step:
        operands = self.function(site, shuffle.value, shuffle.lane)

        def run(scope: Environment) -> Waits:
            thread, (value, lane) = scope[Thread], operands(scope)
            meeting = self._in_warp("shuffle", site, scope)
            values = yield from meeting.attend(
                thread, value, lambda m: [m.arrived[each] for each in m.expected]
            )
            scope[shuffle.result] = values[lane] if 0 <= lane < len(values) else value
            thread.spend(1, "exchange", site.line)

        return _each(run)

    def _all_reduce(self, statement: device.AllReduce, site: Site) -> Step:
        reducer = statement.reducer
        takes_part, values = self.function(site, statement.condition), self.function(site, *statement.values)
        identities, results = self.function(site, *reducer.identities), self.function(site, *reducer.results)

        def combine(meeting: Meeting) -> tuple[Any, ...]:
            parts = [meeting.arrived[thread] for thread in meeting.expected]
            while len(parts) > 1:
                pairs = zip(parts[::2], parts[1::2], strict=False)
                joined = [
                    results(dict(zip(reducer.left + reducer.right, a + b, strict=True))) for a, b in pairs
                ]
                parts = joined + parts[2 * len(joined) :]
            return tuple(parts[0])

        def run(scope: Environment) -> Waits:
            thread = scope[Thread]
            team, own = thread.team, _others(thread, statement.axes)
            meeting = self._meet(
                "all-reduce",
                site,
                scope,
                team,
                own,
                lambda: [t for t in team.members if _others(t, statement.axes) == own],
            )
            total = yield from meeting.attend(
                thread, (values if takes_part(scope)[0] else identities)(scope), combine
            )
            scope.update(zip(statement.results, total, strict=True))
            thread.spend(max((meeting.size - 1).bit_length(), 1), "exchange", site.line)

        return _each(run)

    def _enqueue(self, name: str, command: Callable[[Lanes], Waits], site: Site, lanes: Lanes) -> None:
        issuer = lanes[0][Thread]
        if name not in issuer.queues:
            title = f"queue {name}" if issuer.parent is None else f"queue {name} of {issuer.name}"
            issuer.queues[name] = Queue(self._new(Thread(title, issuer, step=issuer.step)), self.turns)
        queue = issuer.queues[name]
        recorded = [{**scope, Thread: queue.thread} for scope in lanes]
        issuer.spend(1, "compute", site.line)
        queue.issue(issuer, lambda: command(recorded))


def _each(run: Callable[[Environment], Waits]) -> Step:
    return lambda lanes: (wait for scope in lanes for wait in run(scope))


def _receive(statement: device.Receive, site: Site, scope: Environment) -> Waits:
    fifo, results = scope[statement.channel], statement.results
    scope.update(
        zip(
            results,
            (yield from fifo.receive(scope[Thread], site, len(results), statement.advance)),
            strict=True,
        )
    )


def _drain(thread: Thread, only: str | None, line: int) -> Waits:
    for name, queue in thread.queues.items():
        if only in (None, name):
            yield from queue.drain(thread, line)


def _join(parent: Thread, children: Sequence[Thread], site: Site) -> None:
    parent.wait_until(max((child.step for child in children), default=0), "idle", site.line)
    parent.follow()
    for child in children:
        child.joined = parent.strand
    parent.follow(knowledge([parent.strand, *(child.strand for child in children)]))


def _others(thread: Thread, axes: Sequence[Var]) -> tuple[int, ...]:
    """A thread's coordinates along the axes that are not reduced."""
    team = thread.team
    return tuple(
        c for v, c in zip(team.variables, team.coordinates[thread.position], strict=True) if v not in axes
    )
