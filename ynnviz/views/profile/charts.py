"""Charts of a profile beyond its ranking: the roofline, the totals by type and the spread over runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ynncore.performance.limits import roof_is_too_low
from ynncore.performance.measurement import Measurement, kernel_total, nodes_in
from ynncore.runtime.profiling.times import Profile
from ynnviz.views import style
from ynnviz.views.figures import Tag, new_figure
from ynnviz.views.graph.describe import operator_list
from ynnviz.views.markup import NodeIds
from ynnviz.views.picture import Picture

_WIDTH = 9.6
_MOST_TYPES = 15


def draw_roofline(measurement: Measurement) -> Picture:
    """Each kernel's speed against its arithmetic per byte, under what this machine was measured to do."""
    profile, limits = measurement.profile, measurement.limits
    ids, whole = NodeIds(profile.graph), kernel_total(profile)
    peak, bandwidth = limits.flops_per_s / 1e9, limits.bytes_per_s / 1e9
    points = [
        (kernel, flops / kernel.bytes_moved, flops / kernel.time.median_ns)
        for kernel in sorted(profile.kernels, key=lambda kernel: -kernel.time.median_ns)
        if (flops := sum(stage.flops for stage in kernel.stages))
        and kernel.bytes_moved
        and kernel.time.median_ns
    ]
    ridge, across, speeds = peak / bandwidth, [x for _, x, _ in points], [y for *_, y in points]
    left, right = min([ridge / 10, *across]) / 2, max([ridge * 5, *across]) * 2
    tags = {}
    with new_figure(_WIDTH, 3.5) as figure:
        axes = figure.subplots()
        axes.set(xscale="log", yscale="log", xlim=(left, right))
        axes.set_ylim(min([left * bandwidth, *speeds]) / 1.6, max([peak, *speeds]) * 1.8)
        slope, roof = f"memory {bandwidth:.3g} GB/s", f"peak {peak:.0f} GFLOP/s"
        axes.plot([left, ridge], [left * bandwidth, peak], "--", c=style.INK, lw=1.3, label=slope)
        axes.plot([ridge, right], [peak, peak], c=style.INK, lw=1.3, label=roof)
        figure.legend(loc="outside upper right", ncols=2)  # Dots can lie on either side of both lines.
        for index, (kernel, intensity, speed) in enumerate(points):
            time, gid = kernel.time.median_ns, f"point{index}"
            size = 5 + 16 * (time / whole) ** 0.5
            colour = style.heat(time / points[0][0].time.median_ns)
            axes.plot(intensity, speed, "o", ms=size, mfc=colour, mec=style.MUTED, mew=0.7, gid=gid)
            words = f"{style.duration(time)} · {speed:.3g} GFLOP/s · {intensity:.3g} FLOP/byte"
            operators = operator_list(profile.graph, nodes_in(kernel), 12)
            tags[gid] = Tag(ids(nodes_in(kernel)), f"{kernel.label or kernel.name}\n{operators}\n{words}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        axes.set(xlabel="arithmetic intensity (FLOP per byte moved)", ylabel="speed (GFLOP/s)")
        axes.grid()
    caption = (
        f"on {style.plural(profile.threads, 'thread')} · larger, darker kernels take longer · "
        "one whose data stays in the cache can beat the memory line"
    )
    if roof_is_too_low(measurement):
        caption += " · a kernel beats the roof, so that is too low to be true: the machine was busy"
    return Picture.of_figure(figure, "Roofline", tags, caption=caption)


def draw_types(measurement: Measurement) -> Picture:
    """The time of all operators of each type, split into what was measured and what was apportioned."""
    kinds: dict[str, list[float]] = {}
    for node, own in measurement.operators.items():
        kinds.setdefault(node.operator.label, [0, 0])[not own.measured] += own.time.median_ns
    ranked = sorted(kinds.items(), key=lambda kind: -sum(kind[1]))[:_MOST_TYPES]
    longest, whole = max([1, *(sum(times) for _, times in ranked)]), kernel_total(measurement.profile)
    (unit, scale), ids, tags = style.time_unit(longest), NodeIds(measurement.profile.graph), {}
    fills = {"measured": style.BLUE, "apportioned": style.tint(style.SKY, 0.6)}
    with new_figure(_WIDTH, 0.85 + 0.23 * max(len(ranked), 1)) as figure:
        axes = figure.subplots()
        for row, (label, times) in enumerate(ranked):
            nodes = [node for node in measurement.operators if node.operator.label == label]
            for (part, fill), time, start in zip(fills.items(), times, (0, times[0]), strict=True):
                axes.barh(row, time / scale, 0.72, start / scale, fc=fill, gid=f"{part}{row}")
                tags[f"{part}{row}"] = Tag(
                    ids(nodes), f"{len(nodes)} × {label}\n{style.duration(time)} {part}"
                )
            words = f"{style.duration(sum(times))} · {style.percent(sum(times) / whole)}"
            axes.text((sum(times) + longest / 70) / scale, row, words, va="center", size=8)
        axes.set_yticks(range(len(ranked)), [style.shorten(label, 30) for label, _ in ranked])
        axes.tick_params(axis="y", length=0)
        axes.set(
            xlim=(0, 1.2 * longest / scale), ylim=(max(len(ranked), 1) - 0.4, -0.6), xlabel=f"time ({unit})"
        )
        figure.legend(axes.patches[:2], list(fills)[: 2 * bool(ranked)], loc="outside upper right", ncols=2)
    return Picture.of_figure(figure, "Time by type", tags)


def draw_spread(rows: Sequence[tuple[str, Profile]]) -> Picture:
    """A dot for each run of each labelled profile, over the median and the middle half."""
    reach = max(
        min(max(profile.samples_ns, default=0), 2 * profile.total.high_ns) or profile.total.high_ns
        for _, profile in rows
    )
    unit, scale = style.time_unit(reach)
    random, beyond = np.random.default_rng(0), 0
    with new_figure(_WIDTH, 0.6 + 0.34 * len(rows)) as figure:
        axes = figure.subplots()
        for row, (_, profile) in enumerate(rows):
            total, samples = profile.total, np.array(profile.samples_ns, float)
            beyond += int(np.count_nonzero(samples > reach))
            samples = samples[:: len(samples) // 200 + 1]
            width = (total.high_ns - total.low_ns) / scale
            axes.barh(row, width, 0.7, total.low_ns / scale, fc=style.SKY, alpha=0.4)
            jitter = random.uniform(-0.25, 0.25, len(samples))
            axes.plot(samples / scale, row + jitter, ".", c=style.SKY, mec=style.BLUE, mew=0.4, ms=5)
            axes.plot([total.median_ns / scale] * 2, [row - 0.4, row + 0.4], c=style.INK, lw=1.4)
        axes.set_yticks(range(len(rows)), [style.shorten(label, 60) for label, _ in rows])
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, 1.04 * (reach or 1) / scale), ylim=(len(rows) - 0.4, -0.6))
        axes.set_xlabel(f"time of a whole run ({unit})")
    caption = "a dot for each run, with the median and the middle half"
    caption += f" · {style.plural(beyond, 'slower run')} beyond the axis" * bool(beyond)
    return Picture.of_figure(figure, "Spread over runs", caption=caption)
