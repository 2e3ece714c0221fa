"""Positions for boxes and arrows: Graphviz ranks them, and a tall result is folded into columns."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ynnviz.views.scene import Point, Rectangle

_MARGIN = 12
_RANK_GAP = 20
_GUTTER = 36
_PAGE_WIDTH = 1060
_COLUMN_HEIGHT = 520
ARROWHEAD = 6


@dataclass(frozen=True)
class LayoutProblem:
    """All that a layout depends on: sizes, arrows, and which frame holds each box and each frame.

    A tall drawing is folded into columns as far as `page_width` allows.
    """

    sizes: tuple[Point, ...]
    arrows: tuple[tuple[int, int], ...]
    box_frames: tuple[int | None, ...]
    frame_parents: tuple[int | None, ...]
    page_width: float = _PAGE_WIDTH


@dataclass(frozen=True)
class GraphLayout:
    """Each arrow is a Bézier curve's points, followed by the tip of its head. `gutters` part columns."""

    width: float
    height: float
    boxes: Sequence[Rectangle]
    frames: Sequence[Rectangle]
    arrows: Sequence[Sequence[Point]]
    gutters: Sequence[float] = ()


@lru_cache(maxsize=64)
def lay_out(plan: LayoutProblem) -> GraphLayout:
    """Cached, so that drawing a graph again in other colours costs no second layout."""
    return _in_columns(_ranked(plan), plan)


def _dot(plan: LayoutProblem) -> str:
    """Boxes have fixed sizes and no text, which keeps Graphviz quick and away from fonts."""
    import graphviz

    effort = {"nslimit": "2", "nslimit1": "2", "mclimit": "0.2"} if len(plan.arrows) > 600 else {}
    root = graphviz.Digraph(
        graph_attr={"ranksep": f"{_RANK_GAP / 72:.3f}", "nodesep": "0.25", **effort},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowsize": str(ARROWHEAD / 10)},
    )
    frames = [
        graphviz.Digraph(f"cluster{i}", graph_attr={"margin": "22"}) for i in range(len(plan.frame_parents))
    ]
    for box, ((width, height), frame) in enumerate(zip(plan.sizes, plan.box_frames, strict=True)):
        holder = root if frame is None else frames[frame]
        holder.node(str(box), width=f"{width / 72:.3f}", height=f"{height / 72:.3f}")
    for inner, parent in reversed(list(zip(frames, plan.frame_parents, strict=True))):
        (root if parent is None else frames[parent]).subgraph(inner)
    for arrow, (tail, head) in enumerate(plan.arrows):
        root.edge(
            str(tail), str(head), id=str(arrow), weight="8" if head == tail + 1 else "1"
        )  # A straight spine.
    return str(root.source)


def _ranked(plan: LayoutProblem) -> GraphLayout:
    import pygraphviz

    drawn = json.loads(pygraphviz.AGraph(string=_dot(plan)).draw(format="json0", prog="dot"))
    *_, width, height = map(float, drawn["bb"].split(","))
    objects = {item["name"]: item for item in drawn.get("objects", ())}
    # A wide drawing scrolls from the left, so it is mirrored if its first box lies to the right.
    mirrored = width > _PAGE_WIDTH and float(objects["0"]["pos"].split(",")[0]) > width / 2

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return width - float(x) if mirrored else float(x), height - float(y)

    boxes, frames, arrows = [], [], []
    for box, (box_width, box_height) in enumerate(plan.sizes):
        x, y = point(objects[str(box)]["pos"])
        boxes.append(Rectangle(x - box_width / 2, y - box_height / 2, box_width, box_height))
    for frame in range(len(plan.frame_parents)):
        left, bottom, right, top = map(float, objects[f"cluster{frame}"]["bb"].split(","))
        frames.append(
            Rectangle(width - right if mirrored else left, height - top, right - left, top - bottom)
        )
    for edge in sorted(drawn.get("edges", ()), key=lambda edge: int(edge["id"])):
        tip, *curve = map(point, edge["pos"].split())
        arrows.append([*curve, tip])
    return GraphLayout(width, height, boxes, frames, arrows)


def _cuts(layout: GraphLayout, plan: LayoutProblem) -> list[float]:
    """The heights at which a horizontal line meets nothing but one arrow between neighbouring ranks."""
    spans = [(box.y, box.y + box.height) for box in (*layout.boxes, *layout.frames)]
    gaps = [
        (layout.boxes[tail].y + layout.boxes[tail].height, layout.boxes[head].y) for tail, head in plan.arrows
    ]
    tops, bottoms = np.sort(np.array(spans + gaps).reshape(-1, 2), axis=0).T
    middles = np.array([(top + bottom) / 2 for top, bottom in gaps if bottom - top < 2 * _RANK_GAP])
    crossed = np.searchsorted(tops, middles) - np.searchsorted(bottoms, middles)
    return sorted(middles[crossed == 1].tolist())


def _in_columns(layout: GraphLayout, plan: LayoutProblem) -> GraphLayout:
    cuts = _cuts(layout, plan)
    most = min(int(-(-layout.height // _COLUMN_HEIGHT)), len(cuts) + 1, 6)
    for count in range(most, 1, -1):
        targets = (layout.height * column / count for column in range(1, count))
        folded = _folded(layout, sorted({min(cuts, key=lambda cut: abs(cut - y)) for y in targets}))
        if folded.width <= plan.page_width and folded.height < 0.8 * layout.height:
            return folded
    return _folded(layout, [])


def _folded(layout: GraphLayout, cuts: Sequence[float]) -> GraphLayout:
    """The bands between the cuts, side by side."""
    corners = [(x, box.y) for box in (*layout.boxes, *layout.frames) for x in (box.x, box.x + box.width)]
    across: list[list[float]] = [[] for _ in range(len(cuts) + 1)]
    for x, y in (*corners, *(point for arrow in layout.arrows for point in arrow)):
        across[bisect_right(cuts, y)].append(x)
    shifts, gutters, left = [], [], float(_MARGIN)
    for xs, top in zip(across, (-_RANK_GAP / 2 * bool(cuts), *cuts), strict=True):
        shifts.append((left - min(xs, default=0), _MARGIN - top))
        left += max(xs, default=0) - min(xs, default=0) + _GUTTER
        gutters.append(left - _GUTTER / 2)

    def moved(x: float, y: float) -> Point:
        right, down = shifts[bisect_right(cuts, y)]
        return x + right, y + down

    def placed(box: Rectangle) -> Rectangle:
        x, y = moved(box.x, box.y)
        return replace(box, x=x, y=y)

    def routed(arrow: Sequence[Point]) -> list[Point]:
        column = bisect_right(cuts, arrow[0][1])
        if column == bisect_right(cuts, arrow[-1][1]):
            return [moved(*point) for point in arrow]
        start, tip, gutter = moved(*arrow[0]), moved(*arrow[-1]), gutters[column]
        low, high = start[1] + 14, _MARGIN - 8
        turns = [(start[0], low), (gutter, low), (gutter, high), (tip[0], high)]
        return [*_rounded([start, *turns, (tip[0], tip[1] - ARROWHEAD)]), tip]

    boxes, frames = list(map(placed, layout.boxes)), list(map(placed, layout.frames))
    height = max((box.y + box.height for box in (*boxes, *frames)), default=0) + _MARGIN + 8 * bool(cuts)
    return GraphLayout(
        left - _GUTTER + _MARGIN, height, boxes, frames, list(map(routed, layout.arrows)), gutters[:-1]
    )


def _rounded(corners: Sequence[Point]) -> list[Point]:
    """A Bézier curve along a line of right angles."""

    def towards(start: Point, end: Point) -> Point:
        share = min(0.5, 7 / max(abs(end[0] - start[0]) + abs(end[1] - start[1]), 1))
        return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share

    points = [corners[0]]
    for (before, corner), after in zip(pairwise(corners), corners[2:], strict=False):
        entry = towards(corner, before)
        points += [entry, entry, entry, corner, corner, towards(corner, after)]
    return points + [corners[-1]] * 3
