"""A profile as plain records, as CSV and as a Chrome trace."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from ynncore.errors import ArgumentError
from ynncore.ir.traverse import resolve
from ynncore.performance.measurement import Measurement, OperatorTime, nodes_in
from ynncore.runtime.profiling.times import Spread
from ynncore.stages.node_work import node_bytes, node_flops
from ynnviz.views import style
from ynnviz.views.profile.words import settings_text

Record = dict[str, Any]
_SUMMED = ("median_ns", "low_ns", "high_ns", "flops", "bytes")


def records(measurement: Measurement, by: str) -> list[Record]:
    makers = {"operator": _operators, "type": _types, "stage": _stages}
    if not isinstance(by, str) or by not in makers:
        raise ArgumentError(f"records: by={by!r} is not one of {', '.join(map(repr, makers))}.")
    return makers[by](measurement)


def _stages(measurement: Measurement) -> list[Record]:
    names = measurement.profile.graph.node_names
    return [
        {
            "kernel": kernel.name,
            "stage": stage.name,
            "label": stage.label or stage.name,
            "operators": [names[node] for node in stage.nodes],
            **vars(stage.time),
            "flops": stage.flops,
        }
        for kernel in measurement.profile.kernels
        for stage in kernel.stages
    ]


def _operators(measurement: Measurement) -> list[Record]:
    profile, absent = measurement.profile, OperatorTime(Spread(0.0, 0.0, 0.0), False)
    return [
        {
            "operator": name,
            "type": node.operator.label,
            **vars(measurement.operators.get(node, absent).time),
            "measured": measurement.operators.get(node, absent).measured,
            "flops": resolve(node_flops(node), profile.sizes),
            "bytes": resolve(node_bytes(node), profile.sizes),
        }
        for node, name in profile.graph.node_names.items()
    ]


def _types(measurement: Measurement) -> list[Record]:
    kinds: dict[str, list[Record]] = {}
    for record in _operators(measurement):
        kinds.setdefault(record["type"], []).append(record)
    totals: list[Record] = [
        {
            "type": kind,
            "count": len(members),
            **{key: sum(member[key] for member in members) for key in _SUMMED},
        }
        for kind, members in kinds.items()
    ]
    return sorted(totals, key=lambda total: -total["median_ns"])


def csv_text(rows: Sequence[Record]) -> str:
    """A name that a spreadsheet would take for a formula gets an apostrophe in front."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = style.printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    stream = io.StringIO()
    csv.writer(stream).writerows([*rows[:1], *(map(cell, row.values()) for row in rows)])
    return stream.getvalue()


def chrome_trace(measurement: Measurement) -> str:
    """The timeline in the Trace Event Format, whose times are microseconds."""
    profile = measurement.profile
    names = profile.graph.node_names
    operators = [[names[node] for node in nodes_in(kernel)] for kernel in profile.kernels]
    events: list[Record] = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": settings_text(measurement)}}
    ]
    events += [
        {"ph": "M", "pid": 1, "tid": thread + 1, "name": "thread_name", "args": {"name": f"thread {thread}"}}
        for thread in range(profile.threads)
    ]
    events += [
        {
            "ph": "X",
            "pid": 1,
            "tid": piece.thread + 1,
            "cat": "kernel",
            "name": profile.kernels[piece.kernel].label or profile.kernels[piece.kernel].name,
            "ts": piece.start_ns / 1e3,
            "dur": (piece.end_ns - piece.start_ns) / 1e3,
            "args": {"operators": operators[piece.kernel], "tiles": piece.tiles},
        }
        for piece in profile.timeline
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})
