"""Pictures of measured schedules: side by side, along a parameter, and over a search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from ynncore.tuning.comparison import Result
from ynncore.tuning.search import Search
from ynnviz.views import style
from ynnviz.views.figures import Tag, figure_svg, new_figure
from ynnviz.views.markup import escape
from ynnviz.views.picture import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 9.6
_MEASURES: tuple[tuple[str, Callable[[Result], float], Callable[[float], str]], ...] = (
    ("time", lambda result: result.time.median_ns, style.duration),
    ("peak memory", lambda result: result.peak_bytes, style.byte_size),
    ("bytes moved", lambda result: result.bytes_moved, style.byte_size),
    ("recomputation", lambda result: result.recomputation, "{:.3g}×".format),
)


def table_of(heading: str, results: Sequence[Result]) -> list[list[str]]:
    """A header and a row for each result, as text."""
    fastest = max(min(result.time.median_ns for result in results), 1)
    rows = [[heading, "time", "vs fastest", *(title for title, _, _ in _MEASURES[1:]), "outputs"]]
    for result in results:
        time, *others = (words(value(result)) for _, value, words in _MEASURES)
        verdict = "equal" if not result.difference else "agree" if result.agrees else "DIFFER"
        verdict += f" ({result.difference:.0e})" * bool(result.difference)
        label = style.shorten(style.printable(result.label), 48)
        rows.append([label, time, f"{result.time.median_ns / fastest:.2f}×", *others, verdict])
    return rows


def _with_table(figure: Figure, title: str, rows: list[list[str]], caption: str) -> Picture:
    def row(cells: list[str], tag: str) -> str:
        sides = ("left", *("right",) * (len(cells) - 1))
        return "".join(
            f'<{tag} style="text-align:{side};padding:2px 10px">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )

    lines = "".join(f"<tr>{row(cells, 'td' if number else 'th')}</tr>" for number, cells in enumerate(rows))
    svg = figure_svg(figure, {})
    body = f'<table style="border-collapse:collapse;margin:4px 0">{lines}</table>'
    body += f'<div class="yv-canvas">{svg}</div>'
    return Picture(title, svg, lambda: figure, caption=caption, body=body)


def draw_comparison(results: Sequence[Result], caption: str) -> Picture:
    """A panel of bars for each measure, with the fastest schedule in green."""
    fastest = min(results, key=lambda result: result.time.median_ns)
    colours = [
        style.VERMILION if not each.agrees else style.GREEN if each is fastest else style.SKY
        for each in results
    ]
    rows = table_of("schedule", results)
    with new_figure(_WIDTH, 0.45 + 0.3 * len(results)) as figure:
        panels = figure.subplots(1, len(_MEASURES), sharey=True)
        for axes, (title, value, words) in zip(panels, _MEASURES, strict=True):
            values = list(map(value, results))
            bars = axes.barh(range(len(results)), values, 0.68, color=colours)
            axes.bar_label(bars, list(map(words, values)), padding=3, size=8)
            axes.set(xlim=(0, 1.42 * (max(values) or 1)), xticks=[])
            axes.set_title(title, loc="left", size=9)
            axes.spines["bottom"].set_visible(False)
            axes.tick_params(axis="y", length=0)
        panels[0].set_yticks(range(len(results)), [style.shorten(row[0], 28) for row in rows[1:]])
        panels[0].set_ylim(len(results) - 0.5, -0.5)
    return _with_table(figure, "Schedules", rows, caption)


def draw_sweep(name: str, values: Sequence[Any], results: Sequence[Result], caption: str) -> Picture:
    """Time, with its middle half, then memory and recomputation, against the parameter."""
    is_numeric = all(isinstance(value, Real) for value in values)
    order = sorted(range(len(values)), key=lambda index: values[index] if is_numeric else index)
    places = [float(values[index]) if is_numeric else index for index in order]
    ordered = [results[index] for index in order]
    unit, scale = style.time_unit(max(result.time.median_ns for result in results))
    bytes_unit, bytes_scale = (
        ("MiB", 1 << 20) if max(r.peak_bytes for r in results) >> 21 else ("KiB", 1 << 10)
    )
    titles = (f"time ({unit})", f"peak memory ({bytes_unit})", "recomputation")
    best = min(range(len(ordered)), key=lambda index: ordered[index].time.median_ns)
    with new_figure(_WIDTH, 2.7) as figure:
        time, memory, repeats = panels = figure.subplots(1, 3, sharex=True, width_ratios=(2, 1, 1))
        low, middle, high = (
            [getattr(result.time, part) / scale for result in ordered]
            for part in ("low_ns", "median_ns", "high_ns")
        )
        time.fill_between(places, low, high, color=style.SKY, alpha=0.35, lw=0)
        time.plot(places, middle, "o-", c=style.BLUE, ms=4)
        time.plot(places[best], middle[best], "o", c=style.GREEN, ms=9)
        memory.plot(
            places, [result.peak_bytes / bytes_scale for result in ordered], "o-", c=style.ORANGE, ms=4
        )
        repeats.plot(places, [result.recomputation for result in ordered], "o-", c=style.PURPLE, ms=4)
        if is_numeric and places[0] > 0 and places[-1] > 12 * places[0]:
            time.set_xscale("log")
            time.minorticks_off()
        for axes, title in zip(panels, titles, strict=True):
            axes.set(xlabel=style.shorten(style.printable(name), 40), ylim=(0, 1.08 * axes.get_ylim()[1]))
            axes.set_title(title, loc="left", size=9)
            axes.grid()
        shown = slice(None, None, -(-len(places) // 8))
        time.set_xticks(places[shown], [style.shorten(style.printable(r.label), 8) for r in ordered[shown]])
    return _with_table(figure, "Sweep", table_of(name, results), caption)


def draw_search(search: Search) -> Picture:
    """A dot for each trial, under the line of the best time so far."""
    trials, tags = search.trials, {}
    reach = min(max(trial.time_ns for trial in trials), 2.5 * trials[0].time_ns)
    unit, scale = style.time_unit(reach)
    with new_figure(_WIDTH, 2.6) as figure:
        axes = figure.subplots()
        seconds = [trial.seconds for trial in trials]
        axes.step(seconds, [trial.best_ns / scale for trial in trials], where="post", c=style.INK, lw=1.2)
        for number, trial in enumerate(trials):
            colour = style.GREEN if trial.kept else style.GREY if number else style.BLUE
            marker = "o" if trial.time_ns <= reach else "^"
            axes.plot(
                trial.seconds, min(trial.time_ns, reach) / scale, marker, c=colour, gid=f"trial{number}"
            )
            moves = [repr(move[-1]) for move in (trial.kept or trial.tried)[:8]] or ["the start"]
            tags[f"trial{number}"] = Tag((), "\n".join((style.duration(trial.time_ns), *moves)))
        axes.set(xlabel="seconds into the search", ylabel=f"time ({unit})", xlim=(0, None))
        axes.set_ylim(0, 1.1 * reach / scale)
        axes.grid()
    outcome = f"{style.duration(search.start_ns)} to {style.duration(search.final_ns)}"
    if search.final_ns == search.start_ns:
        outcome = f"none was faster than the starting {style.duration(search.start_ns)}"
    legend = (("start", style.BLUE), ("a change was kept", style.GREEN), ("dropped", style.GREY))
    caption = f"{style.plural(len(trials) - 1, 'trial')} · {outcome}"
    return Picture.of_figure(figure, "Tuning", tags, caption=caption, legend=legend)
