"""A schedule's loop nests as lines, with notes on sizes, storage and recomputed work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ynncore.analysis.loop_ranges import ranges_of_sizes
from ynncore.graph.node import Node
from ynncore.ir import build
from ynncore.ir.expr import Apply, Const, Expr, Guard, Read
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
from ynncore.reports.labels import Label, kernel_label, stage_labels
from ynncore.reports.recomputation import count_kernel
from ynncore.reports.short_names import code_names
from ynncore.reports.storage import storage_of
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
    sizes, labels = (
        {**schedule.program.sizes, THREADS.name: schedule.target.cores},
        stage_labels(schedule.pipeline),
    )
    return [line for kernel in schedule.kernels for line in kernel_outline(schedule, kernel, sizes, labels)]


def kernel_outline(
    schedule: Schedule, kernel: Kernel, sizes: Mapping[str, int], labels: Mapping[str, Label]
) -> list[Line]:
    """One kernel's full code. Its stages and buffers go by short names made from their labels."""
    return list(_Writer(schedule, kernel, sizes, labels).kernel(kernel))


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
    def __init__(
        self, schedule: Schedule, kernel: Kernel, sizes: Mapping[str, int], labels: Mapping[str, Label]
    ) -> None:
        self.schedule, self.sizes = schedule, sizes
        self.title = kernel_label(labels[stage.name] for stage in reversed(kernel.stages))
        self.counts = count_kernel(schedule, kernel, sizes)
        self.names: dict[Any, str] = dict(code_names(schedule.graph, kernel, labels))
        """For buffers, and for the formulas that are lifted out."""
        self.stage_names = [self.names[stage.array] for stage in kernel.stages]

    def kernel(self, kernel: Kernel) -> Iterator[Line]:
        nodes = tuple(dict.fromkeys(node for stage in kernel.stages[::-1] for node in stage.nodes))
        result, tiles = next(iter(kernel.arguments)), resolve(kernel.tiles, self.sizes)
        formulas = _formulas(kernel.body)
        used = (size for buffer in kernel.arguments for size in buffer.shape if isinstance(size, Expr))
        symbols = sorted({symbol.name for size in (*formulas, *used) for symbol in size.free})
        notes = [f"writes {byte_size(resolve(result.size_bytes, self.sizes))}"]
        notes.append(f"{tiles:,} tiles for the threads" if tiles > 1 else "on one thread")
        if symbols:
            notes.append("at " + ", ".join(f"{name} = {self.sizes[name]}" for name in symbols))
        yield Line(0, "kernel", f"kernel {self.title}", " · ".join(notes), nodes)
        for number, formula in enumerate(formulas):
            note = f"{resolve(formula, self.sizes):,} here, computed once at reshape"
            yield Line(1, "other", f"size_{number} = {show(formula, self.names)}", note, nodes)
            self.names[formula] = f"size_{number}"
        if kernel.call is not None:
            yield Line(1, "other", "call a Python function", "", nodes)
        yield from self._block(kernel, kernel.body, kernel.stages[0], 1)

    def _block(self, kernel: Kernel, block: Block, stage: Stored, depth: int) -> Iterator[Line]:
        has_border = False
        for statement in block:
            if _fills_border(kernel, statement, stage):
                if not has_border:
                    yield Line(
                        depth, "store", f"fill the border of {self.names[stage.array]}", "", stage.nodes
                    )
                has_border = True
                continue
            if isinstance(statement, If) and statement.summary:
                yield Line(depth, "branch", statement.summary, "", stage.nodes)
                continue
            own = kernel.stages[statement.stage] if isinstance(statement, Produce) else stage
            names = abridged(_expressions(statement), _MOST_TERMS, self.names)
            kind, text = heading(statement, self.stage_names, names)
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
            repeats = "" if counts.ratio == 1 else f", {counts.ratio:.3g}× its size"
            notes = [f"{counts.computed:,} elements{repeats}"]
            definitions = self.schedule.pipeline.inlined.definitions
            notes += (
                f"{name} inlined, {self.counts[name].ratio:.3g}× its size"
                for name in stage.inlined
                if self.counts[name].ratio > 1.01 and not isinstance(definitions[name].body, Read)
            )
            return " · ".join(notes)
        if isinstance(statement, Allocate) and statement.buffer.scope == "scratch":
            size = byte_size(resolve(statement.buffer.size_bytes, self.sizes))
            if (found := _element_in(kernel, statement.buffer)) is None:
                return size
            array = found[1].source
            stored, plan = self.schedule.stages[array.name], self.schedule.plans[array.name]
            storage = storage_of(kernel, stored, plan, ranges_of_sizes(self.sizes))
            whole = resolve(build.product((*array.shape, array.dtype.bytes)), self.sizes)
            ring = "" if storage.ring is None else f", in a ring of {storage.extents[storage.ring]}"
            return f"{size} in place of {byte_size(whole)}{ring}"
        return ""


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
