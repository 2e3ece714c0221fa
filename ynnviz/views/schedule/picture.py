"""A schedule's picture: the map of its kernels, and below it one of them opened.

In HTML each box of the map is a radio button that shows its kernel, so the picture needs no script.
"""

from __future__ import annotations

from collections.abc import Sequence

from ynnviz.views import markup
from ynnviz.views.markup import escape, node_attribute
from ynnviz.views.picture import Picture
from ynnviz.views.schedule.boxes import box_tooltip
from ynnviz.views.schedule.levels import levels_html
from ynnviz.views.schedule.opened import WIDTH, opened_kernels
from ynnviz.views.schedule.overview import Overview
from ynnviz.views.schedule.pieces import Drawing, Piece, column, heading
from ynnviz.views.schedule.shown import ShownSchedule

MOST_OPENED = 64
"""How many kernels one picture holds ready to open, the costliest first."""
_MOST_WITH_CODE = 16
_MARGIN = 14


def draw_schedule(shown: ShownSchedule, kernel: int | None = None) -> Picture:
    """With `kernel` open, or else the one that is most worth a look."""
    kernel = shown.highlight if kernel is None else kernel
    opened = opened_kernels(shown, shown.opened_with(kernel))
    body = _together(shown, opened) if shown.is_small else _to_choose_from(shown, kernel, opened)
    scene = on_a_slide(shown, kernel, opened).scene()
    return Picture.of_scene(scene, "Schedule", caption=shown.caption, body=scoped(body))


def on_a_slide(shown: ShownSchedule, kernel: int, opened: Piece) -> Piece:
    """The title, the map and the opened kernel as one drawing."""
    overview = Overview(shown, WIDTH, kernel, () if shown.is_small else [kernel])
    return with_margin(column([heading("Schedule", shown.caption, WIDTH, 16), overview.piece, opened], 12))


def with_margin(piece: Piece) -> Piece:
    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        piece.paint(drawing, x + _MARGIN, y + _MARGIN, piece.height)

    return Piece(piece.width + 2 * _MARGIN, piece.height + 2 * _MARGIN, paint)


def scoped(body: str) -> str:
    """HTML that has the styles of schedules' pictures, which reach nothing outside it."""
    return f'<div class="yv-schedule"><style>{markup.asset("schedule.css")}</style>{body}</div>'


def drawing_html(piece: Piece, drawing: Drawing | None = None) -> str:
    """Every drawing shrinks by as much as the widest would, so their text is of one size."""
    scene = piece.scene(drawing)
    share = min(scene.width / (WIDTH + 4), 1)
    return f'<div class="yv-drawing" style="width:min({scene.width:.0f}px,{share:.2%})">{scene.svg()}</div>'


def kernel_html(shown: ShownSchedule, kernel: int, has_code: bool = True, opened: Piece | None = None) -> str:
    """One kernel opened, and its deeper levels."""
    kernels = shown.opened_with(kernel)
    return drawing_html(opened or opened_kernels(shown, kernels)) + levels_html(shown, kernels, has_code)


def _together(shown: ShownSchedule, opened: Piece) -> str:
    return drawing_html(Overview(shown, WIDTH, 0).piece) + kernel_html(shown, 0, opened=opened)


def _to_choose_from(shown: ShownSchedule, kernel: int, opened: Piece) -> str:
    overview = Overview(shown, WIDTH, kernel)
    offered = [kernel if kernel in stop.kernels else stop.kernels[0] for stop, _ in overview.kernel_areas()]
    ranked = sorted(offered, key=lambda each: (each != kernel, -shown.times_ns[each]))
    panels = {
        each: kernel_html(shown, each, rank < _MOST_WITH_CODE, opened if each == kernel else None)
        for rank, each in enumerate(ranked[:MOST_OPENED])
    }
    for each in ranked[MOST_OPENED:]:
        call = escape(f".draw(open={shown.stages_in(each)[-1]!r})")
        panels[each] = f'<p class="yv-note">A schedule\'s <code>{call}</code> opens this kernel.</p>'
    return map_form(overview, kernel, [f'<div class="yv-opened">{panels[each]}</div>' for each in offered])


def map_form(overview: Overview, kernel: int | None, panels: Sequence[str] = ()) -> str:
    """The map, with a radio button over each box, followed by that box's panel if there are any.

    A button's `value` lists the kernels that its box stands for.
    """
    scene, shown = overview.piece.scene(), overview.shown
    unit = f"min(1px,100cqw/{WIDTH + 4})"
    parts = [
        f'<div class="yv-drawing" style="width:calc({scene.width:.0f}*var(--yv-unit))">{scene.svg()}</div>'
    ]
    for number, (stop, area) in enumerate(overview.kernel_areas()):
        place = {"x": area.x + 2, "y": area.y + 2, "w": area.width, "h": area.height}
        nodes = node_attribute(shown.ids(shown.stages_in(stop.kernels[0])))
        parts.append(
            f'<input type="radio" name="kernel" value="{" ".join(map(str, stop.kernels))}"{nodes} '
            f'aria-label="{escape(shown.title(stop.kernels[0]))}" title="{escape(box_tooltip(shown, stop))}" '
            f'style="{";".join(f"--yv-{name}:{value:.1f}" for name, value in place.items())}"'
            f"{' checked' if kernel in stop.kernels else ''}>{panels[number] if panels else ''}"
        )
    return f'<form data-lm-suppress-shortcuts="true" style="--yv-unit:{unit}">{"".join(parts)}</form>'
