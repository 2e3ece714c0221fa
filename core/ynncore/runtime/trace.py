"""The timestamps of one run, as the driver and Python write them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter_ns

import numpy as np

from ynncore.ir.types import Data
from ynncore.runtime.call import Invocation
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import address_of, allocate
from ynncore.runtime.native import tables as t
from ynncore.runtime.steps import Launch

_SMALLEST_CHUNK_WORDS = 1 << 12


@dataclass(frozen=True)
class Ending:
    """One run of a step that ends a segment. Its time includes that of any bodies that it ran."""

    step: Launch
    start_ns: int
    end_ns: int
    bytes_moved: int


class RunTrace:
    """`passes` has each plan that the driver walked, with the words that it stamped.

    The memory for `expected_words` of those is made ready beforehand, so that the run is not slowed.
    """

    def __init__(self, expected_words: int = 0) -> None:
        self.passes: list[tuple[LaunchPlan, Data]] = []
        self.endings: list[Ending] = []
        self.words_used = 0
        self._take_memory(expected_words)

    def _take_memory(self, words: int) -> None:
        self._free = allocate(words * t.WORD, "the timestamps of a run").view(np.int64)
        self._free.fill(0)
        self._address = address_of(self._free)

    def switch_on(self, call: Invocation) -> None:
        """Has the call's next run write its timestamps here. The caller switches that off again."""
        count = call.plan.records[-1].end if call.plan.records else 0
        if count > len(self._free):
            self._take_memory(max(count, self.words_used, _SMALLEST_CHUNK_WORDS))
        self.passes.append((call.plan, self._free[:count]))
        call.words[t.RECORDS] = self._address
        self._free, self._address = self._free[count:], self._address + count * t.WORD
        self.words_used += count

    def record(self, call: Invocation, arrays: Sequence[Data]) -> None:
        """Runs the call with timestamps."""
        try:
            self.switch_on(call)
            if outcome := call.start():
                call.finish(outcome, arrays)
        finally:
            call.words[t.RECORDS] = 0

    def note(self, step: Launch, start_ns: int, bytes_moved: int) -> None:
        self.endings.append(Ending(step, start_ns, perf_counter_ns(), bytes_moved))


class Stopwatch(RunTrace):
    """Takes no timestamps, and only adds up the time that runs spend in the driver, as `total_ns`."""

    def __init__(self) -> None:
        self.total_ns = 0

    def record(self, call: Invocation, arrays: Sequence[Data]) -> None:
        start = perf_counter_ns()
        if outcome := call.start():
            call.finish(outcome, arrays)
        self.total_ns += perf_counter_ns() - start

    def note(self, step: Launch, start_ns: int, bytes_moved: int) -> None:
        pass
