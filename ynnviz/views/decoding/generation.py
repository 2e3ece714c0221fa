"""A generation: its text, the time of each step by part, the bytes that a step reads, and the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ynncore.decoding.costs import OTHER_KERNELS, OUTSIDE, Costs
from ynncore.decoding.generating import Token
from ynncore.performance.roles import OTHER
from ynnviz.views import style
from ynnviz.views.decoding.text import Chip, draw_chips
from ynnviz.views.figures import new_figure
from ynnviz.views.picture import Picture
from ynnviz.views.profile.parts import ROLE_COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ROLE_COLOURS | {OTHER_KERNELS: ROLE_COLOURS[OTHER], OUTSIDE: style.MUTED}
_MOST_PROMPT_CHIPS = 40
_MOST_COLUMNS = 200
_MIB = 1 << 20


def _doubt(probability: float) -> str:
    return style.heat(0.7 * (1 - probability))


def draw_text(words: Sequence[str], tokens: Sequence[Token]) -> Picture:
    """`words` has the text of each token, the prompt's too."""
    given = len(words) - len(tokens)
    first = max(given - _MOST_PROMPT_CHIPS, 0)
    chips = [Chip(f"… {first:,} more", "")] if first else []
    chips += (Chip(words[place], f"prompt, position {place}") for place in range(first, given))
    longest = 2 * float(np.median([token.time_ns for token in tokens] or [1]))
    for token in tokens:
        tooltip = (
            f"id {token.id} at position {token.position}\nprobability {style.percent(token.probability)}\n"
            f"{style.duration(token.time_ns)}{', with the prompt' if token.position == given else ''}"
        )
        bar = min(token.time_ns / longest, 1)
        chips.append(Chip(words[token.position], tooltip, _doubt(token.probability), bar))
    legend = [(f"probability {p:.0%}", _doubt(p)) for p in (1, 0.5, 0.1)]
    legend.append((f"time, up to {style.duration(longest)}", style.BLUE))
    return draw_chips("Text", chips, caption="the prompt is grey", legend=tuple(legend))


def draw_times(costs: Costs) -> Picture:
    """Of many steps, each column is the median of several."""
    columns = np.array_split(np.arange(len(costs.positions)), min(len(costs.positions), _MOST_COLUMNS))
    edges = [*(costs.positions[each[0]] - 0.5 for each in columns), costs.positions[-1] + 0.5]
    usual = float(np.percentile(costs.totals_ns, 90))
    unit, unit_ns = style.time_unit(usual)
    medians = {part: float(np.median(times)) for part, times in costs.times_ns.items() if times.any()}
    with new_figure(9, 2.6) as figure:
        axes, bottom = figure.subplots(), np.zeros(len(columns))
        for part, median in medians.items():
            top = bottom + [np.median(costs.times_ns[part][each]) / unit_ns for each in columns]
            label = f"{part} {style.duration(median)}"
            axes.stairs(top, edges, baseline=bottom, fill=True, color=_COLOURS[part], label=label)
            bottom = top
        axes.set(xlabel="position", ylabel=unit, xlim=(edges[0], edges[-1]))
        axes.set_ylim(0, min(bottom.max(), 2 * usual / unit_ns) * 1.05)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        handles, labels = axes.get_legend_handles_labels()
        axes.legend(handles[::-1], labels[::-1], loc="center left", bbox_to_anchor=(1, 0.5))
    largest = max(medians, key=medians.__getitem__)
    share = style.percent(medians[largest] / sum(medians.values()))
    caption = f"the largest part is {largest}, with {share} of a usual step"
    return Picture.of_figure(figure, "Time of each step", caption=caption)


def draw_bytes(costs: Costs, bytes_per_s: float, context: int | None) -> Picture:
    step_ns, cache = float(np.median(costs.totals_ns)), float(np.median(costs.cache_bytes))
    possible, read = bytes_per_s * step_ns / 1e9, costs.weight_bytes + cache
    with new_figure(9, 2.2) as figure:
        left, right = figure.subplots(1, 2)
        left.barh(1, costs.weight_bytes / _MIB, color=style.BLUE, label="weights")
        own = left.barh(1, cache / _MIB, left=costs.weight_bytes / _MIB, color=style.GREEN, label="cache")
        limit = left.barh(0, possible / _MIB, color=style.GREY)
        left.bar_label(own, [style.byte_size(read)], padding=3)
        left.bar_label(limit, [style.byte_size(possible)], padding=3)
        left.set_yticks([1, 0], ["a step reads", f"memory can give\nin {style.duration(step_ns)}"])
        left.set(title="Bytes for a token", xlabel="MiB", xlim=(0, 1.25 * max(read, possible) / _MIB))
        left.set_ylim(-0.5, 2.1)
        left.legend(loc="upper left", ncols=2, borderpad=0)
        _plot_cache(right, costs, context)
    caption = (
        f"a step reads at {style.percent(read / possible)} of this machine's "
        f"{style.quantity(bytes_per_s, 'B/s')}"
    )
    return Picture.of_figure(figure, "Memory", caption=caption)


def _plot_cache(axes: Axes, costs: Costs, context: int | None) -> None:
    """The line goes on to where the cache outweighs the weights, if the context allows that."""
    length, size = int(costs.positions[-1]), float(costs.cache_bytes[-1])
    per_token = max(size / length, 1)
    end = max(min(1.3 * costs.weight_bytes / per_token, context or np.inf), length)
    axes.axhline(costs.weight_bytes / _MIB, color=style.BLUE)
    axes.annotate("weights", (0, costs.weight_bytes / _MIB), (4, 3), textcoords="offset points")
    axes.plot([length, end], [size / _MIB, end * per_token / _MIB], ":", color=style.GREEN)
    axes.plot([0, length], [0, size / _MIB], "o-", color=style.GREEN, markevery=[1], clip_on=False)
    axes.set(
        title=f"The cache grows by {style.byte_size(per_token)} a token", xlabel="position", ylabel="MiB"
    )
    axes.set(xlim=(0, end), ylim=(0, 1.2 * max(costs.weight_bytes, end * per_token) / _MIB))
