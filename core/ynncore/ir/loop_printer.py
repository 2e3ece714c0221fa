"""Loop IR as lines of pseudo-code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, assert_never

from ynncore.ir import build, device, loops
from ynncore.ir.device import AnyStatement, Body, DeviceBuffer, Pointer, body_of
from ynncore.ir.expr import Const, Expr, Op
from ynncore.ir.loops import Buffer
from ynncore.ir.printer import show

_LOOP_WORDS = {
    "serial": "for",
    "parallel": "parallel for",
    "vector": "vector for",
    "unrolled": "unrolled for",
}
_UPDATES = {Op.ADD: "+=", Op.MUL: "*="}


class PrintedLine(NamedTuple):
    """`kind` is a loop's kind, a launch's level, or else the statement's class in lower case."""

    depth: int
    kind: str
    text: str
    statement: Any


def lines_of(
    block: Body, stages: Sequence[str] = (), names: Mapping[Any, str] | None = None
) -> list[PrintedLine]:
    """One line per statement. `stages` names a kernel's stages, and `names` is as in `show`."""
    return list(_lines(block, 0, stages, names or {}))


def show_block(block: Body, stages: Sequence[str] = (), names: Mapping[Any, str] | None = None) -> str:
    return show_lines(lines_of(block, stages, names))


def show_lines(lines: Sequence[PrintedLine]) -> str:
    return "\n".join("  " * line.depth + line.text for line in lines)


def show_buffer(buffer: Buffer, names: Mapping[Any, str] | None = None) -> str:
    sizes = ", ".join(show(build.const(size), names) for size in buffer.shape)
    return f"{(names or {}).get(buffer, buffer.name)}: {buffer.dtype}[{sizes}]"


def _lines(block: Body, depth: int, stages: Sequence[str], names: Mapping[Any, str]) -> Iterator[PrintedLine]:
    for statement in block:
        yield PrintedLine(depth, *heading(statement, stages, names), statement)
        yield from _lines(body_of(statement), depth + 1, stages, names)


def heading(statement: AnyStatement, stages: Sequence[str], names: Mapping[Any, str]) -> tuple[str, str]:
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
        case loops.Allocate(DeviceBuffer(memory=memory, padding=padding) as buffer):
            rows = f", rows padded by {padding}" if padding else ""
            return "allocate", f"allocate {show_buffer(buffer, names)} in {memory}{rows}"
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
        case device.Launch(level, variables):
            sizes = text(*(build.const(variable.size) for variable in variables))
            return level, f"for {text(*variables)} in {level.replace('virtual', 'virtual_thread')}s({sizes}):"
        case device.Barrier(reach):
            line = f"barrier({reach})"
        case device.WarpShuffle(result, value, lane):
            line = f"let {text(result)} = warp_shuffle({text(value, lane)})"
        case device.AllReduce(results, reducer, values, condition, axes):
            where = "" if isinstance(condition, Const) and condition.value else f" if {text(condition)}"
            line = f"let {text(*results)} = all_reduce({reducer.name}, {text(*values)} over {text(*axes)}"
            line += f"{where})"
        case device.Open(channel):
            line = f"channel {channel.name}: {channel.dtype}[{channel.capacity}]"
        case device.Send(channel, values):
            line = f"{channel.name}.send({text(*values)})"
        case device.Receive(channel, results, advance):
            window = "" if advance == len(results) else f"advance={advance}"
            line = f"let {text(*results)} = {channel.name}.receive({window})"
        case device.Enqueue(queue):
            line = f"on queue {queue}:"
        case device.Drain(queue):
            line = "wait for every queue" if queue is None else f"wait for queue {queue}"
        case device.Otherwise():
            line = "else:"
        case device.Assert(condition, message):
            line = f"assert {text(condition)}, {message!r}"
        case device.ExternCall(result, name, arguments, once):
            line = f"{name}({', '.join(_argument(argument, names) for argument in arguments)})"
            line = (line if result is None else f"let {text(result)} = {line}") + (
                f"  # once per {once}" if once else ""
            )
        case device.Log(label, values):
            line = f"trace({label!r}, {text(*values)})"
        case device.Free(buffer):
            line = f"free {buffer.name}"
        case device.Labelled(label, region):
            line = f"{'region' if region == 'label' else region} {label}:"
        case _:
            assert_never(statement)
    return type(statement).__name__.lower(), line


def _argument(argument: Expr | str | Pointer, names: Mapping[Any, str]) -> str:
    if isinstance(argument, Pointer):
        start, stop = show(argument.offset, names), show(argument.offset + argument.extent, names)
        return f"{argument.buffer.name}.flat[{start}:{stop}] as {argument.mode}"
    return repr(argument) if isinstance(argument, str) else show(argument, names)
