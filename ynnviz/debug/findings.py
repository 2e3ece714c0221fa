"""Telling a fault from the noise that a layer's types account for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data, DType
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.stored_weights import static_values, unpacking
from ynnviz.debug.measure import Measurement, measure
from ynnviz.debug.outline import kind_of
from ynnviz.debug.pairs import Evidence, Pair, Sides
from ynnviz.debug.run import nodes_between
from ynnviz.debug.storage import Storage

_FLOAT32 = 1e-4
_NOISE = {DType.F16: 4e-3, DType.BF16: 3e-2, DType.F8E4M3: 0.15, DType.F8E5M2: 0.3}
_INTEGER_NOISE = {16: 2e-3, 8: 0.08, 4: 0.3, 2: 0.8}
"""The relative error that a layer may owe to its operands' types."""
_COLLAPSED = 0.3
"""The error at which most channels, or one piece of a concatenation, count as lost."""


@dataclass(frozen=True, eq=False)
class Finding:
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
    measurement: Measurement = field(repr=False)
    nodes: tuple[Node, ...] = field(repr=False)
    other_nodes: tuple[Node, ...] = field(repr=False)
    is_exact: bool = field(repr=False)

    @property
    def own_by_channel(self) -> Data:
        return self.measurement.own.by_channel

    @property
    def accumulated_by_channel(self) -> Data:
        return self.measurement.accumulated.by_channel


def findings_of(sides: Sides, tolerance: float | None) -> list[Finding]:
    measurements = measure(sides)
    ours = _segments(sides.first, [pair.first for pair in sides.pairs])
    graph = sides.second if isinstance(sides.second, Graph) else None
    theirs = _segments(graph, [pair.second for pair in sides.pairs]) if graph else {}
    findings = []
    for pair, found in measurements.items():
        nodes, other_nodes = ours[pair.first], theirs.get(pair.second, ())
        types = _narrow_types(sides.first, pair.first, nodes)
        other_types = _narrow_types(graph, pair.second, other_nodes) if graph else _dumped(sides, pair, types)
        if tolerance is None:
            excess = _excess(found, Storage.of(sides.first, pair.first), nodes, types, other_types)
        else:
            worst = max(errors.relative for errors in (found.own, *found.parts))
            excess = worst / tolerance if tolerance else worst and math.inf
        findings.append(
            Finding(
                sides.first.value_names[pair.first],
                graph.value_names[pair.second] if graph else pair.second.name or "",
                found.own.relative,
                found.accumulated.relative,
                found.accumulated.cosine,
                excess,
                pair.by,
                pair,
                found,
                nodes,
                other_nodes,
                is_exact=types == other_types,
            )
        )
    return findings


def _segments(graph: Graph, paired: Sequence[Value]) -> Mapping[Value, tuple[Node, ...]]:
    """For each paired value, the nodes between it and the paired values before it."""
    known = static_values(graph).union(paired)
    return {value: tuple(nodes_between(known, [value])) for value in paired}


def _narrow_types(graph: Graph, value: Value, nodes: Sequence[Node]) -> set[Storage]:
    """The types below float32 that a segment computes on. Weights count without their parameters."""
    values = [value, *(v for node in nodes for v in (*node.inputs, *node.outputs))]
    found = {
        Storage(DType.I8) for node in nodes if isinstance(node.operator, Quantized) and node.operator.dynamic
    }
    for item in values:
        item = (unpacking(item) or (item,))[0]
        storage = Storage.of(graph, item)
        if item.dtype.bits < 32 and (item.dtype.is_float or storage.quantization is not None):
            found.add(storage if item.data is None else Storage(item.dtype))
    return found


def _dumped(sides: Sides, pair: Pair, ours: set[Storage]) -> set[Storage]:
    """A dump's types. Floats with few distinct values, evenly spaced, were dequantized."""
    assert not isinstance(sides.second, Graph)
    if pair.storage.dtype.is_float and pair.storage.dtype.bits < 32:
        return ours | {pair.storage}
    if not ours and any(_on_levels(data) for data in sides.second[0].values() if data.dtype.kind == "f"):
        return {Storage(DType.I8)}
    return ours


def _on_levels(data: Data) -> bool:
    levels = np.unique(data.ravel()[:4096]).astype(np.float64)
    if not 16 <= len(levels) <= min(256, data.size // 4) or np.array_equal(levels, np.rint(levels)):
        return False
    steps = (levels - levels[0]) / np.diff(levels).min()
    return bool(np.allclose(steps, np.rint(steps), atol=0.05))


def _excess(
    found: Measurement, ours: Storage, nodes: Sequence[Node], types: set[Storage], other_types: set[Storage]
) -> float:
    own = found.own
    if not own.largest or math.isinf(own.relative):
        return own.relative
    steps = [s for s in types & other_types if s.quantization is not None and s.dtype.is_integer]
    if ours.quantization is not None and ours in steps:
        # The same levels on both sides: a tie may round the other way, but no more.
        return max(
            own.largest / (1.5 * ours.step) * (own.absolute > 0.05 * ours.step),
            own.absolute / (0.5 * ours.step),
        )
    differing = (types ^ other_types) | {s for s in types if s.dtype.is_float and s.dtype is ours.dtype}
    allowed = max([_FLOAT32, *(_NOISE.get(s.dtype) or _INTEGER_NOISE[s.dtype.bits] for s in differing)])
    bits = [s.dtype.bits for s in differing if s.quantization is not None]
    if not bits:
        return max(errors.relative for errors in (own, *found.parts)) / allowed
    low, high = own.range
    ideal = (high - low) / 2 ** min(bits) / math.sqrt(12) / (own.magnitude or 1)
    scores = [own.relative / max(allowed, 3 * ideal), *(part.relative / _COLLAPSED for part in found.parts)]
    if not any("softmax" in kind_of(node) for node in nodes):  # Most of a softmax is meant to be near 0.
        scores.append(own.typical / max(_COLLAPSED, allowed))
    return max(scores)
