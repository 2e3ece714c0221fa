"""A stage's card: its label, its tensor, its own loops, and what it costs."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.ir.write import Write
from ynncore.ops.control.operators import ControlCall
from ynncore.reports.kernel_facts import KernelFacts, LoopFacts, StageFacts
from ynncore.reports.short_names import outside
from ynnviz.views import style
from ynnviz.views.graph.describe import FAMILY_COLOURS, operator_list
from ynnviz.views.profile.words import time_and_limit_text
from ynnviz.views.scene import Rectangle, Shape, Text, text_width
from ynnviz.views.schedule.kernel import plane, words
from ynnviz.views.schedule.kernel.axes import AxisRoles, stage_roles
from ynnviz.views.schedule.kernel.techniques import GLYPH_HEIGHT, GLYPH_WIDTH, Technique, techniques
from ynnviz.views.schedule.pieces import (
    LINE,
    RULE,
    SMALL,
    TIME,
    Drawing,
    Piece,
    column,
    fitted,
    frame,
    highlight,
    key_of,
    wrapped,
)
from ynnviz.views.schedule.shown import ShownSchedule

LOOP_COLOURS = {
    "parallel": style.PURPLE,
    "serial": style.GREY,
    "unrolled": style.GREEN,
    "vector": style.GREEN,
}
_PADDING = 7
_TITLE_SIZE, _TITLE_LINE = 12, 15
_PLANE_HEIGHT = 76
_INDENT = 4
_LINE = LINE - 1


def stage_card(
    shown: ShownSchedule, kernel: KernelFacts, stage: StageFacts, scope: str, width: float
) -> Piece:
    """Names are given without `scope`. Data enters and leaves at the middle of the tensor."""
    label, inner = shown.labels[stage.name], width - 2 * _PADDING
    roles = stage_roles(stage, plane.cut_axes(stage))
    title = wrapped(outside(label.text, scope), inner, _TITLE_SIZE, True)[:3]
    head = len(title) * _TITLE_LINE + 7
    parts = [_tensor(stage, roles, inner), *(_note(note, inner) for note in _counts(kernel, stage, roles))]
    if runs := _runs(shown, stage):
        parts.append(_loops(shown, stage, runs, roles, inner))
    if kernel.kernel.call is None:
        parts += (_note(note, inner) for note in techniques(shown, stage, scope))
    if reached := shown.reached(shown.kernel_of[stage.name], stage.name):
        parts.append(_time(time_and_limit_text(reached), reached.share, inner))
    elif shown.is_editable:
        parts.append(_time("not measured yet", 0, inner))
    body, key = column(parts, 4), key_of("stage", stage.name)
    operators = operator_list(shown.schedule.graph, label.nodes, 12)
    tooltip = f"{label.text}\n{operators}\ndirectives call it '{stage.name}'"

    def paint(drawing: Drawing, x: float, y: float, height: float) -> None:
        shapes: list[Shape] = [Rectangle(x, y, width, height, style.CARD, RULE, 6)]
        shapes.append(Rectangle(x, y, width, head, style.wash(FAMILY_COLOURS[label.family], 0.18), radius=6))
        for number, line in enumerate(title, 1):
            shapes.append(Text(x + _PADDING, y + number * _TITLE_LINE, line, _TITLE_SIZE, bold=True))
        drawing.add(shapes, "card", shown.ids([stage.name]), tooltip, key)
        if key in shown.marked:
            drawing.add([highlight(x, y, width, height)], "difference")
        body.paint(drawing, x + _PADDING, y + head + 2, body.height)

    level = head + 2 + parts[0].entry
    return Piece(width, head + 2 + body.height + _PADDING, paint, level, level)


def _tensor(stage: StageFacts, roles: AxisRoles, width: float) -> Piece:
    top = LINE + 7
    caption = fitted(f"{words.shape_text(stage.shape)} · {stage.stored.array.dtype}", width, SMALL)

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        tensor = plane.Plane.within(stage.shape, roles, Rectangle(x, y + top, width - 5, _PLANE_HEIGHT))
        drawing.add([Text(x, y + 11, caption, SMALL, style.MUTED), *tensor.back()], "detail")
        drawing.add(plane.shares(tensor, stage), "shares")
        drawing.add(tensor.front(), "detail")
        drawing.add(plane.present(tensor, stage), "present")
        drawing.add(plane.thread_names(tensor, stage), "detail")
        if not isinstance(stage.stored.array, Write):  # That one's drawing is of the values written.
            tensor.register(drawing, stage.name)

    return Piece(width, top + _PLANE_HEIGHT + 1, paint, top + _PLANE_HEIGHT / 2)


def _counts(kernel: KernelFacts, stage: StageFacts, roles: AxisRoles) -> list[Technique]:
    if kernel.kernel.call is not None:
        is_control = isinstance(kernel.kernel.call, ControlCall)
        return [Technique("runs the kernels below" if is_control else "computed by a Python function")]
    count = Technique(
        words.count_text(stage), colour=style.VERMILION if stage.elements.ratio > 1 else style.MUTED
    )
    return [Technique(words.band_text(stage, roles)), count] if len(kernel.stages) > 1 else [count]


def _note(note: Technique, width: float) -> Piece:
    indent = GLYPH_WIDTH + 4 if note.glyph else 0
    lines = wrapped(note.text, width - indent, SMALL)
    height = max(len(lines) * _LINE - 2, GLYPH_HEIGHT if note.glyph else 0)

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        rows = [Text(x + indent, y + 9 + n * _LINE, line, SMALL, note.colour) for n, line in enumerate(lines)]
        glyph = note.glyph(x, y + (height - GLYPH_HEIGHT) / 2) if note.glyph else []
        drawing.add([*glyph, *rows], "detail")

    return Piece(width, height, paint)


def _time(text: str, share: float, width: float) -> Piece:
    lines = wrapped(text, width, SMALL, True)

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        bar = (
            Rectangle(x, y + 2, width, 4, style.wash(style.MUTED, 0.2)),
            Rectangle(x, y + 2, width * min(share, 1), 4, TIME),
        )
        rows = (Text(x, y + 18 + n * _LINE, line, SMALL, bold=True) for n, line in enumerate(lines))
        drawing.add([*bar, *rows], "detail")

    return Piece(width, 7 + len(lines) * _LINE, paint)


def _runs(shown: ShownSchedule, stage: StageFacts) -> list[list[LoopFacts]]:
    if shown.is_editable:
        return [[loop] for loop in stage.loops if loop.cells > 1]
    return words.runs_of(stage.loops)


def _loops(
    shown: ShownSchedule,
    stage: StageFacts,
    runs: Sequence[Sequence[LoopFacts]],
    roles: AxisRoles,
    width: float,
) -> Piece:
    """A frame for the first run of loops, round those of the rest."""
    run, rest = runs[0], runs[1:]
    text = words.run_text(run, roles)
    lines = wrapped(text.removesuffix(" at once") if stage.registers else text, width - 8, SMALL)
    head, name = len(lines) * _LINE + 5, words.loop_name(run[0].name)
    has_name = len(run) == 1 and text_width(lines[0], SMALL) + 6 * len(name) + 14 < width
    indent = min(_INDENT, max((width - 120) / len(runs), 0.5))
    inner = _loops(shown, stage, rest, roles, width - indent) if rest else _registers(shown, stage, width - 8)
    height = head + inner.height
    colour, keys = (
        LOOP_COLOURS[run[-1].kind if run[0].kind != "serial" else "serial"],
        [key_of("loop", stage.name, loop.name) for loop in run],
    )

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        shapes = frame(Rectangle(x, y, width, height), colour, 4)
        shapes += (Text(x + 4, y + (n + 1) * _LINE, line, SMALL) for n, line in enumerate(lines))
        if has_name:
            shapes.append(
                Text(x + width - 4, y + _LINE, name, 9.5, style.MUTED, anchor="end", monospace=True)
            )
        drawing.add(shapes, "loop", tooltip=loop_tooltip(shown, run), key=keys[0])
        if not shown.marked.isdisjoint(keys):
            drawing.add([highlight(x, y, width, height)], "difference")
        inner.paint(drawing, x + (indent if rest else 4), y + head, inner.height)

    return Piece(width, height, paint)


def loop_tooltip(shown: ShownSchedule, loops: Sequence[LoopFacts]) -> str:
    return "\n".join(f"{loop.kind} loop '{loop.name}' of {shown.text(loop.stage)}" for loop in loops)


def _registers(shown: ShownSchedule, stage: StageFacts, width: float) -> Piece:
    """The CPU's vector registers, with those that hold the totals filled."""
    available, used = shown.schedule.target.registers, stage.registers
    if not used or shown.schedule.plans[stage.name].vector is None:
        return Piece(width, 0, lambda *_: None)
    text = (
        f"in {used} of {available} registers"
        if used <= available
        else f"needs {used} registers, of {available}"
    )
    pitch, colour = min(width / available, 7), style.GREEN if used <= available else style.VERMILION

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        fills = (colour if n < used else style.wash(style.MUTED, 0.25) for n in range(available))
        cells = (Rectangle(x + n * pitch, y + 12, pitch - 1, 5, fill) for n, fill in enumerate(fills))
        drawing.add([Text(x, y + 8, fitted(text, width, SMALL), SMALL), *cells], "detail")

    return Piece(width, 21, paint)
