"""Deciding which stages are substituted into their readers, and substituting them.

Stages are visited from the outputs back, so each is judged by where its elements are finally needed. A
reduction inlined into the elementwise stages after it makes them its epilogue.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ynncore.graph.graph import Names
from ynncore.graph.node import Node
from ynncore.ir import algebra, build
from ynncore.ir.expr import Apply, Const, Expr, Guard, Op, Previous, Read, Reduce, Var
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import map_children, reads_in, rewrite, substitute, walk
from ynncore.ir.write import Write, loop_form
from ynncore.stages.pieces import is_join, pieces_of, with_pieces_outermost
from ynncore.stages.program import Program, with_constants
from ynncore.stages.records import Decision
from ynncore.stages.stored import StageRead, Stored, accesses_in, border_of
from ynncore.stages.tables import is_lookup

MAX_DEPTH = 100
"""How deep an expression may grow. Longer chains are stored part-way."""
_MAX_INLINED = 64
_LONGEST_INDEX = 150
_DEEPEST_JOIN = 16
"""A chain of concatenations is stored at this depth, since each reader gets loops for every piece."""


@dataclass(eq=False)
class _Consumer:
    """A stored stage while others are being inlined into it."""

    stage: Stage
    axes: tuple[Var, ...]
    body: Expr
    axis_names: Names[object]
    reduces: bool
    producers: list[Stage] = field(default_factory=list)
    expansions: dict[Expr, Expr] = field(default_factory=dict)
    pieces: set[Expr] = field(default_factory=set)
    """The reads that only one piece of a join makes."""

    def finish(self) -> Expr:
        done: dict[Expr, Expr] = {}

        def visit(expr: Expr) -> Expr:
            if expr.reads and expr not in done:
                done[expr] = (
                    visit(self.expansions[expr]) if expr in self.expansions else map_children(expr, visit)
                )
            return done.get(expr, expr)

        return visit(self.body)


_Uses = dict[tuple[_Consumer, Read, tuple[Var, ...]], StageRead]


def inline_stages(
    program: Program, fuse: bool, chosen: Mapping[str, bool]
) -> tuple[list[Stored], list[Decision]]:
    """The stored stages, producers first. `chosen` overrides the automatic answer by stage name."""
    labels = _axis_labels(program)
    uses: dict[Array, _Uses] = {}
    consumers: list[_Consumer] = []
    decisions = []
    epilogues = _epilogues(program)

    def note_uses(consumer: _Consumer, body: Expr, at: StageRead | None) -> None:
        if is_join(body):
            consumer.pieces.update(piece for piece in pieces_of(body) if isinstance(piece, Read))
        elif at is not None and at.read in consumer.pieces:
            consumer.pieces.update(reads_in(body))
        for access in accesses_in(body, at.within, at.guarded, at.depth) if at else accesses_in(body):
            found = uses.setdefault(access.read.source, {})
            key = (consumer, access.read, access.within)
            if key not in found or access.guarded:
                found[key] = access

    for stage in reversed(program.stages):
        if stage not in uses and stage not in program.exposed:
            continue
        own_axes, definition = loop_form(stage)
        body, readers = with_constants(definition, program.folded), uses.get(stage, {})
        obstacle = forced_storage(program, stage) or _too_deep(readers)
        if obstacle is None and stage.name in chosen:
            obstacle = None if chosen[stage.name] else "the schedule stores it"
        elif obstacle is None:
            obstacle = _obstacle(program, stage, body, readers, fuse, stage in epilogues)
        if readers:
            decisions += _explain(program, stage, readers, obstacle)
        if obstacle is not None:
            names: Names[object] = Names()
            axes = tuple(
                build.axis(names.assign(a, n), a.size) for a, n in zip(own_axes, labels[stage], strict=True)
            )
            body = _instantiate(body, own_axes, axes, names)
            consumers.append(_Consumer(stage, axes, body, names, _reduces(body)))
            note_uses(consumers[-1], body, None)
            continue
        for (consumer, read, _), access in readers.items():
            if read not in consumer.expansions:
                consumer.expansions[read] = _instantiate(body, stage.axes, read.indices, consumer.axis_names)
                consumer.reduces |= _reduces(body)
                consumer.producers.append(stage)
            note_uses(consumer, consumer.expansions[read], access)
    return [_stored(program, consumer) for consumer in reversed(consumers)], decisions[::-1]


def forced_storage(program: Program, stage: Stage) -> str | None:
    """Why no schedule can inline a stage."""
    if stage in program.exposed:
        return program.exposed[stage]
    if any(isinstance(expr, Previous) for expr in walk(stage.body)):
        return f"'{stage.name}' is a scan, which reads its own earlier elements"
    return None


def _too_deep(uses: _Uses) -> str | None:
    if any(
        a.depth > MAX_DEPTH or len(consumer.expansions) > 8 * _MAX_INLINED
        for (consumer, _, _), a in uses.items()
    ):
        return "the expression that it would join is already too large"
    if any(
        index.length > _LONGEST_INDEX and not index.reads for _, read, _ in uses for index in read.indices
    ):
        return "the index arithmetic that reads it is already long"
    return None


def _reduces(body: Expr) -> bool:
    return any(isinstance(expr, Reduce) for expr in walk(body))


def _instantiate(body: Expr, axes: tuple[Var, ...], at: tuple[Expr, ...], names: Names[object]) -> Expr:
    """`body` at the given indices, with reduction axes whose names are new to the consumer."""
    instance = object()
    # The names change first, so that no index is captured by a reduction axis that looks the same.
    taken = {v.name for v in axes} | {e.name for e in walk(body) if isinstance(e, Var)}

    def rename(expr: Expr) -> Expr:
        if not isinstance(expr, Reduce):
            return expr
        fresh = {}
        for axis in expr.axes:
            name, attempt = names.assign((instance, axis.name), axis.name), 0
            while name != axis.name and name in taken:
                attempt += 1
                name = names.assign((instance, axis.name, attempt), axis.name)
            fresh[axis] = build.axis(name, axis.size)
        moved = {old: new for old, new in fresh.items() if old is not new}
        sources = tuple(substitute(source, moved) for source in expr.sources)
        return Reduce(expr.reducer, tuple(fresh.values()), sources, expr.component)

    renamed = rewrite(body, rename) if _reduces(body) else body
    return substitute(
        renamed, {axis: index for axis, index in zip(axes, at, strict=True) if axis is not index}
    )


def _obstacle(
    program: Program, stage: Stage, body: Expr, uses: _Uses, fuse: bool, is_epilogue: bool
) -> str | None:
    """Why inlining would not pay, or None if it would."""
    owner = program.owners.get(stage)
    consumers = list(dict.fromkeys(consumer for consumer, _, _ in uses))
    if not fuse and any(program.owners.get(consumer.stage) is not owner for consumer in consumers):
        return "fusion is switched off"
    if not body.reads and not _reduces(body) and len(list(walk(body))) < 8:
        return None
    evaluations = sum(
        math.prod(program.typical(a.size) for a in consumer.axes + within) for consumer, _, within in uses
    )
    reuse = evaluations / math.prod(map(program.typical, stage.shape))
    if len(uses) == 1 and not is_epilogue:  # an epilogue does better in its reduction's registers
        (((consumer, read, _), access),) = uses.items()
        if read in consumer.pieces and _takes_pieces(consumer, access):
            reuse = 1
    in_reduction = any(within for _, _, within in uses)
    repeated = f"each element of '{stage.name}' would be computed {reuse:.3g} times"
    if len(consumers) > 1:
        repeated = f"'{stage.name}' is read by " + " and ".join(
            f"'{consumer.stage.name}'" for consumer in consumers[:3]
        )
    if isinstance(body, Read) and not is_lookup(body):
        divides = any(isinstance(e, Apply) and e.op in (Op.FLOORDIV, Op.MOD) for e in walk(*body.indices))
        costly = divides or any(index.reads for index in body.indices)
        return repeated if costly and in_reduction and reuse > 4 else None
    if in_reduction and all(isinstance(r.source, Constant) for r in reads_in(body)) and not _reduces(body):
        return None  # weights that stay packed until they are used
    if _is_copy_of_pieces(body) and all(_takes_pieces(key[0], access) for key, access in uses.items()):
        return None  # each reader goes straight to the pieces
    only_padded = (
        len(uses) == 1
        and not in_reduction
        and _pads(consumers[0])
        and _is_plain(next(iter(uses))[1], consumers[0])
    )
    if reuse > 1.01 and not only_padded:
        return repeated
    is_own_piece = all(read in consumer.pieces for consumer, read, _ in uses)  # with loops of its own
    if not is_own_piece and any(len(consumer.producers) >= _MAX_INLINED for consumer in consumers):
        return "the expression that it would join is already long"
    if any(isinstance(expr, Guard) for expr in walk(body)) and in_reduction:
        return "its borders would be tested inside a reduction"
    if _reduces(body):
        return repeated if len(uses) > 1 else _epilogue_obstacle(program, stage, body, uses)
    return None


def _is_copy_of_pieces(body: Expr) -> bool:
    return is_join(body) and all(isinstance(piece, Read) for piece in pieces_of(body))


def _takes_pieces(consumer: _Consumer, access: StageRead) -> bool:
    """Whether a join that is read here would still have boxes for pieces, and not too many of them."""
    if access.within or consumer.reduces or access.depth > _DEEPEST_JOIN or isinstance(consumer.stage, Write):
        return False
    moving = [index for index in access.read.indices if index.free]
    is_shifted = all(any(is_size(index - axis) for axis in consumer.axes) for index in moving)
    return is_shifted and _is_plain(access.read, consumer)


def _epilogues(program: Program) -> set[Array]:
    """The reductions, and the stages that follow one with no other reader on the way."""
    readers = Counter(source for stage in program.stages for source in stage.sources)
    found: set[Array] = set()
    for stage in program.stages:
        if _reduces(stage.body) or any(source in found and readers[source] == 1 for source in stage.sources):
            found.add(stage)
    return found


def _pads(consumer: _Consumer) -> bool:
    return border_of(consumer.body) is not None


def _is_plain(read: Read, consumer: _Consumer) -> bool:
    """Whether the read moves with every axis of the consumer, so that no element is read twice."""
    axes = [axis for axis in consumer.axes if axis.size != 1]
    return all(
        any(algebra.linear_in(i, a) not in (None, (build.const(0), i)) for i in read.indices) for a in axes
    )


def _epilogue_obstacle(program: Program, stage: Stage, body: Expr, uses: _Uses) -> str | None:
    (((consumer, read, _), access),) = uses.items()
    weighted = {v for r in reads_in(body) if isinstance(r.source, Constant) for v in r.free}
    if consumer.reduces and not (weighted and _may_nest(program, stage, consumer, access)):
        return f"'{consumer.stage.name}' already holds a reduction, and each gets its own register tile"
    if any(isinstance(e, Previous) for e in walk(consumer.body)):
        return f"'{consumer.stage.name}' is a scan"
    if isinstance(consumer.stage, Write):
        return f"'{consumer.stage.name}' writes into part of a buffer"
    guards = [
        e
        for part in (consumer.body, *consumer.expansions.values())
        for e in walk(part)
        if isinstance(e, Guard)
    ]
    if access.guarded and not (_pads(consumer) and len(guards) == 1):
        return f"'{consumer.stage.name}' reads it under a condition"
    used: list[Expr] = []
    for axis, index in zip(stage.axes, read.indices, strict=True):
        terms = algebra.terms_of(index)
        shifted = terms.pop((), 0) != 0
        used += [factor for factors in terms for factor in factors if isinstance(factor, Var)]
        plain = all(
            isinstance(f, Var) or not any(isinstance(v, Var) for v in f.free) for fs in terms for f in fs
        )
        if not plain or index.reads or (shifted and axis in weighted) or min(terms.values(), default=1) < 0:
            return f"'{consumer.stage.name}' rearranges its elements, which would break up its register tile"
    broadcast = [axis for axis in consumer.axes if axis not in used and not isinstance(axis.extent, Const)]
    return (
        f"'{consumer.stage.name}' reads each element many times"
        if broadcast or len(set(used)) < len(used)
        else None
    )


def _may_nest(program: Program, stage: Stage, consumer: _Consumer, access: StageRead) -> bool:
    """A product with weights may nest in another reduction of its operator, unless that cuts up an axis.

    The weights' outputs then fill the vectors. A nest without weights may have no axis that does.
    """
    reducing = (each for each in (consumer.stage, *consumer.producers) if _reduces(each.body))
    is_one_operator = all(program.owners.get(each) is program.owners.get(stage) for each in reducing)
    axes = [{each for each in index.free if isinstance(each, Var)} for index in access.read.indices]
    cuts_an_axis = any(len(used) > 1 and not used.isdisjoint(access.within) for used in axes)
    return bool(access.within) and is_one_operator and not cuts_an_axis


def _authored(program: Program, stages: list[Stage]) -> tuple[Node, ...]:
    owners = (program.owners[stage] for stage in stages if stage in program.owners)
    return tuple(dict.fromkeys(node for owner in owners for node in owner.authored))


def _explain(program: Program, stage: Stage, uses: _Uses, obstacle: str | None) -> list[Decision]:
    """One record for each other operator that reads the stage."""
    decisions = []
    for consumer in dict.fromkeys(consumer for consumer, _, _ in uses):
        reader = next(
            (producer for producer in reversed(consumer.producers) if stage in producer.sources),
            consumer.stage,
        )
        first, second = program.owners.get(stage), program.owners.get(reader)
        if first is None or second is None or first is second:
            continue
        first_name, second_name = f"{first.operator.label} '{stage.name}'", second.operator.label
        if obstacle is None:
            text = f"{second_name} shares a loop with {first_name}: "
            text += f"they are one expression in '{consumer.stage.name}'"
        else:
            text = f"{second_name} does not share a loop with {first_name}, because {obstacle}"
        decisions.append(Decision(_authored(program, [stage, reader]), stage.name, text, obstacle is None))
    return decisions


def _stored(program: Program, consumer: _Consumer) -> Stored:
    producers = list(dict.fromkeys(reversed(consumer.producers)))
    nodes = _authored(program, [*producers, consumer.stage])
    if isinstance(consumer.stage, Opaque):
        operands = tuple(program.folded.get(array, array) for array in consumer.stage.call.arguments)
        return Stored(
            consumer.stage, consumer.axes, build.const(0, consumer.stage.dtype), nodes, operands=operands
        )
    return Stored(
        consumer.stage,
        consumer.axes,
        with_pieces_outermost(consumer.finish()),
        nodes,
        tuple(producer.name for producer in producers),
    )


def _axis_labels(program: Program) -> dict[Array, list[str]]:
    """Names for each stage's axes. One that is only numbered takes its name from the axis that it follows."""
    labels: dict[Array, list[str]] = {}
    for stage in program.stages:
        found: dict[Expr, str] = {}
        for read in reads_in(stage.body):
            for index, label in zip(read.indices, labels.get(read.source, ()), strict=False):
                if len(index.free) == 1 and not _is_numbered(label):
                    found.setdefault(next(iter(index.free)), label)
        labels[stage] = [found.get(a, a.name) if _is_numbered(a.name) else a.name for a in stage.axes]
    return labels


def _is_numbered(label: str) -> bool:
    return re.fullmatch(r"i\d+", label) is not None
