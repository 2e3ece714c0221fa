"""Telling a fault from the noise that a layer's types account for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data, DType
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.stored_weights import static_values, unpacking
from ynnviz.debug.compare.layers import kind_of
from ynnviz.debug.compare.measure import PairErrors, measure, narrowest
from ynnviz.debug.compare.pairs import Evidence, Pair, Sides
from ynnviz.debug.compare.weights import weight_pairs
from ynnviz.debug.run.run import nodes_between
from ynnviz.debug.run.storage import Encoding, changes_storage

_FLOAT32 = 1e-4
_NOISE = {DType.F16: 4e-3, DType.BF16: 3e-2, DType.F8E4M3: 0.15, DType.F8E5M2: 0.3}
_INTEGER_NOISE = {16: 2e-3, 8: 0.08, 4: 0.3, 2: 0.8}
"""The relative error that a layer may owe to its operands' types."""
_COLLAPSED = 0.3
"""The error at which most channels, or one piece of a concatenation, count as lost."""
_CLIPPED = 0.02
"""The error from values outside a tensor's range that counts as a fault."""
_DAMAGED = 10.0
_FEW_CELLS, _MANY_CELLS = 8, 64

Types: TypeAlias = set[tuple[Encoding, bool]]
"""The storages below float32 that a layer computes on, each with whether it is a weight's."""


@dataclass(frozen=True, eq=False)
class PairFinding:
    """One pair of tensors. Errors are the RMS of the difference over the RMS of the first tensor.

    `own` is the error that the layer adds on clean inputs, and `accumulated` includes all before it.
    `excess` is how many times the error exceeds what the types account for, so a fault is above 1.
    """

    name: str
    other: str
    own: float
    accumulated: float
    cosine: float
    excess: float
    matched_by: Evidence
    pair: Pair = field(repr=False)
    measurement: PairErrors = field(repr=False)
    nodes: tuple[Node, ...] = field(repr=False)
    other_nodes: tuple[Node, ...] = field(repr=False)
    is_exact: bool = field(repr=False)

    @property
    def own_by_channel(self) -> Data:
        return self.measurement.own.by_channel

    @property
    def accumulated_by_channel(self) -> Data:
        return self.measurement.accumulated.by_channel


def findings_of(sides: Sides, tolerance: float | None) -> list[PairFinding]:
    ours = _segments(sides.first, [pair.first for pair in sides.pairs])
    graph = sides.second if isinstance(sides.second, Graph) else None
    theirs = _segments(graph, [pair.second for pair in sides.pairs]) if graph else {}
    dequantized = not isinstance(sides.second, Graph) and any(map(_on_levels, sides.second[0].values()))
    findings = []
    for pair, found in measure(sides).items():
        nodes, other_nodes = ours[pair.first], theirs.get(pair.second, ())
        types = _narrow_types(sides.first, pair.first, nodes)
        if graph:
            other_types = _narrow_types(graph, pair.second, other_nodes)
        elif pair.storage.dtype in _NOISE:
            other_types = types | {(pair.storage, False)}
        else:
            other_types = types or ({(Encoding(DType.I8), False)} if dequantized else set())
        if tolerance is not None:
            excess = found.worst / tolerance if tolerance else found.worst and math.inf
        else:
            storage = Encoding.of(sides.first, narrowest(pair.first))
            step = (Encoding.of(graph, narrowest(pair.second)) if graph else pair.storage).step
            excess = _excess(found, storage, step, nodes, types, other_types)
            if graph and excess < _DAMAGED and found.own.largest and _reads_integers(types ^ other_types):
                weights = weight_pairs(sides.first, graph, nodes, other_nodes)
                excess = _DAMAGED if any(one.is_damaged for one in weights[:1]) else excess
        names = (
            sides.first.value_names[pair.first],
            graph.value_names[pair.second] if graph else pair.second.name,
        )
        errors = found.own.relative, found.accumulated.relative, found.accumulated.cosine, excess
        is_exact = not _reads_integers(types ^ other_types)
        findings.append(
            PairFinding(names[0], names[1] or "", *errors, pair.by, pair, found, nodes, other_nodes, is_exact)
        )
    return findings


def _segments(graph: Graph, paired: Sequence[Value]) -> Mapping[Value, tuple[Node, ...]]:
    """For each paired value, the nodes between it and the paired values before it."""
    known = static_values(graph).union(paired)
    return {value: tuple(nodes_between(known, [value])) for value in paired}


def _narrow_types(graph: Graph, value: Value, nodes: Sequence[Node]) -> Types:
    operators = (node.operator for node in nodes)
    is_dynamic = any(isinstance(operator, Quantized) and operator.dynamic for operator in operators)
    found = {(Encoding(DType.I8), False)} if is_dynamic else set()
    read = (v for node in nodes for v in node.inputs[: 1 if changes_storage(node) else None])
    for item in (value, *read):
        item = (unpacking(item) or (narrowest(item),))[0]
        storage, is_weight = Encoding.of(graph, item), item.data is not None
        is_levels = storage.quantization is not None or (item.dtype.is_integer and item.dtype.bits <= 8)
        if item.dtype.bits < 32 and (item.dtype.is_float or is_levels):
            found.add((Encoding(item.dtype) if is_weight else storage, is_weight))
    return found


def _reads_integers(types: Types) -> bool:
    return any(storage.dtype.is_integer for storage, _ in types)


def _on_levels(data: Data) -> bool:
    """Whether floats have few distinct values, evenly spaced, as they do once dequantized."""
    levels = np.unique(data.ravel()[:4096]).astype(np.float64)
    if not 16 <= len(levels) <= min(256, data.size // 4) or np.array_equal(levels, np.rint(levels)):
        return False
    with np.errstate(all="ignore"):
        steps = (levels - levels[0]) / np.diff(levels).min()
    return bool(steps[-1] < 256 and np.allclose(steps, np.rint(steps), atol=0.05))


def _excess(
    found: PairErrors,
    ours: Encoding,
    their_step: float,
    nodes: Sequence[Node],
    types: Types,
    other_types: Types,
) -> float:
    """`ours` is the first side's storage, and `their_step` the gap between the second's levels."""
    own = found.own
    if not own.largest or math.isinf(own.relative):
        return own.relative
    if ours.quantization is not None and (ours, False) in other_types:
        # The same levels on both sides: a value may round the other way, but no more.
        far = own.largest / (1.5 * ours.step) if own.absolute > 0.05 * ours.step else 0
        if not _reads_integers(types ^ other_types):
            return max(far, own.absolute / (0.8 * ours.step) * (own.count >= _FEW_CELLS))
    rounded = {
        (storage, is_weight) for storage, is_weight in types if storage.dtype.is_float and not is_weight
    }
    noisy = [storage for storage, _ in (types ^ other_types) | rounded]
    allowed = max([_FLOAT32, *(_NOISE.get(s.dtype) or _INTEGER_NOISE[s.dtype.bits] for s in noisy)])
    if not (bits := [storage.dtype.bits for storage in noisy if storage.dtype.is_integer]):
        return found.worst / allowed
    low, high = own.range
    ideal_step = (high - low) / 2 ** max(min(bits), 8)
    allowed = max(allowed, 3 * ideal_step / math.sqrt(12) / (own.magnitude or 1))
    scores = [own.relative / allowed, *(part.relative / _COLLAPSED for part in found.parts)]
    if not any("softmax" in kind_of(node) for node in nodes):  # Most of a softmax is meant to be near 0.
        scores.append(own.typical / max(_COLLAPSED, 3 * allowed))
    step = max(ideal_step, ours.step, their_step)
    if own.count >= _MANY_CELLS and abs(own.offset) > 0.8 * own.absolute and step:  # Noise has no direction.
        scores.append(abs(own.offset) / (0.7 * step))
    if found.rounding.largest > step and found.rounding.relative > _CLIPPED:  # Rounding moves half a step.
        scores.append(1 + found.rounding.relative)
    return max(scores)
