"""What a profile shows, in words, ranked by the time at stake."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ynncore.graph.node import Node
from ynncore.performance import causes
from ynncore.performance.diagnosis import diagnose
from ynncore.performance.measurement import Measurement
from ynnviz.views import style
from ynnviz.views.profile.words import limit_text, planned_text

Kind = Literal[
    "memory-bound",
    "poorly filled vectors",
    "unbalanced threads",
    "fusion refused",
    "subnormal inputs",
    "weight-bound",
    "slow schedule",
    "recomputation",
    "fusion off",
    "planned for other sizes",
    "Python function",
    "float64",
    "costly functions",
    "data movement",
    "far from its limit",
]
_SUSPECTS: dict[causes.Suspect, tuple[Kind, str]] = {
    "python": (
        "Python function",
        "It runs in Python, on one thread. An operator defined by a formula compiles.",
    ),
    "float64": ("float64", "It computes in float64, of which a vector holds half as many as of float32."),
    "functions": (
        "costly functions",
        "Functions such as exp, pow and sin take ten steps or more, and count as one.",
    ),
    "movement": ("data movement", "It only copies, in an order that wastes most of each cache line."),
    "small": ("far from its limit", "It is so small that starting it is much of its time."),
    "short sums": (
        "far from its limit",
        "Its sums are short, so loading and storing outweigh the arithmetic.",
    ),
    "unknown": ("far from its limit", "Its tiles may not suit the caches: Schedule.tune() times others."),
}
_REPEATED = 2
"""How many times over a stage must be computed for that to be the cause."""


@dataclass(frozen=True)
class Finding:
    """`stake_ns` estimates the most that removing the cause could save. `operators` name `nodes`.

    `remedy` has the explorer's settings that may remove it, if there are any.
    """

    kind: Kind
    text: str
    stake_ns: float
    operators: tuple[str, ...]
    nodes: tuple[Node, ...]
    remedy: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return f"{style.duration(self.stake_ns)} at stake, {self.kind}: {self.text}"


def find(measurement: Measurement) -> list[Finding]:
    """Those that put at least 0.5% of the time at stake."""
    names, findings = measurement.profile.graph.node_names, []
    for diagnosis in diagnose(measurement):
        first, *others = diagnosis.causes
        kind, text = _in_words(first, measurement)
        if others:
            text = f"{text.rstrip('.')}. The same holds at {style.plural(len(others), 'more place')} like it."
        nodes = diagnosis.nodes
        operators = tuple(names[node] for node in nodes)
        findings.append(
            Finding(kind, style.printable(text), diagnosis.stake_ns, operators, nodes, _remedy(first))
        )
    return findings


def _remedy(cause: causes.Cause) -> dict[str, Any]:
    match cause:
        case causes.SlowSchedule() | causes.Misplanned():
            return {"replan": True}
        case causes.FusionOff():
            return {"fuse": True}
        case causes.WeightBound(is_float=True):
            return {"precision": "dynamic int8"}
        case causes.UnusedThreads(working=working):
            return {"threads": working}
    return {}


def remedy_text(remedy: Mapping[str, Any]) -> str:
    """What follows "Try"."""
    match remedy:
        case {"precision": str(precision)}:
            return precision
        case {"threads": int(threads)}:
            return style.plural(threads, "thread")
        case {"fuse": True}:
            return "fusion"
    return "the automatic schedule for these sizes"


def _in_words(cause: causes.Cause, measurement: Measurement) -> tuple[Kind, str]:
    threads = measurement.profile.threads
    match cause:
        case causes.FarFromLimit(kernel=kernel, reached=reached, suspect=suspect):
            kind, reason = _SUSPECTS[suspect]
            speed = "" if suspect == "python" else limit_text(reached)
            took = f"runs at {speed}" if speed else f"takes {style.duration(reached.time_ns)}"
            return kind, f"{kernel.label} {took}. {reason}"
        case causes.SlowSchedule(kernel=kernel, recomputed=times) if times >= _REPEATED:
            return "recomputation", (
                f"{kernel.label} computes some of its values {times:.3g} times over, as its directives ask. "
                "Compute them in an outer loop, or store them."
            )
        case causes.SlowSchedule(kernel=kernel, reached=reached, has_vectors=has_vectors):
            lack = "" if has_vectors else ", and has no vector loop"
            return "slow schedule", (
                f"{kernel.label} runs at {limit_text(reached) or 'a low speed'} in loops that the "
                f"scheduler did not choose{lack}."
            )
        case causes.WeightBound(kernel=kernel, weight_bytes=size):
            return "weight-bound", (
                f"{kernel.label} reads {style.byte_size(size)} of weights and uses each too few times to "
                "hide that. Narrower weights, or a larger batch, would help."
            )
        case causes.FusionOff(kernels=kernels, stored_bytes=size):
            return "fusion off", (
                f"Fusion is off, so {style.byte_size(size)} goes through {style.plural(kernels, 'kernel')} "
                "whose work could be done inside others."
            )
        case causes.Misplanned():
            return "planned for other sizes", planned_text(measurement)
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
