"""The known causes of a fault, each with the symptom that suggests it and the change that would cure it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import Data, DType
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.ops.quantized.parameters import choose_quantization, quantize_constant
from ynncore.ops.quantized.products import output_axis
from ynncore.ops.quantized.rounding import Relabel
from ynncore.passes.stored_weights import unpacking
from ynncore.text import quoted
from ynnviz.debug.compare.blame import is_storage_fault, shared_concatenation
from ynnviz.debug.compare.diagnose import edits
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.sides import Edit, Remedy, Sides
from ynnviz.debug.compare.weights import WeightPair, weight_pairs
from ynnviz.debug.run.storage import Encoding, changes_storage, core_operator, narrowest

_UNLIKE = 8
"""How many times wider than the others a channel or a piece must be to starve them of levels."""
_FP16_MAX = 65504
_SETTINGS = (
    "epsilon", "padding", "strides", "dilations", "count_include_pad", "low", "high", "alpha", "beta",
    "approximate", "coordinates", "rounding", "mode", "value",
)  # fmt: skip
"""The attributes that mean the same in every layout."""


def overflow(graph: Graph, fault: PairFinding, findings: Sequence[PairFinding]) -> Iterator[Remedy]:
    def peak(finding: PairFinding) -> float:
        return max(map(abs, finding.measurement.accumulated.range))

    halves = any(value.dtype is DType.F16 for node in fault.other_nodes for value in node.outputs)
    if halves and fault.own == np.inf and peak(fault) > _FP16_MAX:
        nodes = {node for finding in findings if peak(finding) > _FP16_MAX for node in finding.other_nodes}
        nodes |= {reader for node in nodes for value in node.outputs for reader in graph.consumers[value]}
        names = [graph.node_names[node] for node in graph.nodes if node in nodes]
        yield Remedy(
            "fp16 overflow",
            f"The values reach {peak(fault):.4g}, and fp16 ends at {_FP16_MAX}.",
            f"Keep {quoted(names, most=4)} in fp32.",
            edits.in_float32(graph, nodes),
        )


def ranges(
    sides: Sides, graph: Graph, fault: PairFinding, findings: Sequence[PairFinding]
) -> Iterator[Remedy]:
    """Faults in the scale or the zero point with which the result is stored."""
    value = narrowest(sides.edited_value(fault.pair))
    storage = Encoding.of(graph, value)
    old, held = storage.quantization, storage.range
    if old is None or old.axis is not None or held is None:
        return
    errors, (least, most) = fault.measurement.own, storage.dtype.limits
    low, high = errors.range
    needs = f"The values span {low:.4g} to {high:.4g}, and the tensor holds {held[0]:.4g} to {held[1]:.4g}."

    def stored_as(quantization: Quantization, dtype: DType = storage.dtype) -> Edit:
        return edits.with_storage(graph, value, Encoding(dtype, quantization))

    fitted = choose_quantization(low, high, storage.dtype)
    if low < held[0] - storage.step or high > held[1] + storage.step:
        zero = int(np.clip(np.rint(least - low / storage.step), least, most))
        is_far = abs(zero - old.zero_point.item()) > 0.1 * (most - least)  # Other samples move it a little.
        if is_far and held[1] - held[0] > 0.9 * (high - low):
            advice = f"Use zero point {zero} in place of {old.zero_point}."
            yield Remedy(
                "wrong zero point", needs, advice, stored_as(replace(old, zero_point=np.array(zero)))
            )
        yield Remedy("clipped range", needs, f"Use {fitted}.", stored_as(fitted))
    if held[1] - held[0] > 4 * (high - low) and not shared_concatenation(sides, fault, findings):
        yield Remedy("range too wide", needs, f"Use {fitted}.", stored_as(fitted))
    parts = (shared_concatenation(sides, fault, findings) or fault).measurement.accumulated.parts
    widths = [part.range[1] - part.range[0] for part in parts if part.magnitude]
    peaks = errors.high - errors.low
    typical = float(np.median(peaks[peaks > 0])) if peaks.any() else 0
    sixteen_bits = choose_quantization(*held, DType.I16)
    if widths and (max(widths) > _UNLIKE * min(widths)):
        spans = ", ".join(f"{part.range[0]:.4g} to {part.range[1]:.4g}" for part in parts[:4])
        yield Remedy(
            "one scale for unlike ranges",
            f"The pieces span {spans}, and share a step of {storage.step:.4g}.",
            "Store the concatenation in 16 bits, or keep its pieces apart.",
            stored_as(sixteen_bits, DType.I16),
        )
    elif peaks.max() > _UNLIKE * typical and is_storage_fault(fault):
        yield Remedy(
            "outlier channel",
            f"Channel {peaks.argmax()} spans {peaks.max():.4g} and the median channel {typical:.4g}, "
            f"under one step of {storage.step:.4g}.",
            "Store the tensor in 16 bits, or rescale that channel before quantizing.",
            stored_as(sixteen_bits, DType.I16),
        )


def misread_integers(graph: Graph, fault: PairFinding) -> Iterator[Remedy]:
    """Integers that are read with another zero point than they were written with."""
    for node in fault.other_nodes:
        read = edits.parameters_of(node)
        if isinstance(node.operator, Relabel | DequantizeLinear) and read is not None and read.axis is None:
            written = Encoding.of(graph, node.inputs[0]).quantization
            shift = fault.measurement.own.offset / read.scale.item()
            zeros = [written.zero_point.item()] if written is not None and written.axis is None else []
            least, most = node.inputs[0].dtype.limits
            for zero in dict.fromkeys([*zeros, read.zero_point.item() + round(shift)]):
                if zero != read.zero_point and least <= zero <= most:
                    yield Remedy(
                        "wrong zero point",
                        f"{graph.describe(node)} reads its integers with zero point {read.zero_point}, "
                        f"and the result is off by {fault.measurement.own.offset:.4g} on average.",
                        f"Use zero point {zero}.",
                        edits.with_zero_point(graph, node, zero),
                    )


def settings(graph: Graph, fault: PairFinding) -> Iterator[Remedy]:
    """Operators of one kind whose attributes differ, such as an epsilon or a padding."""
    ours, theirs = (
        [n for n in nodes if not changes_storage(n)] for nodes in (fault.nodes, fault.other_nodes)
    )
    for node, other in zip(ours, theirs, strict=False):
        wanted, actual = core_operator(node), core_operator(other)
        if type(wanted) is type(actual) and not isinstance(wanted, Math):
            changes = {
                field.name: getattr(wanted, field.name)
                for field in fields(wanted)
                if field.name in _SETTINGS and getattr(wanted, field.name) != getattr(actual, field.name)
            }
            if changes:
                yield with_settings(graph, other, changes, "the first graph")


def with_settings(graph: Graph, node: Node, changes: Mapping[str, Any], source: str) -> Remedy:
    operator = core_operator(node)
    has = ", ".join(f"{name} {_setting(getattr(operator, name))}" for name in changes)
    wanted = ", ".join(f"{name} {_setting(value)}" for name, value in changes.items())
    return Remedy(
        "different settings",
        f"{graph.describe(node)} has {has}, where {source} has {wanted}.",
        f"Use {wanted}.",
        edits.with_operator(graph, node, replace(operator, **changes)),
    )


def _setting(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def weights(first: Graph, graph: Graph, fault: PairFinding) -> Iterator[Remedy]:
    pairs = weight_pairs(first, graph, fault.nodes, fault.other_nodes)
    for pair in pairs:
        yield from _weight_parameters(graph, pair)
    if wrong := [pair for pair in pairs if pair.differs]:
        gaps = np.abs(np.nan_to_num(wrong[0].actual - wrong[0].wanted, nan=np.inf, posinf=np.inf))
        place = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
        yield Remedy(
            "wrong weights",
            f"'{graph.value_names[wrong[0].operand]}' holds {wrong[0].actual[place]:.4g} at {place}, "
            f"where the first graph has {wrong[0].wanted[place]:.4g}.",
            "Take the weights from the first graph.",
            edits.with_values(graph, {pair.operand: restored(pair.operand, pair.wanted) for pair in wrong}),
        )


def restored(operand: Value, wanted: Data) -> Value:
    """A constant of the operand's type that holds these real numbers."""
    old = operand.type.quantization
    storage = Encoding(operand.dtype, old)
    fits = np.abs(storage.real(storage.stored(wanted)) - wanted).max() <= storage.step
    if old is not None and storage.dtype.bits <= 8 and not fits:
        return quantize_constant(wanted, storage.dtype, old.axis, old.block, name=operand.name)
    return constant(storage.stored(wanted), operand.name, old)


def _weight_parameters(graph: Graph, pair: WeightPair) -> Iterator[Remedy]:
    stored = (unpacking(pair.operand) or (pair.operand,))[0]
    storage, name = Encoding.of(graph, stored), graph.value_names[stored]
    old, operator = storage.quantization, core_operator(pair.other_reader)
    if old is None or stored.data is None or stored.shape != pair.operand.shape:
        return

    def using(levels: Value, quantization: Quantization) -> Edit:
        assert levels.data is not None
        if pair.operand.type.quantization is not None:
            return edits.with_values(graph, {pair.operand: constant(levels.data, name, quantization)})
        real = Encoding(levels.dtype, quantization).real(levels.data).astype(pair.operand.dtype.numpy)
        return edits.with_values(graph, {pair.operand: constant(real, name)})

    steps = np.nan_to_num((pair.actual - pair.wanted) / storage.parameters(pair.actual.shape)[0])
    shift = int(np.rint(np.clip(np.median(steps), -(2**16), 2**16)))
    zero, (least, most) = old.zero_point + shift, storage.dtype.limits
    if shift and np.abs(steps - shift).max() <= 1 and least <= zero.min() and zero.max() <= most:
        yield Remedy(
            "wrong zero point",
            f"Every weight in '{name}' is off by {shift} steps.",
            f"Add {shift} to its zero point.",
            using(stored, replace(old, zero_point=zero)),
        )
    if (
        old.axis is None
        and isinstance(operator, Conv | Matmul)
        and pair.operand is pair.other_reader.inputs[1]
    ):
        axis = output_axis(operator, pair.operand)
        peaks = np.abs(pair.wanted).max(tuple(a for a in range(pair.wanted.ndim) if a != axis))
        if axis is not None and peaks.max() > _UNLIKE / 2 * np.median(peaks):
            levels = quantize_constant(pair.wanted, DType.I8, axis)
            assert levels.type.quantization is not None
            yield Remedy(
                "outlier channel",
                f"Channel {peaks.argmax()} of '{name}' reaches {peaks.max():.4g} and the median channel "
                f"{np.median(peaks):.4g}, under one scale.",
                "Give the weights one scale per channel.",
                using(levels, levels.type.quantization),
            )
