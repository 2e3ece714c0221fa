"""The tree in which a reducer combines values, when they are split over threads and vector lanes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ynncore.analysis.reducer_laws import State, combine, state_text
from ynncore.errors import ArgumentError
from ynncore.ir import build
from ynncore.ir.expr import Reducer
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Curve, Group, Rectangle, Scene, Shape, Text, text_width

MAX_VALUES = 64
_ROLES = {
    "value": style.NEUTRAL,
    "running result": style.tint(style.BLUE, 0.25),
    "lanes joined": style.tint(style.ORANGE, 0.35),
    "parts joined": style.tint(style.GREEN, 0.35),
}
_FONT = 10.5
_HEIGHT = 20
_ROW = 42
_GAP = 8
_TOP = 46


@dataclass(frozen=True, eq=False)
class Combination:
    """A value (it has an `index`) or the combination of `operands`, `depth` steps after the values."""

    state: State
    role: str
    operands: tuple[Combination, ...] = ()
    index: int | None = None
    depth: int = 0

    @property
    def members(self) -> list[Combination]:
        """Everything that it is made of, from left to right, and then itself."""
        return [*(member for operand in self.operands for member in operand.members), self]


def combining_tree(
    reducer: Reducer, rows: Sequence[Sequence[float]], parts: int, lanes: int
) -> tuple[Combination, list[Combination]]:
    """The result, and the partial result of each part. Combinations with the identity are left out.

    A part takes a run of the values and deals them out to its lanes, which are then joined by halves.
    """

    def join(role: str, left: Combination, right: Combination) -> Combination:
        state = combine(reducer, left.state, right.state)
        return Combination(state, role, (left, right), None, 1 + max(left.depth, right.depth))

    def in_turn(role: str, items: Sequence[Combination]) -> Combination:
        return join(role, in_turn(role, items[:-1]), items[-1]) if items[1:] else items[0]

    def by_halves(items: Sequence[Combination]) -> Combination:
        if len(items) == 1:
            return items[0]
        return join("lanes joined", by_halves(items[::2]), by_halves(items[1::2]))

    def state(row: Sequence[float]) -> State:
        typed = zip(row, (variable.dtype for variable in reducer.left), strict=True)
        return [np.array([vars(build.const(number, dtype))["value"]], dtype.numpy) for number, dtype in typed]

    values = [Combination(state(row), "value", index=index) for index, row in enumerate(rows)]
    length = -(-len(values) // parts)
    runs = [values[start : start + length] for start in range(0, len(values), length)]
    partials = [
        by_halves([in_turn("running result", run[lane::lanes]) for lane in range(min(lanes, len(run)))])
        for run in runs
    ]
    return in_turn("parts joined", partials), partials


def draw_combining(reducer: Reducer, rows: Sequence[Sequence[float]], parts: int, lanes: int) -> Picture:
    """Values along the top, and each combination one row below the later of its operands."""
    if not 1 <= len(rows) <= MAX_VALUES:
        raise ArgumentError(f"a tree takes 1 to {MAX_VALUES} values, not {len(rows)}.")
    if lanes & (lanes - 1):
        raise ArgumentError(f"lanes must be a power of two, not {lanes}.")
    root, partials = combining_tree(reducer, rows, parts, lanes)
    members = root.members
    labels = {member: state_text(member.state, digits=4) for member in members}
    width = max(30.0, *(text_width(label, _FONT) + 12 for label in labels.values()))
    centres: dict[Combination, float] = {}
    groups, left = [], 8.0
    for number, partial in enumerate(partials):
        values = [member for member in partial.members if member.index is not None]
        centres |= {value: left + _GAP + width / 2 + i * (width + _GAP) for i, value in enumerate(values)}
        span = len(values) * (width + _GAP) + _GAP
        if len(partials) > 1:
            height = _TOP + partial.depth * _ROW + _HEIGHT
            frame = Rectangle(left, 8, span, height, stroke=style.MUTED, radius=8, dashed=True)
            groups.append(
                Group([frame, Text(left + 6, 22, f"part {number}", _FONT, bold=True)], role="frame")
            )
        left += span + _GAP
    for member in members:
        if member.operands:
            first, second = (centres[operand] for operand in member.operands)
            centres[member] = second if member.role == "running result" else (first + second) / 2
    tops = {m: _TOP + _ROW * m.depth + 2 * _GAP * (m.role == "parts joined") for m in members}
    lines = [
        _line(centres[operand], tops[operand] + _HEIGHT, centres[member], tops[member])
        for member in members
        for operand in member.operands
    ]
    groups.append(Group([shape for line in lines for shape in line], role="arrows"))
    for member in members:
        x, y, fill = centres[member], tops[member], _ROLES[member.role]
        shapes: list[Shape] = [
            Rectangle(x - width / 2, y, width, _HEIGHT, fill, style.mix(fill, "#000000", 0.35), 5),
            Text(x, y + 14, labels[member], _FONT, style.ink_on(fill), member is root, "middle"),
        ]
        if member.index is not None:
            shapes.append(Text(x, y - 5, f"[{member.index}]", 9.5, style.MUTED, anchor="middle"))
        operands = ", ".join(state_text(operand.state) for operand in member.operands)
        tooltip = f"{reducer.name}({operands}) = " * bool(operands) + state_text(member.state)
        groups.append(Group(shapes, tooltip=style.printable(tooltip)))
    roles = {member.role for member in members}
    return Picture.of_scene(
        Scene(left, tops[root] + _HEIGHT + 16, groups),
        f"Combining tree of {style.printable(reducer.name)}",
        caption=f"{style.plural(len(rows), 'value')} · {style.plural(len(partials), 'part')} · "
        f"{style.plural(lanes, 'lane')} · longest chain {style.plural(root.depth, 'step')}",
        legend=tuple((role, fill) for role, fill in _ROLES.items() if role in roles),
    )


def _line(x: float, y: float, end_x: float, end_y: float) -> list[Shape]:
    """Straight down, and then across in the gap above its end, where no box is."""
    turn = end_y - (_ROW - _HEIGHT)
    middle = (turn + end_y) / 2
    down = [(x, y), (x, y), (x, turn), (x, turn)]
    return [Curve([*down, (x, middle), (end_x, middle), (end_x, end_y)])]
