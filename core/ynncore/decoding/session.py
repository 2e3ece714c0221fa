"""One cache, and the ids that it stands for."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy

import numpy as np

from ynncore.decoding.code import DecoderCode, RunKind
from ynncore.graph.limits import check_memory
from ynncore.ir.types import Data
from ynncore.runtime.executable import Progress
from ynncore.runtime.profiling.times import Profile
from ynncore.runtime.stateful import State, StatefulRuntime

_LONGEST_RUN = 256
"""A prompt goes through in pieces of this many tokens, which bounds the memory of its attention weights."""
_MOST_RESERVED = 8192


class Session:
    """Each call takes a whole text, and runs only the part that the cache does not hold.

    So a call that was interrupted, or one for another text, does no harm to the next.
    """

    def __init__(self, code: DecoderCode) -> None:
        self.code, self.model = code, code.model
        self.state = State(self.model.stateful, code.capacity)
        self._ids: list[int] = []
        """The first `state.length` of them are in the cache."""
        self._runtimes: dict[RunKind, StatefulRuntime] = {}

    def clear(self) -> None:
        with self.code.workspace.turn:
            self.state.reset()

    def reserve(self, tokens: int) -> None:
        """Makes room beforehand, so that no step has to move the cache."""
        with self.code.workspace.turn:
            self.state.prepare({}, min(tokens, _MOST_RESERVED))

    def last_logits(self, ids: list[int], progress: Progress = lambda done, total: None) -> Data:
        """The scores of the token that follows `ids`."""
        with self.code.workspace.turn:
            self._keep_start_of(ids, len(ids) - 1)
            for logits in self._run_rest(ids, RunKind.PROMPT):
                last: Data = logits[-1]
                progress(self.state.length, len(ids))
            return last

    def all_logits(self, ids: list[int], progress: Progress = lambda done, total: None) -> Data:
        """A row of scores after each id, from an empty cache."""
        check_memory(4 * len(ids) * self.model.vocabulary, f"the logits of {len(ids)} tokens")
        rows = np.empty((len(ids), self.model.vocabulary), np.float32)
        with self.code.workspace.turn:
            self.state.reset()
            for logits in self._run_rest(ids, RunKind.SCORING):
                end = self.state.length
                rows[end - len(logits) : end] = logits
                progress(end, len(ids))
        return rows

    def step_inputs(self, ids: list[int]) -> dict[str, Data]:
        """A copy of what the model's own graph is fed in the step that reads the last id."""
        with self.code.workspace.turn:
            feeds = self._before_last(ids)
            return feeds | {name: self.state[name].copy() for name in self.model.caches}

    def profile(self, ids: list[int], runs: int | None = None) -> tuple[Profile, dict[str, Data]]:
        """The times of the step that reads the last id, and its inputs, among which is the cache itself."""
        with self.code.workspace.turn:
            feeds, runtime = self._before_last(ids), self._runtime(RunKind.STEP)
            return runtime.profile(feeds, runs), runtime.inputs(feeds)

    def _before_last(self, ids: list[int]) -> dict[str, Data]:
        self.reserve(len(ids))
        self._keep_start_of(ids, len(ids) - 1)
        for _ in self._run_rest(ids[:-1], RunKind.PROMPT):
            pass
        return self.model.feeds(ids[-1:], len(ids) - 1)

    def _keep_start_of(self, ids: list[int], most: int) -> None:
        kept = min(self.state.length, most)
        if self._ids[:kept] != ids[:kept]:
            kept = next(place for place in range(kept) if self._ids[place] != ids[place])
        if kept < self.state.length:
            self.state.truncate(kept)

    def _run_rest(self, ids: list[int], kind: RunKind) -> Iterator[Data]:
        longest = 1 if self.model.takes_one_token else _LONGEST_RUN
        while (past := self.state.length) < len(ids):
            self._ids[past:] = piece = ids[past : past + longest]
            runtime = self._runtime(kind if len(piece) > 1 else RunKind.STEP)
            outputs = runtime.step(self.model.feeds(piece, past))
            yield outputs[self.model.logits].reshape(-1, self.model.vocabulary)

    def _runtime(self, kind: RunKind) -> StatefulRuntime:
        """The shared code, on this session's cache."""
        if kind not in self._runtimes:
            runtime = copy(self.code.runtime(kind))
            runtime.state = self.state
            self._runtimes[kind] = runtime
        return self._runtimes[kind]
