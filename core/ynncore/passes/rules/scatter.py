"""Scatters whose indices are known."""

from __future__ import annotations

import numpy as np

from ynncore.graph.node import Node
from ynncore.ir.types import Data
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.movement.scatter import ScatterNd, UpdateSlice
from ynncore.passes.rule import Outcome, rule


@rule(ScatterNd, merges=False)
def scatter_to_slice(node: Node) -> Outcome:
    """scatter_nd(x, the indices of a slice, u) -> update_slice(x, u)"""
    x, indices, updates = node.inputs
    if node.operator != ScatterNd() or indices.data is None or indices.data.size == 0:
        return None
    depth = indices.data.shape[-1]
    rows = indices.data.reshape(-1, depth).astype(np.int64)
    ranges = _ranges_of(rows)
    if ranges is None:
        return None
    starts = []
    for span, extent in zip(ranges, x.shape, strict=False):
        low, high = sorted((span[0], span[-1]))
        is_outside = isinstance(extent, int) and (low < -extent or high >= extent)
        if low < 0 <= high or is_outside:
            return None
        starts.append(span[0] + extent if high < 0 else span[0])
    whole = x.rank - depth
    operator = UpdateSlice((*starts, *(0,) * whole), (*(span.step for span in ranges), *(1,) * whole))
    result = operator(x, Reshape((*map(len, ranges), *x.shape[depth:]))(updates))
    # A rewrite cannot add a condition on the sizes, so an index that may be out of range keeps its check.
    return None if result.producer is None or result.producer.signature.checks else result


def _ranges_of(rows: Data) -> list[range] | None:
    """The range along each axis, if the rows are every combination of those in row-major order."""
    ranges, run = [], len(rows)
    for column in rows.T:
        count = len(np.unique(column))
        if run % count:
            return None
        run //= count
        step = int(column[run] - column[0]) if count > 1 else 1
        if step == 0 or not np.array_equal(column, column[0] + np.arange(len(rows)) // run % count * step):
            return None
        ranges.append(range(int(column[0]), int(column[0]) + count * step, step))
    return ranges if run == 1 else None
