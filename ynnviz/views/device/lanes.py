"""A simulation as one lane per thread, with its reports and the program's lines."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ynncore.errors import ArgumentError
from ynncore.ir.device import WARP_SIZE
from ynncore.ir.loop_printer import PrintedLine, show_lines
from ynncore.simulate.device.simulator import Simulation
from ynncore.simulate.hazards import SLOW_KINDS, Hazard
from ynncore.simulate.strands import Activity, Thread
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

_COLOURS = {
    "compute": style.GREEN,
    "global memory": style.BLUE,
    "shared memory": style.SKY,
    "barrier": "#4a5561",
    "exchange": style.PURPLE,
    "channel": style.YELLOW,
    "call": style.ORANGE,
    "waiting": style.tint(style.GREY, 0.5),
    "stalled": style.tint(style.ORANGE, 0.35),
    "stuck": style.VERMILION,
}
_WIDTH, _MARGIN, _LINE = 860, 12, 15
_MOST_LANES, _MOST_SHAPES, _MOST_LINES, _MOST_REPORTS = 1024, 12_000, 60, 8
_WHOLE_GRID = 128
"""Up to this many threads, every block is drawn."""


def draw_lanes(name: str, simulation: Simulation, lines: Sequence[PrintedLine], block: int | None) -> Picture:
    working = [thread for thread in simulation.threads if any(a.kind != "idle" for a in thread.activities)]
    hazards = simulation.hazards
    threads = _chosen(simulation, working, block)[:_MOST_LANES]
    groups, y = _lanes(threads, hazards)
    shapes: list[Shape] = []
    x = float(_MARGIN)
    for kind in (kind for kind in _COLOURS if any(a.kind == kind for t in threads for a in t.activities)):
        shapes += [Rectangle(x, y, 10, 10, _COLOURS[kind]), Text(x + 14, y + 9, kind)]
        x += text_width(kind, 11) + 26
    y += 2 * _LINE
    for hazard in hazards[:_MOST_REPORTS]:
        rows = textwrap.wrap(re.sub(r"(?<=\d,) (?=-?\d)", "\N{NBSP}", style.printable(repr(hazard))), 150)
        shapes.append(Rectangle(_MARGIN, y - 2, 3, len(rows) * _LINE, _alarm(hazard)))
        shapes += [Text(_MARGIN + 10, y + 9 + number * _LINE, row) for number, row in enumerate(rows)]
        y += len(rows) * _LINE + 6
    marked = {line: _alarm(hazard) for hazard in reversed(hazards) for line in hazard.lines}
    first = max(min(min(marked, default=0) - _MOST_LINES // 2, len(lines) - _MOST_LINES), 0)
    for number, line in enumerate(lines[first : first + _MOST_LINES], first + 1):
        if number in marked:
            shapes.append(Rectangle(_MARGIN, y, _WIDTH - 2 * _MARGIN, _LINE, marked[number] + "38"))
        shapes.append(Text(_MARGIN + 24, y + 11, str(number), 11, style.MUTED, anchor="end", monospace=True))
        shapes.append(Text(_MARGIN + 36, y + 11, clipped(show_lines([line]), 118), monospace=True))
        y += _LINE
    count = f"{len(threads):,} of " * (len(threads) < len(working)) + style.plural(len(working), "thread")
    caption = f"{count}, {style.plural(len(hazards), 'hazard')}. Steps are statements, not time."
    return Picture.of_scene(Scene(_WIDTH, y + _MARGIN, [*groups, Group(shapes)]), name, caption=caption)


def clipped(line: str, most: int) -> str:
    """A line of code that is printable, and cut at its end to fit."""
    line = style.printable(line)
    return line if len(line) <= most else line[: most - 1] + "…"


def _alarm(hazard: Hazard) -> str:
    return style.ORANGE if hazard.kind in SLOW_KINDS else style.VERMILION


def _block_of(thread: Thread | None) -> Thread | None:
    while thread is not None and (thread.team is None or thread.team.level != "block"):
        thread = thread.parent
    return thread


def _chosen(simulation: Simulation, working: list[Thread], block: int | None) -> list[Thread]:
    blocks = [thread for thread in simulation.threads if _block_of(thread) is thread]
    if block is not None and block >= len(blocks):
        raise ArgumentError(
            f"the run has {style.plural(len(blocks), 'block')}, so there is no block {block}."
        )
    if not blocks or (block is None and len(working) <= _WHOLE_GRID):
        return working
    named = {name for hazard in simulation.hazards[:1] for name in hazard.threads}
    troubled = (owner for thread in working if thread.name in named and (owner := _block_of(thread)))
    shown = next(troubled, blocks[0]) if block is None else blocks[block]
    return [thread for thread in working if _block_of(thread) in (shown, None)]


def _lanes(threads: Sequence[Thread], hazards: Sequence[Hazard]) -> tuple[list[Group], float]:
    """Where lanes are thin, only each warp's first and those in a report are labelled."""
    height = max(min(16, 512 // max(len(threads), 1)), 1)
    end = max((thread.step for thread in threads), default=1)
    is_one_block = len({_block_of(thread) for thread in threads} - {None}) <= 1
    labels = [style.shorten(t.name.split(" in ")[0] if is_one_block else t.name, 44) for t in threads]
    left = _MARGIN + 14 + max((text_width(label, 10, True) for label in labels), default=0)
    scale = min((_WIDTH - left - 2 * _MARGIN) / end, 48)
    top, finest = _MARGIN + 2 * _LINE, max(1, (_WIDTH - left) * len(threads) / _MOST_SHAPES)
    if sum(len(thread.activities) for thread in threads) <= _MOST_SHAPES:
        finest = 0
    axis: list[Shape] = [Text(left - 14, top - 8, "step", 10, style.MUTED, anchor="end")]
    stride = next(
        s for power in range(12) for s in (10**power, 2 * 10**power, 5 * 10**power) if s * scale >= 44
    )
    for step in range(0, end + 1, stride):
        axis.append(Text(left + step * scale, top - 8, f"{step:,}", 10, style.MUTED, anchor="middle"))
        axis.append(Rectangle(left + step * scale - 0.5, top - 5, 1, 4, style.MUTED))
    if is_one_block and (owner := next(filter(None, map(_block_of, threads)), None)):
        axis.append(Text(_MARGIN, _MARGIN + 6, style.shorten(owner.name, 80), 11, bold=True))
    outlines: list[Shape] = []
    groups, free, y = [Group(axis)], 0.0, float(top)
    for thread, label in zip(threads, labels, strict=True):
        is_first = thread.position % WARP_SIZE == 0
        y += 3 * (is_first and y > top)
        own = next(
            (
                hazard
                for hazard in hazards
                if thread.name in hazard.threads[: 2 if hazard.kind != "deadlock" else None]
            ),
            None,
        )
        if own is not None:
            groups.append(
                Group([Rectangle(left - 8, y, 5, max(height - 1, 2), _alarm(own))], tooltip=repr(own))
            )
        if y >= free and (height >= 11 or is_first or own):
            colour, free = (_alarm(own) if own else style.INK), y + 11
            groups.append(Group([Text(left - 12, y + height / 2 + 3, label, 10, colour, bool(own), "end")]))
        for activity in _coarsened(thread.activities, finest / scale):
            x, width = left + activity.start * scale, (activity.stop - activity.start) * scale
            bar = Rectangle(x, y, width, height - min(height / 4, 1), _COLOURS[activity.kind])
            groups.append(Group([bar], tooltip=_described(label, activity), role="activity"))
        for activity in _concerned(thread, hazards):
            x, width = left + activity.start * scale, (activity.stop - activity.start) * scale
            outlines.append(Rectangle(x, y, width, max(height - 1, 2), style.VERMILION + "c0", style.INK))
        y += height
    return [*groups, Group(outlines, role="accesses")], y + 10


def _concerned(thread: Thread, hazards: Sequence[Hazard]) -> Iterator[Activity]:
    """For each faulty access that a thread made, its first run of that line since it last synchronized."""
    faults = (hazard for hazard in hazards if hazard.kind not in SLOW_KINDS)
    for access in (access for hazard in faults for access in hazard.accesses if access.who == thread.name):
        later = (activity for activity in thread.activities if activity.stop > access.since)
        yield from islice((each for each in later if each.first_line <= access.line <= each.last_line), 1)


def _coarsened(activities: Sequence[Activity], least: float) -> Iterator[Activity]:
    """An activity shorter than `least` steps takes in those that follow, and keeps its own colour."""
    held: Activity | None = None
    for activity in (each for each in activities if each.kind != "idle"):
        if held is not None and held.stop == activity.start and activity.stop - held.start < least:
            held = replace(held, stop=activity.stop, last_line=activity.last_line)
            continue
        if held is not None:
            yield held
        held = activity
    if held is not None:
        yield held


def _described(label: str, activity: Activity) -> str:
    lines = " to ".join(map(str, dict.fromkeys((activity.first_line, activity.last_line))))
    return f"{label}: {activity.kind}, line {lines}" + f", in {activity.region}" * bool(activity.region)
