"""What a profile shows, in words, ranked by the time at stake."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ynncore.graph.node import Node
from ynncore.performance import causes
from ynncore.performance.measurement import Measurement
from ynnviz.views import style

Kind = Literal[
    "memory-bound", "poorly filled vectors", "unbalanced threads", "fusion refused", "subnormal inputs"
]


@dataclass(frozen=True)
class Finding:
    """`stake_ns` estimates the most that removing the cause could save. `operators` name `nodes`."""

    kind: Kind
    text: str
    stake_ns: float
    operators: tuple[str, ...]
    nodes: tuple[Node, ...]

    def __repr__(self) -> str:
        return f"{style.duration(self.stake_ns)} at stake, {self.kind}: {self.text}"


def find(measurement: Measurement) -> list[Finding]:
    """Those that put at least 0.5% of the time at stake."""
    names, findings = measurement.profile.graph.node_names, []
    for cause in causes.causes_of(measurement):
        kind, text = _in_words(cause, measurement)
        operators = tuple(names[node] for node in cause.nodes)
        findings.append(Finding(kind, style.printable(text), cause.stake_ns, operators, cause.nodes))
    return findings


def _in_words(cause: causes.Cause, measurement: Measurement) -> tuple[Kind, str]:
    threads = measurement.profile.threads
    match cause:
        case causes.MemoryBound(kernel=kernel):
            flops, limits = sum(stage.flops for stage in kernel.stages), measurement.limits
            return "memory-bound", (
                f"{kernel.label} moves {style.byte_size(kernel.bytes_moved)} at "
                f"{flops / kernel.bytes_moved:.2g} FLOP a byte, and this machine needs "
                f"{limits.flops_per_s / limits.bytes_per_s:.2g} to keep busy. "
                "Narrower types, or more work on each byte, would help."
            )
        case causes.EmptyLanes(stage=stage, lanes=lanes, extent=None):
            return "poorly filled vectors", f"{stage.label} has no vector loop, so it uses 1 lane of {lanes}."
        case causes.EmptyLanes(stage=stage, lanes=lanes, extent=extent, filled=filled):
            return "poorly filled vectors", (
                f"{stage.label} runs vectors of {lanes} along an axis of {extent}, which fills {filled:.0%} "
                f"of the lanes. A multiple of {lanes} would cost the same."
            )
        case causes.UnusedThreads(working=working):
            return "unbalanced threads", (
                f"Only {working} of {threads} threads did any work. The run is too short to share out, "
                "or other programs hold the cores."
            )
        case causes.IdleThreads(kernel=kernel, tiles=tiles, working=working, idle_share=idle):
            return "unbalanced threads", (
                f"{kernel.label} ran as {style.plural(tiles, 'tile')} on {working} of {threads} threads, "
                f"which were idle for {idle:.0%} of it."
            )
        case causes.Unfused(reason=reason, stored_bytes=int(size)):
            return "fusion refused", f"{reason}. So {style.byte_size(size)} is written out and read back."
        case causes.Unfused(reason=reason):
            return "fusion refused", reason
        case causes.Subnormals(value=value, name=name, count=count, size=size):
            return "subnormal inputs", (
                f"{'input' if value.is_input else 'constant'} '{name}' holds "
                f"{style.plural(count, 'subnormal number')} in {size:,}. "
                "Some CPUs take over 20 times as long on those: flush them to zero."
            )
    raise AssertionError(cause)
