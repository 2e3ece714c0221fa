"""A figure added up over the parts of a model: in words, as an icicle chart, and beside its source lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.performance.parts import Part, by_line, by_module, by_role
from ynncore.performance.roles import OTHER, ROLES
from ynnviz.views import style
from ynnviz.views.markup import NodeIds
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width
from ynnviz.views.table import Row, draw_table

Amounts = Mapping[Node, float]
_HUES = (*style.THREADS, "#e377c2", style.YELLOW, style.GREY)
ROLE_COLOURS = {role: style.tint(hue, 0.45) for role, hue in zip(ROLES, _HUES, strict=True)}
_WIDTH, _ROW, _FONT = 940, 24, 11.5
_MOST_LEVELS = 4
_NARROWEST = 2
_LEAST_SHARE = 0.01
_MOST_NAMED = 3
_MOST_LINES = 60


def roles_text(graph: Graph, amounts: Amounts, unit: Callable[[float], str]) -> list[str]:
    """A line for each role that has a hundredth of the amount, with the modules that have most of it."""
    root, lines = by_role(graph), []
    whole = root.total(amounts)
    for role in root.ranked(amounts):
        if (amount := role.total(amounts)) >= _LEAST_SHARE * whole:
            where = _where(role, amounts, whole)
            lines.append(f"{unit(amount):>10} {style.percent(amount / whole):>5}  {role.name:<14} {where}")
    return lines


def roles_summary(root: Part, amounts: Amounts) -> str:
    """Such as "feed-forward 52%, attention 31%"."""
    whole = root.total(amounts)
    shares = ((part.name, part.total(amounts) / whole) for part in root.ranked(amounts)[:4])
    return ", ".join(f"{style.shorten(name, 30)} {style.percent(share)}" for name, share in shares)


def _where(role: Part, amounts: Amounts, whole: float) -> str:
    """Such as "layers.*.mlp: up_proj 17%, down_proj 16%"."""
    parts, scope = role.ranked(amounts), ""
    if parts[0].children and parts[0].total(amounts) > 0.95 * role.total(amounts):
        parts, scope = parts[0].ranked(amounts), f"{style.shorten(parts[0].path, 40)}: "
    shares = (
        f"{style.shorten(p.name, 32)} {style.percent(p.total(amounts) / whole)}" for p in parts[:_MOST_NAMED]
    )
    return scope + ", ".join(shares) + (", …" if len(parts) > _MOST_NAMED else "")


def draw_parts(
    graph: Graph, amounts: Amounts, unit: Callable[[float], str], title: str, modules: bool = False
) -> Picture:
    """An icicle chart: each part is as wide as its share, with its own parts beneath it."""
    roles, ids = by_role(graph), NodeIds(graph)
    root, role_of = (
        by_module(graph) if modules else roles,
        {n: r.name for r in roles.children for n in r.nodes},
    )
    whole, groups, levels = root.total(amounts) or 1, [], 1
    for part, level, start in _placed(root, amounts, 0, 0, whole * _NARROWEST / _WIDTH):
        amount, levels = part.total(amounts), max(levels, level + 1)
        x, y, width = _WIDTH * start / whole, level * _ROW, _WIDTH * amount / whole
        fill, share = ROLE_COLOURS[_main_role(part, role_of, amounts)], style.percent(amount / whole)
        shapes: list[Shape] = [Rectangle(x, y, width - 1, _ROW - 1, fill, radius=2)]
        labels = (f"{style.shorten(part.name, 60)} {share}", style.shorten(part.name, 24))
        if label := next((each for each in labels if text_width(each, _FONT, not level) + 9 < width), None):
            shapes.append(Text(x + 5, y + 16, label, _FONT, style.ink_on(fill), not level))
        groups.append(Group(shapes, ids(part.nodes), f"{part.path}\n{unit(amount)} · {share}"))
    legend = tuple((role.name, ROLE_COLOURS[role.name]) for role in roles.ranked(amounts))
    scene = Scene(_WIDTH, levels * _ROW, groups)
    return Picture.of_scene(scene, title, caption=roles_summary(roles, amounts), legend=legend)


def _placed(
    parent: Part, amounts: Amounts, level: int, start: float, least: float
) -> Iterator[tuple[Part, int, float]]:
    """Each part that is wide enough to see, with its level and the amount to its left."""
    for part in parent.ranked(amounts) if level < _MOST_LEVELS else ():
        if part.total(amounts) < least:
            return
        yield part, level, start
        yield from _placed(part, amounts, level + 1, start, least)
        start += part.total(amounts)


def _main_role(part: Part, role_of: Mapping[Node, str], amounts: Amounts) -> str:
    """The role that has nearly all of a part's amount, if one has."""
    totals = dict.fromkeys(ROLES, 0.0)
    for node in part.nodes:
        totals[role_of[node]] += amounts.get(node, 0)
    role = max(totals, key=totals.__getitem__)
    return role if totals[role] > 0.8 * sum(totals.values()) else OTHER


def draw_source(graph: Graph, times: Amounts) -> Picture:
    """The lines that made the graph, in their order, each with its time. Of many, the slowest."""
    lines, ids, whole = by_line(graph), NodeIds(graph), sum(times.values()) or 1
    totals = {line: sum(times.get(node, 0) for node in nodes) for line, nodes in lines.items()}
    slowest = set(sorted(totals, key=lambda line: -totals[line])[:_MOST_LINES])
    longest = max(totals.values(), default=0) or 1
    rows = [
        Row(
            (style.duration(ns), style.percent(ns / whole), f"{line.file}:{line.number}", line.text),
            style.heat(0.6 * ns / longest) if ns else None,
            nodes=ids(lines[line]),
            tooltip=style.plural(len(lines[line]), "operator"),
        )
        for line, ns in totals.items()
        if line in slowest
    ]
    caption = "a line's time is that of all its calls" if rows else "the model's file names no source lines"
    return draw_table("Time by line", ("time", "share", "line", "source"), rows, (0, 1), caption=caption)
