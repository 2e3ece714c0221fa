"""Telling a fault from the noise that a layer's types account for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.expr import Op
from ynncore.ir.types import Data, DType
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.stored_weights import unpacking
from ynnviz.debug.compare.distance import Errors
from ynnviz.debug.compare.layers import WEIGHTED, kind_of
from ynnviz.debug.compare.measure import PairErrors, measure
from ynnviz.debug.compare.pairs import Evidence, Pair
from ynnviz.debug.compare.sides import Progress, RecordedSide, Sides, unreported
from ynnviz.debug.compare.weights import weight_pairs
from ynnviz.debug.run.run import nodes_between
from ynnviz.debug.run.storage import Encoding, changes_storage, core_operator, narrowest

_FLOAT32, _REROUNDED = 1e-4, 4e-3
_NOISE = {DType.F16: 4e-3, DType.BF16: 3e-2, DType.F8E4M3: 0.15, DType.F8E5M2: 0.3}
_INTEGER_NOISE = {16: 2e-3, 8: 0.08, 4: 0.3, 2: 0.8}
"""The relative error that a layer may owe to its operands' types."""
_COLLAPSED = 0.3
"""The error at which most channels, or one piece of a concatenation, count as lost."""
_CLIPPED = 0.02
"""The error from values outside a tensor's range that counts as a fault."""
_DAMAGED = 10.0
_SIGMOID_SLACK = 5e-7
_FEW_CELLS, _MANY_CELLS = 8, 64

Types: TypeAlias = set[tuple[Encoding, bool]]
"""The storages below float32 that a layer computes on, each with whether it is a weight's."""
_DYNAMIC = (Encoding(DType.I8), False)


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
    is_amplified: bool = field(default=False, repr=False)
    """Whether it is a fault only for what later layers make of its error."""

    @property
    def own_by_channel(self) -> Data:
        return self.measurement.own.by_channel

    @property
    def accumulated_by_channel(self) -> Data:
        return self.measurement.accumulated.by_channel


def findings_of(
    sides: Sides, tolerance: float | None, only: Sequence[Pair] | None = None, progress: Progress = unreported
) -> list[PairFinding]:
    """A finding for each pair, or for `only` some."""
    ours = _segments(sides.first, [pair.first for pair in sides.pairs])
    graph = sides.second_graph
    theirs = _segments(graph, [pair.second for pair in sides.pairs]) if graph else {}
    findings = []
    for pair, found in measure(sides, only, progress).items():
        nodes, other_nodes = ours[pair.first], theirs.get(pair.second, ())
        types = _narrow_types(sides.first, pair.first, nodes)
        if graph is not None:
            other_types = _narrow_types(graph, pair.second, other_nodes)
        elif isinstance(sides.second, RecordedSide):
            other_types = _recorded_types(sides.second, pair, types)
        is_exact = not _reads_integers(types ^ other_types)
        if tolerance is None:
            storage = Encoding.of(sides.first, narrowest(pair.first))
            floor = _REROUNDED if _rounds_inside(pair.first, nodes) else _FLOAT32
            excess = _excess(found, storage, nodes, types, other_types, floor)
            if graph and excess < _DAMAGED and found.own.largest and not is_exact:
                weights = weight_pairs(sides.first, graph, nodes, other_nodes)
                excess = _DAMAGED if any(one.is_damaged for one in weights[:1]) else excess
            elif isinstance(sides.second, RecordedSide) and found.own.largest:
                excess = max(excess, _DAMAGED) if sides.second.contradicts(sides.first, nodes) else excess
        elif tolerance:
            excess = found.worst / tolerance
        else:
            excess = math.inf if found.worst else 0
        names = (
            sides.first.value_names[pair.first],
            graph.value_names[pair.second] if graph else pair.second.name,
        )
        errors = found.own.relative, found.accumulated.relative, found.accumulated.cosine, excess
        findings.append(
            PairFinding(names[0], names[1] or "", *errors, pair.by, pair, found, nodes, other_nodes, is_exact)
        )
    return findings


def largest_output_error(sides: Sides, findings: Sequence[PairFinding]) -> float:
    """Of the outputs that are paired, or of the last paired tensor if none is."""
    outputs = [finding for finding in findings if finding.pair in sides.output_pairs]
    return max(finding.measurement.accumulated.worst for finding in outputs or findings[-1:])


def _recorded_types(recording: RecordedSide, pair: Pair, types: Types) -> Types:
    """What another runtime is taken to have computed on, given what the graph's layer does."""
    shared = types if recording.runs_the_graph else set()
    if pair.storage.dtype in _NOISE:
        return shared | {(pair.storage, False)}
    if _DYNAMIC in shared and recording.quantizes_its_own_way:
        return shared - {_DYNAMIC}
    weights: Types = {(storage, is_weight) for storage, is_weight in shared if is_weight}
    has_levels = _reads_integers(shared - weights)
    # Given integer weights and float activations, a runtime may quantize those as it runs.
    may_quantize = _reads_integers(weights) and not has_levels
    if may_quantize or (recording.holds_levels and not shared):
        return shared | {_DYNAMIC}
    return shared


def _rounds_inside(value: Value, nodes: Sequence[Node]) -> bool:
    """Whether the layer rounds floats to levels on the way, where the last bit of one can change a level."""
    for node in nodes:
        if isinstance(node.operator, Quantized) and node.operator.dynamic:
            return True
        result = node.outputs[0]
        quantizes = node.inputs and node.inputs[0].dtype.is_float and result.dtype.is_integer
        if quantizes and result.dtype.bits <= 16 and result is not narrowest(value):
            return True
    return False


def _segments(graph: Graph, paired: Sequence[Value]) -> Mapping[Value, tuple[Node, ...]]:
    """For each paired value, the nodes between it and the paired values before it."""
    known = _weights(graph).union(paired)
    return {value: tuple(nodes_between(known, [value])) for value in paired}


def _weights(graph: Graph) -> set[Value]:
    """The static values, less those from a layer that may be quantized, such as a lookup of positions."""
    weights = {value for value in graph.values if value.data is not None}
    for node in graph.nodes:
        is_layer = kind_of(node) in ("gather", *WEIGHTED) and node.outputs[0].dtype.is_float
        if not is_layer and weights.issuperset(node.inputs):
            weights.update(node.outputs)
    return weights


def _narrow_types(graph: Graph, value: Value, nodes: Sequence[Node]) -> Types:
    operators = (node.operator for node in nodes)
    is_dynamic = any(isinstance(operator, Quantized) and operator.dynamic for operator in operators)
    found = {_DYNAMIC} if is_dynamic else set()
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


def is_sigmoid_tail(errors: Errors, nodes: Sequence[Node]) -> bool:
    """Runtimes compute a sigmoid to a few units in the last place of 1, however near 0 its value is."""
    return bool(nodes) and core_operator(nodes[-1]) == Math(Op.SIGMOID) and errors.largest <= _SIGMOID_SLACK


def _is_whole(storage: Encoding) -> bool:
    return storage.quantization is None and storage.dtype.is_integer and storage.dtype.bits >= 32


def _excess(
    found: PairErrors, ours: Encoding, nodes: Sequence[Node], types: Types, other_types: Types, floor: float
) -> float:
    """`ours` is the first side's storage, and `floor` the error that is allowed whatever the types."""
    own = found.own
    if is_sigmoid_tail(own, nodes):
        return 0
    if not own.largest or math.isinf(own.relative):
        return own.relative
    if ours.quantization is not None and (ours, False) in other_types:
        # The same levels on both sides: a value may round the other way, but no more.
        far = own.largest / (1.5 * ours.step) if own.absolute > 0.05 * ours.step and floor == _FLOAT32 else 0
        if not _reads_integers(types ^ other_types):
            return max(far, own.absolute / (0.8 * ours.step) if own.count >= _FEW_CELLS else 0)
    if _is_whole(ours) and nodes and not any(v.dtype.is_float for node in nodes for v in node.inputs):
        return _DAMAGED  # Arithmetic on integers has no rounding to excuse a difference.
    rounded = {
        (storage, is_weight) for storage, is_weight in types if storage.dtype.is_float and not is_weight
    }
    noisy = [storage for storage, _ in (types ^ other_types) | rounded]
    allowed = max([floor, *(_NOISE.get(s.dtype) or _INTEGER_NOISE[s.dtype.bits] for s in noisy)])
    if not (bits := [storage.dtype.bits for storage in noisy if storage.dtype.is_integer]):
        return found.worst / allowed
    low, high = own.range
    ideal_step = (high - low) / 2 ** max(min(bits), 8)
    allowed = max(allowed, 3 * ideal_step / math.sqrt(12) / (own.magnitude or 1))
    scores = [own.relative / allowed, *(part.relative / _COLLAPSED for part in found.own.parts)]
    if not any("softmax" in kind_of(node) for node in nodes):  # Most of a softmax is meant to be near 0.
        scores.append(own.typical / max(_COLLAPSED, 3 * allowed))
    step = max(ideal_step, ours.step, found.storage.step)
    if own.count >= _MANY_CELLS and abs(own.offset) > 0.8 * own.absolute and step:  # Noise has no direction.
        scores.append(abs(own.offset) / (0.7 * step))
    if found.rounding.largest > step and found.rounding.relative > _CLIPPED:  # Rounding moves half a step.
        scores.append(1 + found.rounding.relative)
    return max(scores)
