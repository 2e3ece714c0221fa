"""From the errors of every pair to the one tensor where the fault enters."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ops.movement.layout import Concatenate
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.sides import Sides
from ynnviz.debug.compare.weights import weight_pairs
from ynnviz.debug.run.storage import Encoding, changes_storage, core_operator, narrowest


def first_fault(findings: Sequence[PairFinding]) -> PairFinding | None:
    """The first layer past its allowance. Under quantization noise, one far short of the worst is passed."""
    faults = [finding for finding in findings if finding.excess > 1]
    worst = min(max((finding.excess for finding in faults), default=0), 10)
    for finding in faults:
        # Lost channels barely show in a layer's own error, and do their harm in the layers that follow.
        hides = finding.excess > 1.5 and finding.measurement.own.typical > 4 * finding.own
        if finding.is_exact or hides or finding.excess >= worst / 1.5:
            return finding
    return None


def is_storage_fault(finding: PairFinding) -> bool:
    """Whether merely storing the right result as the second side does accounts for most of the error."""
    own, rounding = finding.measurement.own, finding.measurement.rounding
    return rounding.relative >= 0.7 * own.relative or rounding.typical >= max(0.7 * own.typical, 0.2)


def shared_concatenation(
    sides: Sides, finding: PairFinding, findings: Sequence[PairFinding]
) -> PairFinding | None:
    """The concatenation whose scale the finding's tensor has to share, if there is one."""
    if not isinstance(graph := sides.second, Graph):
        return None
    storage = Encoding.of(graph, narrowest(finding.pair.second))
    for other in findings if storage.quantization else ():
        joins = [node for node in other.other_nodes if isinstance(core_operator(node), Concatenate)]
        reads = any(finding.pair.second in node.inputs for node in other.other_nodes)
        if joins and reads and Encoding.of(graph, narrowest(other.pair.second)) == storage:
            ranges = [part.range for part in other.measurement.accumulated.parts]
            widths = [high - low for low, high in ranges]
            low, high = finding.measurement.accumulated.range
            if max(widths, default=0) > 8 * (high - low):
                return other
    return None


def blamed_name(sides: Sides, finding: PairFinding, findings: Sequence[PairFinding]) -> str:
    """What a layer's error is charged to: a PyTorch module's path, or a tensor of the first graph."""
    if not isinstance(sides.second, Graph) and (path := sides.second.owner_of(finding.pair)):
        return path
    return (
        sides.first.value_names[blamed_value(sides, finding, findings)]
        if finding.excess > 1
        else finding.name
    )


def blamed_value(sides: Sides, finding: PairFinding, findings: Sequence[PairFinding]) -> Value:
    """The finding's tensor, or the result of the node in its layer that reads a wrong weight."""
    value = finding.pair.first
    if is_storage_fault(finding) and (joined := shared_concatenation(sides, finding, findings)):
        return joined.pair.first
    if not isinstance(sides.second, Graph) or len(finding.nodes) < 2:
        return value
    wrong = [
        pair.reader
        for pair in weight_pairs(sides.first, sides.second, finding.nodes, finding.other_nodes)
        if pair.differs
    ]
    if wrong and not is_storage_fault(finding):
        return wrong[0].outputs[0]
    computing: list[Node] = [node for node in finding.nodes if not changes_storage(node)]
    return computing[-1].outputs[0] if computing and changes_storage(finding.nodes[-1]) else value
