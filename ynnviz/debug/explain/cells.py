"""The cells that one element depends on: in its operator's operands, and back in the graph's inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from ynncore.graph.node import Value
from ynncore.ir.stage import Array
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import static_values
from ynnviz.debug.explain.probe import OperandReads, Probe
from ynnviz.debug.run.run import Run, nodes_between

Field: TypeAlias = tuple[Data, ...]
"""The positions on each axis."""
K = TypeVar("K")


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells read in one operand, with one index a row. Rows of `padding` lie beyond its edges."""

    name: str
    indices: Data
    values: Data
    padding: Data


def cells_read(probe: Probe, output: Value, index: tuple[int, ...]) -> dict[str, Cells]:
    found: dict[tuple[Array, bool], list[Data]] = {(probe.outputs[output], False): [np.array([index], int)]}
    for stage in reversed(probe.stages):
        if rows := found.pop((stage, False), None):
            for access in probe.accesses(stage, tuple(_distinct(rows, stage.rank).T)):
                found.setdefault((access.source, access.padding), []).append(_rows(access))
    cells = {}
    for value in dict.fromkeys(probe.operands.values()):
        arrays = [array for array, operand in probe.operands.items() if operand is value]
        read, padding = (
            _distinct([rows for array in arrays for rows in found.get((array, padded), ())], value.rank)
            for padded in (False, True)
        )
        if len(read) or len(padding):
            numbers = np.broadcast_to(probe.run[value][tuple(read.T)], len(read))
            cells[arrays[0].name] = Cells(arrays[0].name, read, numbers, padding)
    return cells


def _rows(access: OperandReads) -> Data:
    active, *indices = np.broadcast_arrays(access.active, *access.indices)
    return np.stack([index[active] for index in indices], 1) if indices else np.zeros((1, 0), int)


def _distinct(parts: list[Data], rank: int) -> Data:
    rows = np.concatenate([np.zeros((0, rank), int), *parts])
    if not rows.size:
        return rows[:1]
    low = rows.min(0)
    flat = np.ravel_multi_index(tuple((rows - low).T), rows.max(0) - low + 1)
    return rows[np.unique(flat, return_index=True)[1]]


def receptive_field(run: Run, value: Value, index: tuple[int, ...]) -> dict[Value, Field]:
    """For each tensor upstream, the positions on each of its axes that can reach the element."""
    static = static_values(run.graph)
    fields: dict[Value, Field] = {value: tuple(np.array([position]) for position in index)}
    for node in reversed(nodes_between(static, [value])):
        reached = [output for output in node.outputs if output in fields]
        if not reached:
            continue
        probe = Probe(run, node)
        inner: dict[Array, Field] = {}
        for output in reached:
            _widen(inner, probe.outputs[output], fields[output])
        for stage in reversed(probe.stages):
            for access in probe.accesses(stage, np.ix_(*inner[stage])) if stage in inner else ():
                if not access.padding and probe.operands.get(access.source) not in static:
                    _widen(inner, access.source, tuple(_taken(i, access.active) for i in access.indices))
        for array, operand in probe.operands.items():
            if array in inner:
                _widen(fields, operand, inner[array])
    return fields


def _taken(index: Data, active: Data) -> Data:
    """The distinct values of an index where a read is active."""
    shape = (1,) * (active.ndim - index.ndim) + index.shape
    free = tuple(axis for axis in range(-active.ndim, 0) if shape[axis] == 1)
    index, active = np.broadcast_arrays(index, active.any(free, keepdims=True))
    return np.unique(index[active])


def _widen(fields: dict[K, Field], key: K, more: Field) -> None:
    if all(map(len, more)):
        fields[key] = tuple(map(np.union1d, fields[key], more)) if key in fields else more
