"""A schedule's loop nests as lines, with notes on sizes, storage and recomputed work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ynncore.graph.node import Node
from ynncore.ir import build
from ynncore.ir.expr import Apply, Const, Dim, Expr, Guard, Op, Read
from ynncore.ir.loop_printer import heading
from ynncore.ir.loops import (
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Produce,
    Statement,
    Store,
    expressions_of,
    statements_in,
)
from ynncore.ir.printer import show
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve, walk
from ynncore.lower.kernel import Kernel
from ynncore.ordering import topological
from ynncore.reports.recomputation import count_elements
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import THREADS
from ynncore.stages.records import Line, LineKind
from ynncore.stages.stored import Stored
from ynncore.text import byte_size

_KINDS: dict[str, LineKind] = {
    "serial": "serial", "parallel": "parallel", "vector": "vector", "unrolled": "unrolled",
    "produce": "stage", "allocate": "allocate", "if": "branch", "store": "store", "accumulate": "store",
}  # fmt: skip
_MOST_TERMS = 160


def abridged(roots: list[Expr], most: int, named: Mapping[Any, str] | None = None) -> dict[Any, str]:
    """`named`, with more names for `show` that leave out parts, so that no root prints over `most` terms."""
    terms: dict[Expr, int] = {}
    names = dict(named or {})
    for expr in topological(roots, lambda each: () if each in names else each.children):
        if expr in names:
            terms[expr] = 1
            continue
        for child in sorted(expr.children, key=terms.__getitem__, reverse=True):
            if sum(terms[each] for each in expr.children) < most or terms[child] == 1:
                break
            names[child], terms[child] = "…", 1
        terms[expr] = 1 + sum(terms[each] for each in expr.children)
    return names


def outline(schedule: Schedule) -> list[Line]:
    """Figures are for typical sizes and the target's cores."""
    writer = _Writer(schedule, {**schedule.program.sizes, THREADS.name: schedule.target.cores})
    return [line for kernel in schedule.kernels for line in writer.kernel(kernel)]


def _formulas(block: Block) -> list[Expr]:
    """The largest expressions over symbols alone that are more than sums, simplest first."""
    found, seen = [], set()
    pending = [expr for statement in statements_in(block) for expr in _expressions(statement)][::-1]
    while pending:
        if (expr := pending.pop()) in seen or not expr.free:
            continue
        seen.add(expr)
        if not is_size(expr):
            pending += expr.children[::-1]
        elif any(isinstance(part, Apply) for part in walk(expr)):
            found.append(expr)
    return sorted(found, key=lambda formula: len(list(walk(formula))))


def _expressions(statement: Statement) -> list[Expr]:
    if isinstance(statement, Allocate):
        return list(map(build.const, statement.buffer.shape))
    return list(expressions_of(statement))


class _Writer:
    def __init__(self, schedule: Schedule, sizes: Mapping[str, int]) -> None:
        self.schedule, self.sizes = schedule, sizes
        self.counts = count_elements(schedule, sizes)
        self.lifted: dict[Any, str] = {}

    def kernel(self, kernel: Kernel) -> Iterator[Line]:
        nodes = tuple(dict.fromkeys(node for stage in kernel.stages[::-1] for node in stage.nodes))
        result, tiles = next(iter(kernel.arguments)), resolve(kernel.tiles, self.sizes)
        formulas = _formulas(kernel.body)
        used = (size for buffer in kernel.arguments for size in buffer.shape if isinstance(size, Expr))
        symbols = sorted({symbol.name for size in (*formulas, *used) for symbol in size.free})
        notes = [f"writes {byte_size(resolve(result.size_bytes, self.sizes))}"]
        notes += [f"{tiles:,} tiles for the threads" if tiles > 1 else "on one thread"]
        notes += ["at " + ", ".join(f"{name} = {self.sizes[name]}" for name in symbols)] * bool(symbols)
        yield Line(0, "kernel", f"kernel {kernel.name}", " · ".join(notes), nodes)
        for formula in formulas:
            others = {expr: name for expr, name in self.lifted.items() if expr is not formula}
            name = self.lifted.setdefault(formula, f"size_{len(self.lifted)}")
            note = f"{resolve(formula, self.sizes):,} here, computed once at reshape"
            yield Line(1, "other", f"{name} = {show(formula, others)}", note, nodes)
        if kernel.call is not None:
            yield Line(1, "other", "call a Python function", "", nodes)
        yield from self._block(kernel, kernel.body, kernel.stages[0], 1)

    def _block(self, kernel: Kernel, block: Block, stage: Stored, depth: int) -> Iterator[Line]:
        has_border = False
        for statement in block:
            if _fills_border(kernel, statement, stage):
                if not has_border:
                    yield Line(depth, "store", f"fill the border of {stage.name}", "", stage.nodes)
                has_border = True
                continue
            if isinstance(statement, If) and statement.summary:
                yield Line(depth, "branch", statement.summary, "", stage.nodes)
                continue
            own = kernel.stages[statement.stage] if isinstance(statement, Produce) else stage
            names = abridged(_expressions(statement), _MOST_TERMS, self.lifted)
            kind, text = heading(statement, [each.name for each in kernel.stages], names)
            nodes = self._nodes(kernel, statement, own)
            yield Line(depth, _KINDS.get(kind, "other"), text, self._note(kernel, statement, own), nodes)
            if isinstance(statement, For | If | Produce):
                yield from self._block(kernel, statement.body, own, depth + 1)

    def _nodes(self, kernel: Kernel, statement: Statement, stage: Stored) -> tuple[Node, ...]:
        if isinstance(statement, Allocate) and (meant := _element_in(kernel, statement.buffer)):
            return self.schedule.stages[meant[1].source.name].nodes
        inner = (kernel.stages[s.stage] for s in statements_in((statement,)) if isinstance(s, Produce))
        return tuple(dict.fromkeys(node for each in (*inner, stage) for node in each.nodes))

    def _note(self, kernel: Kernel, statement: Statement, stage: Stored) -> str:
        if isinstance(statement, Produce):
            counts = self.counts[stage.name]
            notes = [
                f"{counts.computed:,} elements" + f", {counts.ratio:.3g}× its size" * (counts.ratio != 1)
            ]
            definitions = self.schedule.pipeline.inlined.definitions
            notes += (
                f"{guest} inlined, {self.counts[guest].ratio:.3g}× its size"
                for guest in stage.inlined
                if self.counts[guest].ratio > 1.01 and not isinstance(definitions[guest].body, Read)
            )
            return " · ".join(notes)
        if isinstance(statement, Allocate) and statement.buffer.scope == "scratch":
            size = byte_size(resolve(statement.buffer.size_bytes, self.sizes))
            if (found := _element_in(kernel, statement.buffer)) is None:
                return size
            element, meant = found
            whole = resolve(build.product((*meant.source.shape, meant.dtype.bytes)), self.sizes)
            rings = [
                f", in a ring of {extent}"
                for index, extent in zip(element.indices, statement.buffer.shape, strict=True)
                if index not in meant.indices and _wraps(index, extent)
            ]
            return f"{size} in place of {byte_size(whole)}{''.join(rings[:1])}"
        return ""


def _wraps(index: Expr, extent: Dim) -> bool:
    return isinstance(index, Apply) and index.op is Op.MOD and index.operands[1] is build.const(extent)


def _element_in(kernel: Kernel, buffer: Buffer) -> tuple[Read, Read] | None:
    """An access to a buffer, and the element of a stage that it stands for."""
    return next((pair for pair in reversed(kernel.elements.items()) if pair[0].source is buffer), None)


def _fills_border(kernel: Kernel, statement: Statement, stage: Stored) -> bool:
    if not isinstance(stage.body, Guard) or not isinstance(stage.body.otherwise, Const):
        return False
    leaves = [each for each in statements_in((statement,)) if not isinstance(each, For | If)]
    return all(
        isinstance(each, Store) and each.value is stage.body.otherwise and each.element in kernel.elements
        for each in leaves
    )
