"""Timing calls in turns, so that a change in the machine's speed touches them all alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter_ns

_MOST_CALLS = 250
"""In one turn."""


def time_in_turns(calls: Sequence[Callable[[], object]], each_ns: float, rounds: int = 4) -> list[list[int]]:
    """The nanoseconds of every timed call of each function, which gets about `each_ns` in all.

    A turn starts with a call that fills the caches, and then times at least one.
    """
    samples: list[list[int]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, samples, strict=True):
            deadline = perf_counter_ns() + each_ns / rounds
            call()
            for _ in range(_MOST_CALLS):
                start = perf_counter_ns()
                call()
                times.append(perf_counter_ns() - start)
                if start + times[-1] > deadline:
                    break
    return samples
