"""The pictures of the convention detective, of a repair, and of the search for layers to keep in float."""

from __future__ import annotations

from typing import Any

from ynncore.text import byte_size, plural, quoted
from ynnviz.debug.compare.conventions import Detection
from ynnviz.debug.compare.diagnose.repair import Repair
from ynnviz.debug.compare.keep_in_float import FloatSearch
from ynnviz.views import style
from ynnviz.views.figures import Tag, new_figure
from ynnviz.views.graph import describe
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.table import Row, draw_table

_MOST_CANDIDATES = 20


def draw_detection(detection: Detection) -> Picture:
    rows = [
        Row((*one.choices.values(), f"{one.wrong:,}"), None if one.wrong else style.tint(style.GREEN, 0.3))
        for one in detection.candidates[:_MOST_CANDIDATES]
    ]
    headings = (*detection.candidates[0].choices, f"wrong of {detection.elements:,}")
    return draw_table("Conventions", headings, rows, numeric=(len(headings) - 1,), caption=detection.verdict)


def draw_repair(repair: Repair) -> Page:
    rows = [
        Row(
            (
                describe.short_name(step.name),
                step.cause,
                step.remedy,
                *(f"{a:.3g} → {b:.3g}" for a, b in errors),
            )
        )
        for step in repair.steps
        for errors in [((step.before, step.after), (step.output_before, step.output_after))]
    ]
    headings = ("layer", "cause", "remedy", "layer's error", "outputs' error")
    left = quoted(map(describe.short_name, repair.remaining), most=4)
    caption = f"still at fault, with no remedy that helps: {left}" if repair.remaining else "no fault remains"
    facts = (
        ("error before", f"{repair.before:.3g}"),
        ("error after", f"{repair.after:.3g}"),
        ("remedies", f"{len(rows):,}"),
    )
    return Page("Repair", (draw_table("Remedies", headings, rows, numeric=(3, 4), caption=caption),), facts)


def draw_search(search: FloatSearch[Any]) -> Picture:
    tags, timed = {}, all(trial.time_ns is not None for trial in search.trials)
    ends = {0: ("^", "none in float"), len(search.trials) - 1: ("s", "all in float")}
    with new_figure(7, 3.2) as figure:
        axes = figure.subplots()
        for place, trial in enumerate(search.trials):
            chosen = trial.keep == search.keep
            colour = style.GREEN if chosen else style.SKY if trial.error <= search.budget else style.GREY
            x = trial.time_ns or 0 if timed else len(trial.keep)
            size = byte_size(trial.bytes)
            marker, role = ends.get(place, ("o", "chosen" if chosen else ""))
            axes.plot(
                x,
                trial.error,
                marker,
                color=colour,
                ms=9 if role else 6,
                zorder=3 if role else 2,
                label=f"{role}, {size}" if role else None,
                gid=f"trial{place}",
                clip_on=False,
            )
            kept = ", ".join(map(describe.short_name, trial.keep[:6])) or "nothing"
            tags[f"trial{place}"] = Tag(
                (), f"error {trial.error:.3g}, {size}\nin float: {kept}{', …' if trial.keep[6:] else ''}"
            )
        axes.axhline(search.budget, color=style.VERMILION, lw=1, ls="--", label="budget")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.margins(0.1, 0.15)
        axes.set(xlabel="measured time" if timed else "operators in float", ylabel=search.measure)
        axes.set_ylim(0)
        if timed:
            axes.xaxis.set_major_formatter(lambda ns, _: style.duration(ns))
    legend = (("chosen", style.GREEN), ("within budget", style.SKY), ("over", style.GREY))
    in_float = plural(len(search.keep), "operator")
    caption = f"error {search.error:.3g} with {in_float} in float, and {byte_size(search.bytes)} of weights"
    return Picture.of_figure(
        figure, "Error against time" if timed else "Error", tags, caption=caption, legend=legend
    )
