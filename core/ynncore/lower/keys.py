"""Keys that are equal for stages and groups of the same structure, found without lowering them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from ynncore.ir.expr import Checked, Dim, Expr, NamedSize, Read, Reduce, Symbol, Var
from ynncore.ir.numbering import Numbering, digest
from ynncore.ir.stage import Array
from ynncore.stages.plan import Level, Plan
from ynncore.stages.stored import Stored

_stage_keys: WeakKeyDictionary[Stored, str] = WeakKeyDictionary()
"""The key of each living stage that has been asked for."""


def stage_key(stage: Stored) -> str:
    """Covers everything but the arrays' names and the constants' contents."""
    if stage not in _stage_keys:
        numbering = _Numbering(stage.sources)
        roots = (*stage.axes, *stage.bodies)
        numbers = list(map(numbering.number, roots))
        arrays = [
            (type(array).__name__, array.dtype, [numbering.size(size) for size in array.shape])
            for array in (stage.array, *stage.sources)
        ]
        _stage_keys[stage] = digest((numbers, numbering.facts, arrays, stage.is_pinned, stage.word))
    return _stage_keys[stage]


def wiring(stages: Iterable[Stored]) -> list[tuple[str, list[int]]]:
    """Each stage's key and its arrays, numbered as they first appear."""
    numbers: dict[Array, int] = {}
    return [
        (
            stage_key(stage),
            [numbers.setdefault(array, len(numbers)) for array in (stage.array, *stage.sources)],
        )
        for stage in stages
    ]


def group_key(members: Sequence[Stored], stages: Mapping[str, Stored], plans: Mapping[str, Plan]) -> str:
    """Equal for groups that lower to the same loops."""
    places = {member.name: str(place) for place, member in enumerate(members)}

    def anonymous(level: Level | None) -> Level | None:
        return None if level is None else Level(places[level.stage], level.loop)

    def storage(array: Array) -> object:
        if (stage := stages.get(array.name)) is None or stage.array is not array:
            return None
        plan = plans[stage.name]
        return [plan.order.index(axis.name) for axis in stage.axes], plan.alignment

    numbering = _Numbering(())
    own = [plans[member.name] for member in members]
    steps = [numbering.size(loop.step) for plan in own for loop in plan.loops]
    own = [
        replace(plan, compute_at=anonymous(plan.compute_at), store_at=anonymous(plan.store_at))
        for plan in own
    ]
    stored = [storage(source) for member in members for source in member.sources]
    return digest((wiring(members), own, steps, numbering.facts, stored))


class _Numbering(Numbering):
    """Arrays are known by their places among `sources`. Axes and symbols keep their names."""

    def __init__(self, sources: Sequence[Array]) -> None:
        super().__init__()
        self._sources = {source: place for place, source in enumerate(sources)}

    def size(self, size: Dim) -> object:
        """A symbol's name may read like a number or a formula, so sizes are not compared as text."""
        return [self.number(size)] if isinstance(size, Expr) else size

    def describe(self, expr: Expr) -> object | None:
        match expr:
            case Read(source, indices):
                return self._sources[source], list(map(self.number, indices))
            case Symbol(name) | NamedSize(_, name) | Checked(_, _, name):
                return name, list(map(self.number, expr.children))
            case Var(name, extent):
                return name, None if extent is None else self.number(extent)
            case Reduce(reducer, axes, _, component):
                parts = (*axes, *reducer.left, *reducer.right, *reducer.results, *reducer.identities)
                return component, list(map(self.number, expr.children)), list(map(self.number, parts))
        return None
