"""What a stage does beyond its loops, each as a small drawing and a few words."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ynncore.ir.write import Write
from ynncore.reports.kernel_facts import StageFacts
from ynncore.reports.short_names import outside
from ynncore.schedule.algorithms.pack_input import PackInput
from ynncore.schedule.algorithms.partial_reduce import PartialReduce
from ynncore.schedule.algorithms.winograd import Winograd
from ynnviz.views import style
from ynnviz.views.scene import Curve, Rectangle, Shape
from ynnviz.views.schedule.kernel.plane import REPEATED
from ynnviz.views.schedule.kernel.words import extra_text
from ynnviz.views.schedule.pieces import RULE, arrow
from ynnviz.views.schedule.shown import ShownSchedule

GLYPH_WIDTH, GLYPH_HEIGHT = 50, 22
_PLAIN, _STRONG = style.wash(style.MUTED, 0.55), style.GREEN
_MOST_INLINED = 2

Glyph = Callable[[float, float], list[Shape]]
"""Takes its top left corner."""


@dataclass(frozen=True)
class Technique:
    text: str
    glyph: Glyph | None = None
    colour: str = style.INK


def techniques(shown: ShownSchedule, stage: StageFacts, scope: str) -> Iterator[Technique]:
    stored, plan = stage.stored, shown.schedule.plans[stage.name]
    least = 1.01 * max(stage.elements.ratio, 1)
    repeated = [(name, count) for name, count in stage.inlined.items() if count.ratio > least]
    for name, count in sorted(repeated, key=lambda pair: -pair[1].ratio)[:_MOST_INLINED]:
        text = f"{outside(name, scope)} is inlined, so never stored."
        text += f" {count.computed:,} computed: {extra_text(count.ratio)}"
        yield Technique(text, _copies(round(count.ratio)), style.VERMILION)
    yield from _of_algorithms(stage)
    if stored.word > 1:
        yield Technique(f"{stored.word} integer products in each lane", _tree(stored.word))
    if isinstance(stored.array, Write):
        yield Technique("writes these into its result, in place")
    elif stored.scan_axis is not None:
        yield Technique("each step reads the one before it")
    if stage.packs_weights and stage.weight_bytes:
        yield Technique(f"{style.byte_size(stage.weight_bytes)} of weights, packed in panels", _panels)
    elif stage.weight_bytes >= shown.schedule.target.l1_bytes or (stage.weight_bytes and stored.reductions):
        yield Technique(f"{style.byte_size(stage.weight_bytes)} of weights", colour=style.MUTED)
    if plan.prefetch:
        yield Technique("fetches ahead", colour=style.MUTED)
    if plan.stream:
        yield Technique("a large result bypasses the cache", colour=style.MUTED)


def _of_algorithms(stage: StageFacts) -> Iterator[Technique]:
    for algorithm in stage.algorithms:
        part = stage.name.removeprefix(algorithm.stage).lstrip(".").rstrip("_0123456789")
        match algorithm, part:
            case Winograd(tile=tile), "spread":
                side = tile + 2
                text = f"each {side}×{side} window becomes {side * side} points"
                yield Technique(text, _transform((side, _PLAIN), (side, _STRONG)))
            case Winograd(tile=tile), "products":
                side = tile + 2
                text = f"{side * side} products for {tile}×{tile} results, not {9 * tile * tile}"
                yield Technique(text, _transform((side, _STRONG), (side, _STRONG)))
            case Winograd(tile=tile), "gathered":
                text = f"{(tile + 2) ** 2} points become {tile}×{tile} results"
                yield Technique(text, _transform((tile + 2, _STRONG), (tile, _PLAIN)))
            case PackInput(width=width), "panels":
                yield Technique(f"copies into panels {width} wide", _panels)
            case PartialReduce(parts=parts), "partial":
                yield Technique(f"{parts} partial results, each of its own run of terms", _parts(parts))
            case PartialReduce(parts=parts), "":
                yield Technique(f"joins {parts} partial results", _tree(parts))


def _grid(x: float, y: float, side: int, fill: str) -> list[Shape]:
    pitch = 3.2
    top = y + (GLYPH_HEIGHT - side * pitch) / 2
    cells = ((row, column) for row in range(side) for column in range(side))
    return [
        Rectangle(x + column * pitch, top + row * pitch, pitch - 0.7, pitch - 0.7, fill)
        for row, column in cells
    ]


def _transform(before: tuple[int, str], after: tuple[int, str]) -> Glyph:
    """A square of cells becomes another."""
    return lambda x, y: [*_grid(x, y, *before), *arrow(x + 20, x + 29, y + 11, 1), *_grid(x + 31, y, *after)]


def _panels(x: float, y: float) -> list[Shape]:
    """The strips of a matrix, and the same strips end to end."""
    fills = [style.wash(_STRONG, opacity) for opacity in (0.9, 0.55, 0.25)]
    strips = [Rectangle(x + 6 * n, y + 6, 5.5, 10, fill) for n, fill in enumerate(fills)]
    packed = [Rectangle(x + 36, y + 7.3 * n, 5.5, 7, fill) for n, fill in enumerate(fills)]
    return [*strips, *arrow(x + 21, x + 32, y + 11, 1), *packed]


def _parts(count: int) -> Glyph:
    """A run of terms cut into parts, each with a total below it."""

    def glyph(x: float, y: float) -> list[Shape]:
        drawn, shapes = min(count, 4), list[Shape]()
        pitch = (GLYPH_WIDTH - 2) / drawn
        for left in (x + n * pitch for n in range(drawn)):
            middle = left + pitch / 2 - 1
            shapes += [Rectangle(left, y + 2, pitch - 2, 5, _PLAIN), _line(middle, y + 7, middle, y + 14)]
            shapes.append(Rectangle(middle - 3, y + 14, 6, 6, _STRONG))
        return shapes

    return glyph


def _tree(count: int) -> Glyph:
    """Several values joined into one."""

    def glyph(x: float, y: float) -> list[Shape]:
        drawn, middle = min(count, 4), x + GLYPH_WIDTH / 2 - 1
        shapes: list[Shape] = [Rectangle(middle - 3, y + 15, 6, 6, _STRONG)]
        for centre in (middle + (n - (drawn - 1) / 2) * 11 for n in range(drawn)):
            shapes += [Rectangle(centre - 3, y + 1, 6, 6, _PLAIN), _line(centre, y + 7, middle, y + 15)]
        return shapes

    return glyph


def _copies(count: int) -> Glyph:
    """The same tensor, several times over."""
    offsets = [4.0 * n for n in range(min(max(count, 2), 3))]
    return lambda x, y: [Rectangle(x + 2 * at, y + at, 30, 13, REPEATED, RULE) for at in offsets]


def _line(x: float, y: float, to_x: float, to_y: float) -> Curve:
    return Curve([(x, y), (x, y), (to_x, to_y), (to_x, to_y)])
