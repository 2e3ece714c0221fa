"""A search around a schedule by real timings.

One trial tries a move in every kernel at once, since the profile tells the kernels apart.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

from ynncore.errors import ScheduleError
from ynncore.runtime.executable import Executable, Progress
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.directives import replay
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import root_of
from ynncore.tuning.moves import Move, algorithm_moves, kernel_moves
from ynncore.tuning.timing import difference, run_times

_CLEAR_GAIN = 0.97
_CLEAR_TOTAL_GAIN = 0.995
_LEAST_SHARE = 0.02
_TURN_NS = 12_000_000
_ROUNDS = 3
_KERNEL_TRIALS_PER_ALGORITHM = 3


@dataclass(frozen=True)
class Trial:
    """`time_ns` is on the scale of the first trial, which is the starting schedule. So is `best_ns`."""

    seconds: float
    time_ns: float
    best_ns: float
    tried: tuple[Move, ...]
    kept: tuple[Move, ...]


@dataclass(frozen=True)
class Search:
    """`start_ns` and `final_ns` were measured in turns at the end, apart from the trials that chose."""

    schedule: Schedule
    trials: tuple[Trial, ...]
    start_ns: float
    final_ns: float


def tune(
    schedule: Schedule, feeds: Mapping[str, Any], threads: int, seconds: float, progress: Progress
) -> Search:
    """No trial starts that is expected to end after `seconds`. With no clear gain, `schedule` stays."""
    search = _Searcher(schedule, feeds, threads)
    longest = 0.0
    while (began := search.elapsed) + longest < seconds:
        progress(int(began), math.ceil(seconds))
        if not search.step():
            break
        longest = max(search.elapsed - began, 0.7 * longest)
    start, final = (each.median_ns for each in run_times([search.first, search.best], 8 * _TURN_NS))
    if search.best is search.first or final > _CLEAR_TOTAL_GAIN * start:
        return Search(schedule, tuple(search.trials), start, start)
    return Search(search.best.schedule, tuple(search.trials), start, final)


class _Searcher:
    def __init__(self, schedule: Schedule, feeds: Mapping[str, Any], threads: int) -> None:
        self.began, self.feeds, self.threads = monotonic(), feeds, threads
        self.first = self.best = Runtime(Executable(schedule), threads)
        self.reference = self.first.run(feeds)
        self.outputs = self.first.setup(feeds)
        self.best_ns = run_times([self.first], _TURN_NS)[0].median_ns
        self.runs = min(max(int(_TURN_NS / self.best_ns), 2), 100)
        self.trials = [Trial(self.elapsed, self.best_ns, self.best_ns, (), ())]
        self.tried: set[Move] = set()
        self.weights: Mapping[str, float] = self._kernel_times(self.first, schedule)

    @property
    def elapsed(self) -> float:
        return monotonic() - self.began

    def step(self) -> bool:
        """One trial, unless no move is left."""
        kinds = [self._try_kernels, self._try_algorithm]
        if len(self.trials) % (_KERNEL_TRIALS_PER_ALGORITHM + 1) == 0:
            kinds.reverse()
        return any(attempt() for attempt in kinds)

    def _next(self, schedule: Schedule, moves: Iterable[Move]) -> tuple[Schedule, Move] | None:
        for move in moves:
            if move not in self.tried:
                self.tried.add(move)
                try:
                    return replay(schedule, move), move
                except ScheduleError:
                    continue
        return None

    def _runtime(self, schedule: Schedule) -> Runtime | None:
        """None if its results differ by more than rounding."""
        runtime = Runtime(Executable(schedule), self.threads, self.first.workspace)
        if not difference(runtime.run(self.feeds), self.reference)[1]:
            return None
        runtime.setup(self.feeds, self.outputs)
        return runtime

    def _kernel_times(self, runtime: Runtime, base: Schedule) -> Counter[str]:
        """By the kernels of `base`, of which a move may have made several."""
        times: Counter[str] = Counter()
        for kernel in runtime.profile(self.feeds, self.runs).kernels:
            times[root_of(base.plans, kernel.name)] += round(kernel.time.median_ns)
        return times

    def _try_kernels(self) -> bool:
        base = candidate = self.best.schedule
        moves: dict[str, Move] = {}
        least = _LEAST_SHARE * max(self.weights.values(), default=0)
        for members in base.groups:
            matters = self.weights.get(members[-1].name, least) >= least
            if matters and (found := self._next(candidate, kernel_moves(base, members))):
                candidate, moves[members[-1].name] = found
        if not moves or (runtime := self._runtime(candidate)) is None:
            return bool(moves)
        rounds = [[self._kernel_times(each, base) for each in (self.best, runtime)] for _ in range(_ROUNDS)]
        old, new = ({name: min(r[side][name] for r in rounds) for name in rounds[0][0]} for side in (0, 1))
        won = [name for name in moves if all(b[name] < _CLEAR_GAIN * a[name] for a, b in rounds)]
        won = [name for name in won if new[name] < _CLEAR_GAIN * old[name]]
        scale = self.best_ns / max(sum(old.values()), 1)
        kept = tuple(moves[name] for name in won)
        if kept:
            chosen = runtime if len(kept) == len(moves) else self._runtime(replay(base, sum(kept, ())))
            self.best, kept = (chosen, kept) if chosen is not None else (self.best, ())
        self.best_ns -= scale * sum(old[name] - new[name] for name in won if kept)
        self.weights = old
        self._record(scale * sum(new.values()), tuple(moves.values()), kept)
        return True

    def _try_algorithm(self) -> bool:
        base = self.best.schedule
        moves = sorted(
            algorithm_moves(base),
            key=lambda move: -self.weights.get(root_of(base.plans, move[0].arguments[0]), 0),
        )
        if (found := self._next(base, moves)) is None:
            return False
        if (runtime := self._runtime(found[0])) is not None:
            old, new = run_times([self.best, runtime], _ROUNDS * _TURN_NS)
            time_ns, is_better = self.best_ns * new.median_ns / old.median_ns, new.high_ns < old.low_ns
            if is_better:
                self.best, self.best_ns = runtime, time_ns
                self.weights = self._kernel_times(runtime, found[0])
            self._record(time_ns, (found[1],), (found[1],) * is_better)
        return True

    def _record(self, time_ns: float, tried: tuple[Move, ...], kept: tuple[Move, ...]) -> None:
        self.trials.append(Trial(self.elapsed, time_ns, self.best_ns, tried, kept))
