"""The time of each call of a function, and of each function in total."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

from ynncore.graph.node import Node
from ynncore.ops.user.calls import FunctionCall
from ynncore.runtime.profiling.times import Profile
from ynnviz.views import style
from ynnviz.views.figures import Tag, new_figure
from ynnviz.views.markup import NodeIds
from ynnviz.views.picture import Picture

_MOST_ROWS = 40
_SHARED = "shared with operators outside it"


@dataclass(frozen=True)
class CallTime:
    """The summed medians of the stages that hold `nodes`. Those in `shared_ns` hold other operators too."""

    name: str
    nodes: tuple[Node, ...]
    time_ns: float
    shared_ns: float


class FunctionTimes:
    """`totals` gives each function's time by name, and `calls` its calls' times in order.

    A stage in which two calls are fused counts in full for each, and once in their total.
    """

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        nodes: dict[str, list[Node]] = {}
        for node in profile.graph.nodes:
            if isinstance(node.operator, FunctionCall):
                nodes.setdefault(node.operator.kind, []).append(node)
        names = profile.graph.node_names
        self.totals = {name: self._time(name, calls) for name, calls in nodes.items()}
        self.calls = {
            name: [self._time(names[call], [call]) for call in calls] for name, calls in nodes.items()
        }

    def _time(self, name: str, nodes: Collection[Node]) -> CallTime:
        own = set(nodes)
        stages = [s for kernel in self._profile.kernels for s in kernel.stages if not own.isdisjoint(s.nodes)]
        shared = sum(stage.time.median_ns for stage in stages if not own.issuperset(stage.nodes))
        return CallTime(name, tuple(nodes), sum(stage.time.median_ns for stage in stages), shared)

    def _rows(self) -> list[tuple[str, CallTime, bool]]:
        """(label, time, whether it is a total), with the slowest function first."""
        rows = []
        for total in sorted(self.totals.values(), key=lambda each: -each.time_ns):
            count = style.plural(len(total.nodes), "call")
            rows.append((f"{style.shorten(total.name, 40)}, {count}", total, True))
            rows += [(style.shorten(call.name, 40), call, False) for call in self.calls[total.name]]
        return rows

    def draw(self) -> Picture:
        """A bar for each function's total, and under it one for each call."""
        return self._picture

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture as .svg, .png, .pdf or .html."""
        self._picture.save(path)

    @cached_property
    def _picture(self) -> Picture:
        every, ids = self._rows(), NodeIds(self._profile.graph)
        rows = (every if len(every) <= _MOST_ROWS else [row for row in every if row[2]])[:_MOST_ROWS]
        reach, tags = max((time.time_ns for _, time, _ in rows), default=0) or 1, {}
        with new_figure(10, 0.3 + 0.23 * max(len(rows), 1)) as figure:
            axes = figure.subplots()
            for row, (label, time, is_total) in enumerate(rows):
                alone, colour = time.time_ns - time.shared_ns, style.BLUE if is_total else style.SKY
                axes.barh(row, alone, 0.72, fc=colour, gid=f"own{row}")
                axes.barh(row, time.shared_ns, 0.72, left=alone, fc=style.GREY, gid=f"shared{row}")
                axes.text(time.time_ns + reach / 100, row, style.duration(time.time_ns), va="center", size=8)
                tags[f"own{row}"] = tags[f"shared{row}"] = Tag(ids(time.nodes), f"{label}\n{_words(time)}")
            axes.set_yticks(range(len(rows)), [label for label, _, _ in rows])
            for text, (_, _, is_total) in zip(axes.get_yticklabels(), rows, strict=True):
                text.set_fontweight("bold" if is_total else "normal")
            axes.tick_params(length=0)
            axes.spines["bottom"].set_visible(False)
            axes.set(xlim=(0, 1.12 * reach), ylim=(max(len(rows), 1) - 0.4, -0.6), xticks=[])
        legend = [("all calls", style.BLUE), ("one call", style.SKY)]
        legend += [(f"in stages {_SHARED}", style.GREY)] * any(time.shared_ns for _, time, _ in rows)
        caption = "time in total and per call" if rows == every else "time in total; print it for each call"
        return Picture.of_figure(figure, "Functions", tags, caption=caption, legend=tuple(legend))

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {**(self._picture._repr_mimebundle_() if self.totals else {}), "text/plain": repr(self)}

    def __repr__(self) -> str:
        lines = [f"{'  ' * (not is_total)}{label}: {_words(time)}" for label, time, is_total in self._rows()]
        return "\n".join(lines) or "The graph calls no function."


def draw_functions(profile: Profile) -> Picture:
    return FunctionTimes(profile).draw()


def _words(time: CallTime) -> str:
    shared = f" ({style.duration(time.shared_ns)} {_SHARED})" if time.shared_ns else ""
    return style.duration(time.time_ns) + shared
