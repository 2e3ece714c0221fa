"""Runs of nodes to draw as one box, so that a big graph stays readable.

A run is consecutive in topological order, so replacing it with a box makes no cycle.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ynncore.graph.node import Node
from ynncore.graph.operator import Unknown

_MOST_BOXES = 400
_LONGEST_BLOCK = 500
_SHORTEST_RUN = 4


@dataclass(frozen=True)
class NodeRun:
    """`nodes[start:stop]`. If `period` is not 0, they repeat the `period` operators before them."""

    start: int
    stop: int
    period: int = 0


def collapsed_runs(nodes: Sequence[Node], keep: Collection[Node]) -> list[NodeRun]:
    """Repeats of a block, and plain runs if that leaves too many boxes. Unknown nodes stay in view."""
    allowed = np.array([node not in keep and not isinstance(node.operator, Unknown) for node in nodes], bool)
    runs = repeats_in([node.operator.label for node in nodes], allowed)
    if len(nodes) - sum(run.stop - run.start - 1 for run in runs) <= _MOST_BOXES:
        return runs
    step = max(len(nodes) // 50, _SHORTEST_RUN)
    return [
        NodeRun(first, min(first + step, stop))
        for start, stop in _stretches(allowed, _SHORTEST_RUN)
        for first in range(start, stop - 1, step)
    ]


def repeats_in(
    labels: Sequence[str], allowed: np.typing.NDArray[np.bool_], shortest: int = _SHORTEST_RUN
) -> list[NodeRun]:
    """The longest stretches that repeat what comes just before them. No two overlap."""
    free = allowed.copy()
    _, kinds = np.unique(labels, return_inverse=True)
    candidates = []
    for period in range(1, min(len(labels) // 2, _LONGEST_BLOCK) + 1):
        for start, stop in _stretches((kinds[period:] == kinds[:-period]) & free[period:], period):
            length = (stop - start) // period * period
            if length >= shortest:
                candidates.append(NodeRun(start + period, start + period + length, period))
    runs = []
    for run in sorted(candidates, key=lambda run: (run.start - run.stop, run.period)):
        if free[run.start - run.period : run.stop].all():
            free[run.start - run.period : run.stop] = False
            runs.append(run)
    return runs


def _stretches(flags: np.typing.NDArray[np.bool_], shortest: int) -> list[list[int]]:
    """The (start, stop) of each stretch of true flags that is long enough."""
    bounds = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return list(bounds[bounds[:, 1] - bounds[:, 0] >= shortest].tolist())
