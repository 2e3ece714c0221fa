"""A profile as plain records, as CSV and as a Chrome trace."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ynncore.errors import ArgumentError
from ynncore.graph.node import Node
from ynncore.performance.measurement import Measurement, OperatorTime, nodes_in, times_on, work_on
from ynncore.performance.parts import by_line, by_role
from ynncore.runtime.profiling.times import Spread
from ynnviz.views import style
from ynnviz.views.profile.words import settings_text

Record = dict[str, Any]
_SUMMED = ("median_ns", "low_ns", "high_ns", "flops", "bytes")


def records(measurement: Measurement, by: str) -> list[Record]:
    makers: dict[str, Callable[[Measurement], list[Record]]]
    makers = {"operator": _operators, "type": _types, "stage": _stages}
    makers |= {name: partial(_parts, by=name) for name in ("role", "module", "line")}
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
    graph, absent = (
        measurement.authored or measurement.profile.graph,
        OperatorTime(Spread(0.0, 0.0, 0.0), False),
    )
    times, work = times_on(graph, measurement), work_on(graph, measurement)
    return [
        {
            "operator": name,
            "type": node.operator.label,
            **vars(times.get(node, absent).time),
            "measured": times.get(node, absent).measured,
            "flops": work[node][0],
            "bytes": work[node][1],
        }
        for node, name in graph.node_names.items()
    ]


def _parts(measurement: Measurement, by: str) -> list[Record]:
    """Each role, each module at any depth, or each source line, the slowest first."""
    graph = measurement.authored or measurement.profile.graph
    operators = dict(zip(graph.node_names, _operators(measurement), strict=True))
    groups: list[tuple[str, Sequence[Node]]]
    if by == "line":
        groups = [(str(line), nodes) for line, nodes in by_line(graph).items()]
    elif by == "role":
        groups = [(role.name, role.nodes) for role in by_role(graph).children]
    else:
        groups = list(graph.lookup.members.items())
    return _totals(by, [(name, [operators[node] for node in nodes]) for name, nodes in groups])


def _types(measurement: Measurement) -> list[Record]:
    kinds: dict[str, list[Record]] = {}
    for record in _operators(measurement):
        kinds.setdefault(record["type"], []).append(record)
    return _totals("type", list(kinds.items()))


def _totals(heading: str, groups: Sequence[tuple[str, Sequence[Record]]]) -> list[Record]:
    totals: list[Record] = [
        {
            heading: name,
            "count": len(members),
            **{key: sum(member[key] for member in members) for key in _SUMMED},
        }
        for name, members in groups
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
