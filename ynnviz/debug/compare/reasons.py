"""Where a layer's own error comes from, read from its measurements with no experiment."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ops.pointwise.elementwise import Clamp
from ynncore.text import plural
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.layers import kind_of
from ynnviz.debug.compare.sides import Sides
from ynnviz.debug.compare.weights import weight_pairs
from ynnviz.debug.run.storage import Encoding, changes_storage, core_operator, narrowest

_MOST = 0.5
"""The share of the squared error from which one source is named as its cause."""


@dataclass(frozen=True)
class Reason:
    cause: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.cause[0].upper()}{self.cause[1:]}. {self.evidence}"


def reason_for(sides: Sides, finding: PairFinding) -> Reason:
    own = finding.measurement.own
    if not own.largest:
        return Reason("no error", "From the same operands, both sides give the same values.")
    if math.isinf(own.relative):
        evidence = "From the same operands, one side alone gives NaN, infinity or another number of elements."
        return Reason("not comparable", f"{evidence} {_remark(sides, finding)}".strip())
    reason = _from_storage(finding) or _from_second_graph(sides, finding) or _from_arithmetic(sides, finding)
    if finding.is_amplified:
        return Reason(
            reason.cause, f"{reason.evidence} That is little here, but later layers depend on what is lost."
        )
    return reason


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else f"{share:.0%}"


def _from_storage(finding: PairFinding) -> Reason | None:
    found = finding.measurement
    own, storage, (low, high) = found.own, found.storage, found.own.range
    if found.rounding.absolute**2 < _MOST * own.absolute**2:
        return None
    if (held := storage.range) is None:
        return Reason("rounding", f"The result is rounded to {storage.dtype}.")
    if found.clipped_squared > _MOST * found.rounding.squared:
        return Reason(
            "clipped range",
            f"The values span {low:.4g} to {high:.4g}, and the tensor holds {held[0]:.4g} to {held[1]:.4g}, "
            f"so {_percent(found.clipped / own.count)} of them are cut off.",
        )
    used = round((min(high, held[1]) - max(low, held[0])) / storage.step) + 1
    seen = np.abs(np.concatenate(found.seen))
    typical = float(np.median(seen[seen > 0])) if np.any(seen > 0) else 0
    return Reason(
        "rounding",
        f"The levels are {storage.step:.3g} apart, and half of the nonzero values are under {typical:.3g} in "
        f"size. The values span {used:,} of the {2**storage.dtype.bits:,} levels.",
    )


def _from_second_graph(sides: Sides, finding: PairFinding) -> Reason | None:
    if not isinstance(second := sides.second, Graph):
        return None
    weights = weight_pairs(sides.first, second, finding.nodes, finding.other_nodes)
    ours, theirs = _kinds(finding.nodes), _kinds(finding.other_nodes)
    # A fused layer has folded some of the first's operators, so neither its kinds nor its weights need match.
    is_fused = len(theirs) < len(ours) and any(
        core_operator(n) is not n.operator or n.origins for n in finding.other_nodes
    )
    if finding.excess > 1 and ours != theirs and not is_fused:
        return Reason(
            "different operators",
            f"The first graph computes {', '.join(ours[:6]) or 'nothing'} here, and the second "
            f"{', '.join(theirs[:6]) or 'nothing'}.",
        )
    clamps = sum(isinstance(node.operator, Clamp) for node in finding.nodes)
    for pair in weights:
        if pair.differs and finding.excess > 1 and len(theirs) >= len(ours) - clamps:
            name = second.value_names[pair.operand]
            return Reason("different weights", f"'{name}' is {_percent(pair.moved)} from the first graph's.")
    for pair in weights[:1]:
        dtype = narrowest(pair.operand).dtype
        if dtype.bits < 32 and pair.moved:
            by = "" if pair.differs else f", which moves them by {_percent(pair.moved)}"
            rest = _storage_share(finding)
            return Reason("rounded weights", f"The weights are rounded to {dtype}{by}.{rest}")
    return None


def _storage_share(finding: PairFinding) -> str:
    found = finding.measurement
    if not found.rounding.largest:
        return ""
    share = (found.rounding.absolute / found.own.absolute) ** 2
    return f" Storing the result makes only {_percent(share)} of the error."


def _kinds(nodes: tuple[Node, ...]) -> list[str]:
    return [kind_of(node) for node in nodes if not changes_storage(node)]


def _from_arithmetic(sides: Sides, finding: PairFinding) -> Reason:
    own, step = finding.measurement.own, Encoding.of(sides.first, narrowest(finding.pair.first)).step
    gap = (
        plural(round(own.largest / step), "level") if own.largest >= 0.99 * step > 0 else f"{own.largest:.3g}"
    )
    evidence = f"From the same operands, the results differ by up to {gap}."
    if finding.excess <= 1 or finding.is_amplified:
        return Reason("rounding", f"{evidence} Its types account for that.")
    return Reason("different results", f"{evidence} {_remark(sides, finding)}".strip())


def _remark(sides: Sides, finding: PairFinding) -> str:
    return "" if isinstance(sides.second, Graph) else sides.second.remark_on(finding.pair)
