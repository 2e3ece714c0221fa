"""One cache, and the ids that it stands for."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy

import numpy as np

from ynncore.decoding.code import DecoderCode, RunKind
from ynncore.graph.limits import check_memory
from ynncore.ir.types import Data
from ynncore.performance.measurement import Measurement
from ynncore.runtime.executable import Progress
from ynncore.runtime.runtime import Runtime
from ynncore.runtime.stateful import State, StatefulRuntime
from ynncore.runtime.trace import RunTrace, Stopwatch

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
        self._rooms: dict[RunKind, tuple[int, int, int]] = {}
        self.stopwatch = Stopwatch()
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
            feeds = self._before_last(ids, progress)
            logits = self._runtime(RunKind.STEP).step(feeds, self.stopwatch)[self.model.logits]
            progress(len(ids), len(ids))
            return logits.reshape(-1)

    def attention(self, ids: list[int]) -> dict[str, Data]:
        """How much the last id attends to each, as [heads, ids] by the name of each layer's weights."""
        with self.code.workspace.turn:
            weights = self._runtime(RunKind.ATTENTION).step(self._before_last(ids))
            return {name: array.reshape(-1, array.shape[-1]) for name, array in weights.items()}

    def all_logits(self, ids: list[int], progress: Progress = lambda done, total: None) -> Data:
        """A row of scores after each id, from an empty cache."""
        check_memory(4 * len(ids) * self.model.vocabulary, f"the logits of {len(ids)} tokens")
        rows = np.empty((len(ids), self.model.vocabulary), np.float32)
        with self.code.workspace.turn:
            self.state.reset()
            for outputs in self._run_rest(ids, RunKind.SCORING):
                logits, end = outputs[self.model.logits].reshape(-1, self.model.vocabulary), self.state.length
                rows[end - len(logits) : end] = logits
                progress(end, len(ids))
        return rows

    def step_inputs(self, ids: list[int]) -> dict[str, Data]:
        """A copy of what the model's own graph is fed in the step that reads the last id."""
        with self.code.workspace.turn:
            feeds = self._before_last(ids)
            return feeds | {name: self.state[name].copy() for name in self.model.caches}

    def profile(self, ids: list[int], runs: int | None = None) -> Measurement:
        """The step that reads the last id, over and over. Its feeds are the session's own cache."""
        with self.code.workspace.turn:
            feeds, runtime = self._before_last(ids), self._runtime(RunKind.EXPLAINED)
            profile = runtime.profile(feeds, runs)
            return Measurement(profile, Runtime(runtime.executable, runtime.threads), runtime.inputs(feeds))

    def traced_step(self, ids: list[int]) -> RunTrace:
        """The timestamps of the step that reads the last id."""
        with self.code.workspace.turn:
            trace = RunTrace()
            self._runtime(RunKind.STEP).step(self._before_last(ids), trace)
            return trace

    def _before_last(self, ids: list[int], progress: Progress = lambda done, total: None) -> dict[str, Data]:
        """Has the cache hold all ids but the last, and gives the feeds for that one."""
        past = len(ids) - 1
        self._keep_start_of(ids, past)
        if self.state.length < past or not self.state.buffers:
            self.reserve(len(ids))
            for _ in self._run_rest(ids[:-1], RunKind.PROMPT):
                progress(self.state.length, len(ids))
        self._ids[past:] = ids[past:]
        return self.model.feeds(ids[past:], past)

    def _keep_start_of(self, ids: list[int], most: int) -> None:
        kept = min(self.state.length, most)
        if self._ids[:kept] != ids[:kept]:
            kept = next(place for place in range(kept) if self._ids[place] != ids[place])
        if kept < self.state.length:
            self.state.truncate(kept)

    def _run_rest(self, ids: list[int], kind: RunKind) -> Iterator[dict[str, Data]]:
        longest = 1 if self.model.takes_one_token else _LONGEST_RUN
        while (past := self.state.length) < len(ids):
            self._ids[past:] = piece = ids[past : past + longest]
            runtime = self._runtime(kind if len(piece) > 1 else RunKind.STEP, len(ids))
            yield runtime.step(self.model.feeds(piece, past), self.stopwatch)

    def _runtime(self, kind: RunKind, tokens: int = 0) -> StatefulRuntime:
        """The shared code, on this session's cache. It has room for any step, or for a prompt of `tokens`."""
        if kind not in self._runtimes:
            runtime = copy(self.code.runtime(kind))
            runtime.state = self.state
            self._runtimes[kind] = runtime
        capacity, longest = self.state.capacity, max(_LONGEST_RUN, 1 << (tokens - 1).bit_length())
        room = (_LONGEST_RUN, longest, capacity) if kind.takes_many else (1, capacity, capacity)
        if self._rooms.get(kind) != room:
            self._runtimes[kind].expect(self.model.sizes(*room))
            self._rooms[kind] = room
        return self._runtimes[kind]
