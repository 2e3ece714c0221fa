"""The pictures of a profile: ranked stages, a timeline per thread, and the graph coloured by time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ynncore.graph.node import Node
from ynncore.ops.user.calls import FunctionCall
from ynncore.performance.measurement import (
    Measurement,
    kernel_total,
    nodes_in,
    operator_times,
    stage_work,
    stages_in,
    work_on,
)
from ynncore.performance.planning import misplanned_sizes
from ynncore.runtime.profiling.times import Profile, Spread, StageTime
from ynnviz.views import style
from ynnviz.views.figures import Tag, new_figure
from ynnviz.views.graph.describe import operator_list, short_name, work_label
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.markup import NodeIds
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.profile.functions import draw_functions
from ynnviz.views.profile.parts import draw_parts, roles_text
from ynnviz.views.profile.words import planned_text

_MOST_BARS = 12
_WIDTH = 10
_SHARING = "operators inlined into one stage share its time"


def draw_profile(measurement: Measurement) -> Page:
    """The roles, the ranking, the timeline and the coloured graph, under the headline figures."""
    profile = measurement.profile
    charts = [draw_roles(measurement)] if _rolls_up(measurement) else []
    charts += [draw_ranking(profile, measurement.statistic)] if profile.kernels else []
    charts += [draw_timeline(profile)] if profile.timeline else []
    if any(isinstance(node.operator, FunctionCall) for node in profile.graph.nodes):
        charts.append(draw_functions(profile))
    sizes = [(f"size {name}", str(size)) for name, size in profile.input_sizes.items()]
    return Page("Profile", (*charts, draw_times(profile)), (*headlines(measurement), *sizes))


def draw_roles(measurement: Measurement, modules: bool = False) -> Picture:
    title = "Time by module" if modules else "Time by role"
    return draw_parts(measurement.profile.graph, measurement.times_ns, style.duration, title, modules)


def _rolls_up(measurement: Measurement) -> bool:
    """Whether there are more stages than the ranking shows."""
    return len(stages_in(measurement.profile)) > _MOST_BARS and bool(measurement.operators)


def headlines(measurement: Measurement) -> list[tuple[str, str]]:
    """As (label, value)."""
    profile = measurement.profile
    flops = sum(flops for flops, _ in work_on(measurement.authored or profile.graph, measurement).values())
    return [
        (
            f"{measurement.statistic} of {style.plural(profile.runs, 'run')}",
            style.duration(profile.total.median_ns),
        ),
        ("middle half of the runs", _quartiles(profile.total)),
        ("arithmetic", _rate(flops, profile.total)),
        ("kernels", str(len(profile.kernels))),
        (f"of {measurement.device}'s time matched", f"{measurement.matched_share:.1%}")
        if measurement.device
        else ("thread" + "s" * (profile.threads != 1), str(profile.threads)),
        *((f"numbers in '{name}' can be slow", "subnormal") for name in profile.subnormal_inputs),
        *(
            ("planned for, far from these runs", style.printable(f"{name} = {size}"))
            for name, size in misplanned_sizes(measurement).items()
        ),
    ]


def profile_text(measurement: Measurement) -> str:
    """The total, the time of each role, and a table of the slowest stages."""
    profile = measurement.profile
    stages, whole, labels = _ranked(profile), kernel_total(profile), _labels(profile)
    sizes = "".join(f", {style.printable(name)} = {size}" for name, size in profile.input_sizes.items())
    where = measurement.device or style.plural(profile.threads, "thread")
    lines = [
        f"{style.duration(profile.total.median_ns)} ({_quartiles(profile.total)}) over "
        f"{style.plural(profile.runs, 'run')}, {where}{sizes}"
    ]
    if misplanned_sizes(measurement):
        lines.append(planned_text(measurement))
    if _rolls_up(measurement):
        lines += [*roles_text(profile.graph, measurement.times_ns, style.duration), "slowest stages:"]
    for stage in stages[:_MOST_BARS]:
        time = stage.time.median_ns
        lines.append(f"{style.duration(time):>10} {style.percent(time / whole):>5}  {labels[stage]}")
    if rest := stages[_MOST_BARS:]:
        time = sum(stage.time.median_ns for stage in rest)
        lines.append(f"{style.duration(time):>10} {style.percent(time / whole):>5}  {_others(rest)}")
    if measurement.device and (unmatched := measurement.unmatched):
        names = ", ".join(style.shorten(kernel.name, 40) for kernel in unmatched[:5]) + ", …" * (
            len(unmatched) > 5
        )
        lines.append(
            f"{style.percent(1 - measurement.matched_share)} of the time matches no operator: {names}"
        )
    for name in profile.subnormal_inputs:
        lines.append(f"input '{style.printable(name)}' holds subnormal numbers, which are slow on some CPUs")
    return "\n".join(lines)


def draw_ranking(profile: Profile, statistic: str = "median") -> Picture:
    """A bar for each of the slowest stages, at its median, with a whisker between its quartiles."""
    stages, whole, ids = _ranked(profile), kernel_total(profile), NodeIds(profile.graph)
    shown, rest, labels = stages[:_MOST_BARS], stages[_MOST_BARS:], _labels(profile)
    longest = max((stage.time.median_ns for stage in shown), default=0) or 1
    reach = max((stage.time.high_ns for stage in shown), default=0) or 1
    unit, scale = style.time_unit(reach)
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
            tooltip = f"{labels[stage]}\n{operators}\n{words}\nmiddle half {_quartiles(time)}{sharing}"
            tags[f"bar{row}"] = Tag(ids(stage.nodes), tooltip)
        axes.set_yticks(range(len(shown)), [style.shorten(labels[stage], 68) for stage in shown])
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, 1.36 * reach / scale), ylim=(len(shown) - 0.4, -0.6))
        axes.set_xlabel(f"{statistic} time ({unit}), with a whisker over the middle half of the runs")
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
    unit, scale = style.time_unit(end)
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
            operators = operator_list(profile.graph, nodes_in(kernel), 12)
            cost = f"{style.duration(kernel.time.median_ns)}, moving {style.byte_size(kernel.bytes_moved)}"
            tags[gid] = Tag(ids(nodes_in(kernel)), f"{kernel.label or kernel.name}\n{operators}\n{cost}")
        labels = [f"thread {thread} · {time / end:.0%} busy" for thread, time in enumerate(busy)]
        axes.set_yticks(range(profile.threads), labels)
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, end / scale), ylim=(profile.threads - 0.45, -0.55))
        axes.set_xlabel(f"time since the start of the run ({unit})")
    caption = "the run closest to the median · darker kernels take longer, and gaps are idle time"
    return Picture.of_figure(figure, "Timeline", tags, caption=caption)


def draw_times(profile: Profile) -> Picture:
    """The authored graph, each operator coloured by its time."""
    operators = operator_times(profile)
    times = {node: own.time.median_ns for node, own in operators.items()}
    longest, whole = max(times.values(), default=0) or 1, kernel_total(profile)
    notes = dict.fromkeys(profile.graph.nodes, "no time of its own")
    for node, time in times.items():
        sign = "≈ " * (not operators[node].measured)
        notes[node] = f"{sign}{style.duration(time)} · {style.percent(time / whole)}"
    return draw_graph(
        profile.graph,
        fills={node: style.heat(time / longest) for node, time in times.items()},
        notes=notes,
        title="Time by operator",
        caption="≈ marks a time apportioned by FLOPs among the operators of one stage",
        legend=[(style.duration(longest * step / 4), style.heat(step / 4)) for step in range(5) if times],
    )


def _ranked(profile: Profile) -> list[StageTime]:
    return sorted(stages_in(profile), key=lambda stage: -stage.time.median_ns)


def _labels(profile: Profile) -> dict[StageTime, str]:
    """Another runtime's stage goes by the operators that do most of their work in it, or by its own name."""
    if all(stage.label for stage in stages_in(profile)):
        return {stage: style.printable(stage.label) for stage in stages_in(profile)}
    work = dict(zip(stages_in(profile), stage_work(profile), strict=True))
    homes: dict[Node, StageTime] = {}
    for stage, amounts in work.items():
        homes |= {
            node: stage for node in amounts if node not in homes or amounts[node] > work[homes[node]][node]
        }
    own = {stage: [node for node in stage.nodes if homes[node] is stage] for stage in work}
    labels = {
        stage: work_label(profile.graph, nodes) if nodes else short_name(stage.name, 60)
        for stage, nodes in own.items()
    }
    uses = Counter(labels.values())
    return {
        stage: label if uses[label] == 1 else short_name(stage.name, 60) for stage, label in labels.items()
    }


def _others(stages: Sequence[StageTime]) -> str:
    return style.plural(len(stages), "faster stage")


def _quartiles(time: Spread) -> str:
    return f"{style.duration(time.low_ns)} – {style.duration(time.high_ns)}"


def _rate(flops: int, time: Spread) -> str:
    return style.quantity(flops * 1e9 / (time.median_ns or 1), "FLOP/s")
