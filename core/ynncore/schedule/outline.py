"""A schedule's loop nests as lines, with notes."""

from __future__ import annotations

from ynncore.ir.loop_printer import lines_of
from ynncore.schedule.records import Line
from ynncore.schedule.schedule import Schedule


def outline(schedule: Schedule) -> list[Line]:
    lines = []
    for kernel in schedule.kernels:
        nodes = tuple(dict.fromkeys(node for stage in kernel.stages[::-1] for node in stage.nodes))
        lines.append(Line(0, "kernel", f"kernel {kernel.name}", "", nodes))
        lines += [Line(line.depth + 1, line.kind, line.text, "", nodes) for line in lines_of(kernel.body)]
    return lines
