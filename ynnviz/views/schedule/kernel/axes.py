"""What a stage's axes are called in words, and which of them its drawing shows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ynncore.reports.kernel_facts import StageFacts
from ynnviz.views import style

_CUSTOMARY = (("y", "x"), ("ty", "tx"), ("m", "n"), ("row", "column"))
"""Names of the axes of rows and of columns."""
_OF_ALGORITHMS = {"tx": "window", "a": "point", "b": "point", "panel": "panel", "part": "part"}
"""Nouns for the axes that algorithms make."""
_NEARLY_SQUARE = 2


@dataclass(frozen=True)
class AxisRoles:
    """The axes in `down` are drawn as one, outermost first, beside `across`. The others lie behind."""

    nouns: tuple[str, ...]
    down: tuple[int, ...]
    across: int | None

    def noun(self, axes: Sequence[int]) -> str:
        """For one axis, or for several that are walked as one."""
        nouns = [self.nouns[axis] for axis in axes]
        if len(set(nouns)) == 1 or nouns[-1] in ("row", "window"):
            return nouns[-1]
        return "pixel" if nouns[-1] == "column" and "channel" in self.nouns else "element"

    def count(self, number: int, axes: Sequence[int]) -> str:
        """Such as "3 rows", which is never broken across lines."""
        return style.plural(number, self.noun(axes)).replace(" ", "\u00a0")


def stage_roles(stage: StageFacts, cut: Collection[int] = ()) -> AxisRoles:
    """The axes in `cut` are among those drawn, since bands or threads' shares end along them."""
    stored = stage.stored
    names = [axis.name for axis in stored.axes]
    roles = roles_of(stage.shape, stage.order, names, cut, keeps_last=bool(stored.reductions))
    cases = {stored.axes.index(axis) for axis in stored.cases} if stage.algorithms else set()
    special = {axis: _OF_ALGORITHMS.get(name) for axis, name in enumerate(names)} if stage.algorithms else {}
    nouns = ("point" if axis in cases else special.get(axis) or noun for axis, noun in enumerate(roles.nouns))
    return AxisRoles(tuple(nouns), roles.down, roles.across)


def roles_of(
    shape: Sequence[int],
    order: Sequence[int],
    names: Sequence[str] = (),
    cut: Collection[int] = (),
    keeps_last: bool = False,
) -> AxisRoles:
    """`order` lists the axes as they lie in memory. With `keeps_last`, a last axis of 1 was reduced.

    >>> roles_of((4, 48, 48, 16), range(4))
    AxisRoles(nouns=('plane', 'row', 'column', 'channel'), down=(0, 1), across=2)
    """
    if len(shape) < 2:
        return AxisRoles(("element",) * len(shape), (), 0 if shape else None)
    rows, columns = _rows_and_columns(shape, order, names, keeps_last)
    drawn = list(order)
    first, second = sorted((drawn.index(rows), drawn.index(columns)))
    drawn[first], drawn[second] = rows, columns
    nouns = {axis: "plane" if place < second else "channel" for place, axis in enumerate(drawn)}
    nouns |= {rows: "row", columns: "column"}
    # The innermost axis is drawn across if it is cut, or is all there is. Any other that is cut is stacked.
    shows_last = drawn[-1] in cut or shape[rows] == shape[columns] == 1
    across = drawn[-1] if shows_last else columns
    stacked = [axis for axis in drawn[first:] if axis in cut and axis not in (rows, columns, across)]
    down = [
        *drawn[:first],
        *stacked,
        *(axis for axis in drawn[first : drawn.index(across)] if axis not in stacked),
    ]
    return AxisRoles(tuple(nouns[axis] for axis in range(len(shape))), tuple(down), across)


def _rows_and_columns(
    shape: Sequence[int], order: Sequence[int], names: Sequence[str], keeps_last: bool
) -> tuple[int, int]:
    """Those that are so named, or else the neighbours that are nearest a square."""
    if len(shape) == 2:
        return 0, 1
    for rows, columns in _CUSTOMARY:
        if rows in names[:-1]:
            place = names.index(rows)
            return place, names.index(columns) if columns in names[place:] else place + 1

    def oblongness(pair: tuple[int, int]) -> tuple[float, int]:
        small, large = sorted(shape[axis] for axis in pair)
        return large / small, -small

    long = [axis for axis in order if shape[axis] > 1]
    best = min(pairwise(long), key=oblongness, default=None)
    is_reduced = keeps_last and long and shape[order[-1]] == 1
    if is_reduced and (best is None or oblongness(best)[0] > _NEARLY_SQUARE):
        return long[-1], order[-1]
    if best is None and len(shape) > 3 and long == [order[-1]]:  # A picture that is pooled to one pixel.
        return order[-3], order[-2]
    return best or (order[-2], order[-1])
