"""Where the time of a generation's steps went, and how many bytes each had to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ynncore.decoding.code import RunKind
from ynncore.decoding.generating import Token
from ynncore.decoding.session import Session
from ynncore.graph.node import Node
from ynncore.ir.types import Data
from ynncore.performance.roles import ATTENTION, FEED_FORWARD, roles_of
from ynncore.runtime.executable import Executable
from ynncore.runtime.native import tables as t
from ynncore.runtime.steps import Launch
from ynncore.runtime.trace import RunTrace

HEAD, OTHER_KERNELS, OUTSIDE = "head", "other kernels", "outside kernels"
_NAMED_ROLES = (ATTENTION, FEED_FORWARD, HEAD)
_KERNEL_PARTS = (*_NAMED_ROLES, OTHER_KERNELS)
_SAMPLED_POSITIONS = 4
_RUNS = 7


@dataclass(frozen=True)
class Costs:
    """Each array has an entry for each of some steps. The parts in `times_ns` add up to their real times."""

    positions: Data
    times_ns: dict[str, Data]
    weight_bytes: int
    cache_bytes: Data

    @property
    def totals_ns(self) -> Data:
        totals: Data = np.sum(list(self.times_ns.values()), axis=0)
        return totals


def costs_of(session: Session, ids: list[int], tokens: Sequence[Token]) -> Costs:
    """For tokens that took one step each. A few of those steps run again, to divide the kernels' time."""
    model, positions = session.model, np.array([token.position for token in tokens])
    executable = session.code.runtime(RunKind.STEP).executable
    roles = roles_of(executable.graph)
    sampled = np.unique(np.linspace(positions[0], positions[-1], _SAMPLED_POSITIONS).astype(int))
    shares = np.array([_shares(session, ids[:position], roles) for position in sampled])
    in_kernels = np.array([token.kernel_ns for token in tokens])
    times = {
        part: in_kernels * np.interp(positions, sampled, column)
        for part, column in zip(_KERNEL_PARTS, shares.T, strict=True)
    }
    times[OUTSIDE] = np.array([token.time_ns for token in tokens]) - in_kernels
    return Costs(positions, times, _bytes_read(executable), positions * model.cache_bytes(1))


def _shares(session: Session, ids: list[int], roles: Mapping[Node, str]) -> Data:
    runs = [_kernel_times(session.traced_step(ids)) for _ in range(_RUNS)]
    totals = dict.fromkeys(_KERNEL_PARTS, 0.0)
    for step in runs[0]:
        totals[_part(step, roles)] += float(np.median([run.get(step, 0) for run in runs]))
    shares: Data = np.array(list(totals.values())) / (sum(totals.values()) or 1)
    return shares


def _kernel_times(trace: RunTrace) -> Counter[Launch]:
    times: Counter[Launch] = Counter()
    for plan, words in trace.passes:
        for step, records in zip(plan.segment.steps, plan.records, strict=True):
            rows = words[records.first : records.log].reshape(records.threads, -1).tolist()
            if busy := [row for row in rows if row[t.TILES_RUN]]:
                times[step] += max(row[t.LAST_NS] for row in busy) - min(row[t.FIRST_NS] for row in busy)
    return times


def _part(step: Launch, roles: Mapping[Node, str]) -> str:
    """The named role that most of the kernel's operators have."""
    counts = Counter(role for node in step.nodes if (role := roles.get(node)) in _NAMED_ROLES)
    return max(counts, key=counts.__getitem__, default=OTHER_KERNELS)


def _bytes_read(executable: Executable) -> int:
    """The weights of each kernel, but for one that checks indices, since that only looks up a few rows."""
    read = {array for step in executable.steps if not step.messages for array in step.sizes}
    return sum(data.nbytes for array, data in executable.weights.items() if array in read)
