"""Loop IR as lines of pseudo-code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, assert_never

from ynncore.ir import build, loops
from ynncore.ir.expr import Expr, Op
from ynncore.ir.loops import Block, Buffer, Statement
from ynncore.ir.printer import show

_LOOP_WORDS = {
    "serial": "for",
    "parallel": "parallel for",
    "vector": "vector for",
    "unrolled": "unrolled for",
}
_UPDATES = {Op.ADD: "+=", Op.MUL: "*="}


class PrintedLine(NamedTuple):
    """`kind` is a loop's kind, or "if", "let", "allocate", "store", "accumulate", "prefetch" or "produce"."""

    depth: int
    kind: str
    text: str
    statement: Any


def lines_of(
    block: Block, stages: Sequence[str] = (), names: Mapping[Any, str] | None = None
) -> list[PrintedLine]:
    """One line per statement. `stages` names a kernel's stages, and `names` is as in `show`."""
    return list(_lines(block, 0, stages, names or {}))


def show_block(block: Block, stages: Sequence[str] = (), names: Mapping[Any, str] | None = None) -> str:
    return show_lines(lines_of(block, stages, names))


def show_lines(lines: Sequence[PrintedLine]) -> str:
    return "\n".join("  " * line.depth + line.text for line in lines)


def show_buffer(buffer: Buffer, names: Mapping[Any, str] | None = None) -> str:
    sizes = ", ".join(show(build.const(size), names) for size in buffer.shape)
    return f"{(names or {}).get(buffer, buffer.name)}: {buffer.dtype}[{sizes}]"


def _lines(
    block: Block, depth: int, stages: Sequence[str], names: Mapping[Any, str]
) -> Iterator[PrintedLine]:
    for statement in block:
        yield PrintedLine(depth, *heading(statement, stages, names), statement)
        if isinstance(statement, loops.For | loops.If | loops.Produce):
            yield from _lines(statement.body, depth + 1, stages, names)


def heading(statement: Statement, stages: Sequence[str], names: Mapping[Any, str]) -> tuple[str, str]:
    """The kind and the text of a statement, its body aside."""

    def text(*items: Expr) -> str:
        return ", ".join(show(item, names) for item in items)

    match statement:
        case loops.For(variable, kind, _, lanes):
            width = f"  # {lanes} lanes" if kind == "vector" else ""
            return (
                kind,
                f"{_LOOP_WORDS[kind]} {text(variable)} in range({text(build.const(variable.size))}):{width}",
            )
        case loops.If(condition):
            return "if", f"if {text(condition)}:"
        case loops.Let(variable, value):
            return "let", f"let {text(variable)} = {text(value)}"
        case loops.Allocate(buffer):
            return "allocate", f"allocate {show_buffer(buffer, names)} in {buffer.scope}"
        case loops.Store(element, value):
            return "store", f"{text(element)} = {text(value)}"
        case loops.Accumulate(elements, reducer, values):
            if reducer.op in _UPDATES:
                return "accumulate", f"{text(*elements)} {_UPDATES[reducer.op]} {text(*values)}"
            return "accumulate", f"{text(*elements)} = {reducer.name}({text(*elements, *values)})"
        case loops.Prefetch(element):
            return "prefetch", f"prefetch {text(element)}"
        case loops.Produce(stage):
            return "produce", f"produce {stages[stage] if stages else f'stage {stage}'}:"
        case _:
            assert_never(statement)
