"""The pictures of a profile: ranked stages, a timeline per thread, and the graph coloured by time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ynncore.graph.node import Node
from ynncore.runtime.profile import KernelTime, Profile, Spread, StageTime
from ynnviz.views import style
from ynnviz.views.describe import FAMILIES, family_of, operator_list
from ynnviz.views.figures import Tag, new_figure
from ynnviz.views.graph import draw_graph
from ynnviz.views.markup import NodeIds
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture

_MOST_BARS = 12
_WIDTH = 10
_SHARING = "operators inlined into one stage share its time"


def draw_profile(profile: Profile) -> Page:
    """The ranking, the timeline and the coloured graph, under the headline figures."""
    flops = sum(stage.flops for kernel in profile.kernels for stage in kernel.stages)
    facts = [
        (f"median of {style.plural(profile.runs, 'run')}", style.duration(profile.total.median_ns)),
        ("middle half of the runs", _quartiles(profile.total)),
        ("arithmetic", _rate(flops, profile.total)),
        ("kernels", str(len(profile.kernels))),
        ("threads", str(profile.threads)),
        *((f"size {name}", str(size)) for name, size in profile.sizes.items()),
    ]
    charts = (draw_ranking(profile), draw_timeline(profile)) if profile.kernels else ()
    return Page("Profile", (*charts, draw_times(profile)), tuple(facts))


def profile_text(profile: Profile) -> str:
    """The total, and a table of the slowest stages."""
    stages, whole = _ranked(profile), _kernel_total(profile)
    sizes = "".join(f", {style.printable(name)} = {size}" for name, size in profile.sizes.items())
    lines = [
        f"{style.duration(profile.total.median_ns)} ({_quartiles(profile.total)}) over "
        f"{style.plural(profile.runs, 'run')}, {style.plural(profile.threads, 'thread')}{sizes}"
    ]
    for stage in stages[:_MOST_BARS]:
        time = stage.time.median_ns
        lines.append(f"{style.duration(time):>10} {style.percent(time / whole):>5}  {_label(profile, stage)}")
    if rest := stages[_MOST_BARS:]:
        time = sum(stage.time.median_ns for stage in rest)
        lines.append(f"{style.duration(time):>10} {style.percent(time / whole):>5}  {_others(rest)}")
    return "\n".join(lines)


def draw_ranking(profile: Profile) -> Picture:
    """A bar for each of the slowest stages, at its median, with a whisker between its quartiles."""
    stages, whole, ids = _ranked(profile), _kernel_total(profile), NodeIds(profile.graph)
    shown, rest = stages[:_MOST_BARS], stages[_MOST_BARS:]
    longest = max((stage.time.median_ns for stage in shown), default=0) or 1
    reach = max((stage.time.high_ns for stage in shown), default=0) or 1
    unit, scale = _unit(reach)
    tags = {}
    with new_figure(_WIDTH, 0.55 + 0.23 * max(len(shown), 1)) as figure:
        axes = figure.subplots()
        for row, stage in enumerate(shown):
            time, colour = stage.time, style.heat(stage.time.median_ns / longest)
            axes.barh(row, time.median_ns / scale, 0.72, fc=colour, ec=style.MUTED, lw=0.5, gid=f"bar{row}")
            axes.plot([time.low_ns / scale, time.high_ns / scale], [row, row], "|-", c=style.INK, lw=1, ms=5)
            words = f"{style.duration(time.median_ns)} · {style.percent(time.median_ns / whole)}"
            words += f" · {_rate(stage.flops, time)}" * bool(stage.flops)
            axes.text((time.high_ns + reach / 70) / scale, row, words, va="center", size=8)
            sharing = f"\nThese {_SHARING}." * (len(stage.nodes) > 1)
            operators = operator_list(profile.graph, stage.nodes, 12)
            tooltip = f"{stage.name}\n{operators}\n{words}\nmiddle half {_quartiles(time)}{sharing}"
            tags[f"bar{row}"] = Tag(ids(stage.nodes), tooltip)
        axes.set_yticks(range(len(shown)), [style.shorten(_label(profile, stage), 68) for stage in shown])
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, 1.36 * reach / scale), ylim=(len(shown) - 0.4, -0.6))
        axes.set_xlabel(f"median time ({unit}), with a whisker over the middle half of the runs")
    caption = _SHARING
    if rest:
        share = sum(stage.time.median_ns for stage in rest) / whole
        caption += f" · {_others(rest)} take {style.percent(share)}"
    return Picture.of_figure(figure, "Slowest stages", tags, caption=caption)


def draw_timeline(profile: Profile) -> Picture:
    """What each thread did during the run closest to the median. Gaps are idle time."""
    from matplotlib.collections import PolyCollection

    ids = NodeIds(profile.graph)
    end = max((piece.end_ns for piece in profile.timeline), default=0) or 1
    unit, scale = _unit(end)
    longest = max((kernel.time.median_ns for kernel in profile.kernels), default=0) or 1
    boxes, busy = defaultdict(list), [0] * profile.threads
    for piece in profile.timeline:
        left, right, top = piece.start_ns / scale, piece.end_ns / scale, piece.thread - 0.38
        boxes[piece.kernel].append([(left, top), (right, top), (right, top + 0.76), (left, top + 0.76)])
        busy[piece.thread] += piece.end_ns - piece.start_ns
    tags = {}
    with new_figure(_WIDTH, 0.55 + profile.threads * (0.34 if profile.threads <= 8 else 0.18)) as figure:
        axes = figure.subplots()
        for index, corners in boxes.items():
            kernel, gid = profile.kernels[index], f"kernel{index}"
            colour = style.heat(kernel.time.median_ns / longest)
            axes.add_collection(PolyCollection(corners, fc=colour, ec=style.MUTED, lw=0.5, gid=gid))
            operators = operator_list(profile.graph, _nodes(kernel), 12)
            cost = f"{style.duration(kernel.time.median_ns)}, moving {style.byte_size(kernel.bytes_moved)}"
            tags[gid] = Tag(ids(_nodes(kernel)), f"{kernel.name}\n{operators}\n{cost}")
        labels = [f"thread {thread} · {time / end:.0%} busy" for thread, time in enumerate(busy)]
        axes.set_yticks(range(profile.threads), labels)
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, end / scale), ylim=(profile.threads - 0.45, -0.55))
        axes.set_xlabel(f"time since the start of the run ({unit})")
    caption = "the run closest to the median · darker kernels take longer, and gaps are idle time"
    return Picture.of_figure(figure, "Timeline", tags, caption=caption)


def draw_times(profile: Profile) -> Picture:
    """The authored graph, each operator coloured by the time of the stages that it is part of."""
    times: dict[Node, float] = defaultdict(float)
    shared: set[Node] = set()
    for stage in _ranked(profile):
        for node in stage.nodes:
            times[node] += stage.time.median_ns
        shared.update(stage.nodes if len(stage.nodes) > 1 else ())
    longest, whole = max(times.values(), default=0) or 1, _kernel_total(profile)
    notes = dict.fromkeys(profile.graph.nodes, "no time of its own")
    for node, time in times.items():
        notes[node] = f"{style.duration(time)} · {style.percent(time / whole)}{' shared' * (node in shared)}"
    return draw_graph(
        profile.graph,
        fills={node: style.heat(time / longest) for node, time in times.items()},
        notes=notes,
        title="Time by operator",
        caption=f"{_SHARING}, and each shows all of it",
        legend=[(style.duration(longest * step / 4), style.heat(step / 4)) for step in range(5) if times],
    )


def _ranked(profile: Profile) -> list[StageTime]:
    stages = (stage for kernel in profile.kernels for stage in kernel.stages)
    return sorted(stages, key=lambda stage: -stage.time.median_ns)


def _kernel_total(profile: Profile) -> float:
    return sum(kernel.time.median_ns for kernel in profile.kernels) or 1


def _nodes(kernel: KernelTime) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(node for stage in kernel.stages for node in stage.nodes))


def _label(profile: Profile, stage: StageTime) -> str:
    """The operator that does the most work by its kind, and the kinds of those inlined with it."""
    if not stage.nodes:
        return style.printable(stage.name)
    main, *others = sorted(stage.nodes, key=lambda node: list(FAMILIES).index(family_of(node)))
    inlined = [node.operator.label for node in others] if len(others) < 3 else [f"{len(others)} more"]
    return " + ".join((operator_list(profile.graph, [main]), *inlined))


def _others(stages: Sequence[StageTime]) -> str:
    return style.plural(len(stages), "faster stage")


def _quartiles(time: Spread) -> str:
    return f"{style.duration(time.low_ns)} – {style.duration(time.high_ns)}"


def _rate(flops: int, time: Spread) -> str:
    return style.quantity(flops * 1e9 / (time.median_ns or 1), "FLOP/s")


def _unit(ns: float) -> tuple[str, float]:
    return ("s", 1e9) if ns >= 1e9 else ("ms", 1e6) if ns >= 1e6 else ("µs", 1e3)
