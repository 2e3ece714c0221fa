"""Loop IR to LLVM IR. Accumulators are SSA values, so they stay in registers with no optimizer's help."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import assert_never

from ynncore.codegen import memory
from ynncore.codegen.assembler import Assembler, Operand, literal, sequence
from ynncore.codegen.clock import clock_function
from ynncore.codegen.dot4 import add_words
from ynncore.codegen.expressions import Expressions, Index
from ynncore.codegen.interface import CLOCK, ENTRY, LAST_STAMP, SCRATCH, STAGE_TIMES, Interface
from ynncore.codegen.interleaving import PendingStore, interleaves, store_interleaved
from ynncore.codegen.memory import Mask
from ynncore.ir import build, loops
from ynncore.ir.expr import Apply, Expr, Op, Read, Reducer
from ynncore.ir.loops import Block
from ynncore.ir.stage import Array
from ynncore.ir.traverse import reads_in
from ynncore.ir.types import DType
from ynncore.lower.kernel import Kernel
from ynncore.target.costs import STREAMED_BYTES
from ynncore.target.cpu import Target

_STAMP = f"""
define internal void @stamp(ptr %context, i64 %stage) noinline nounwind {{
  %clock_at = getelementptr i64, ptr %context, i64 {CLOCK}
  %clock = load i64, ptr %clock_at
  %now = call i64 @now(i64 %clock)
  %last_at = getelementptr i64, ptr %context, i64 {LAST_STAMP}
  %last = load i64, ptr %last_at
  store i64 %now, ptr %last_at
  %times_at = getelementptr i64, ptr %context, i64 {STAGE_TIMES}
  %times = load ptr, ptr %times_at
  %time_at = getelementptr i64, ptr %times, i64 %stage
  %time = load i64, ptr %time_at
  %elapsed = sub i64 %now, %last
  %total = add i64 %time, %elapsed
  store i64 %total, ptr %time_at
  ret void
}}
"""


def emit(kernel: Kernel, interface: Interface, target: Target, name: str = ENTRY) -> str:
    emitter = _Emitter(replace(kernel, body=interface.body), interface, target)
    emitter.tiles()
    slots = len(kernel.arguments) + len(interface.parameters) + len(interface.scalars)
    widths = (f'"{kind}-vector-width"="{target.vector_bytes * 8}"' for kind in ("prefer", "min-legal"))
    return "\n".join(
        (
            f"define void @{name}(ptr dereferenceable({8 * slots}) align 8 %arguments,",
            "  i64 %first, i64 %stop, ptr %context) #0 {",
            "entry:",
            *emitter.code.scopes[0].lines,
            "ret void\n}",
            *emitter.code.declarations.values(),
            clock_function() + _STAMP if len(kernel.stages) > 1 else "",
            f"attributes #0 = {{ nounwind {' '.join(widths)} }}",
        )
    )


@lru_cache(maxsize=16)
def _is_epilogue(store: loops.Store) -> bool:
    return any(
        isinstance(r.source, loops.Buffer) and r.source.scope == "register" for r in reads_in(store.value)
    )


def _changed_by(body: Block) -> set[Array]:
    """The buffers that a body writes and that outlive it."""
    statements = list(loops.statements_in(body))
    written = {element.source for statement in statements for element in loops.elements_written(statement)}
    return written - {statement.buffer for statement in statements if isinstance(statement, loops.Allocate)}


class _Emitter:
    def __init__(self, kernel: Kernel, interface: Interface, target: Target) -> None:
        self.kernel, self.interface = kernel, interface
        self.code = Assembler()
        self.scope = Expressions(self.code, interface, target)
        self.stage = 0
        self.pending: list[PendingStore] | None = None
        """In a loop that interleaves, the stores so far."""
        arguments = Operand("%arguments", "ptr")
        for slot, buffer in enumerate(kernel.arguments):
            self.scope.pointers[buffer] = self._slot(arguments, slot, "ptr")
        for slot, parameter in enumerate(interface.parameters, len(kernel.arguments)):
            self.scope.indices[parameter] = Index(parts=((self._slot(arguments, slot, "i64"), 1),))
        for slot, scalar in enumerate(interface.scalars, len(kernel.arguments) + len(interface.parameters)):
            self.scope.scalars[scalar] = memory.advance(self.code, arguments, "i64", literal(slot, "i64"))
        scratch = self._slot(self.scope.context, SCRATCH, "ptr")
        for buffer, offset in interface.scratch_offsets.items():
            self.scope.pointers[buffer] = memory.advance(self.code, scratch, "i8", self.scope.value(offset))
        self.profiling = self.code.binary(
            "icmp ne", self._slot(self.scope.context, STAGE_TIMES, "i64"), literal(0, "i64")
        )
        self.streamed = next(iter(kernel.arguments)) if kernel.streams and target.vector_bytes >= 32 else None
        if self.streamed is not None:
            self.is_large = self._value(build.const(self.streamed.size_bytes) >= STREAMED_BYTES)

    def _slot(self, table: Operand, slot: int, element: str) -> Operand:
        return self.code.here(
            f"load {element}, {memory.advance(self.code, table, 'i64', literal(slot, 'i64'))}", element
        )

    def tiles(self) -> None:
        """The parallel loops, as one loop over the tiles that this call was given."""
        code, parallel = self.code, self.kernel.parallel_loops

        def tile(number: Operand) -> None:
            for loop in parallel[:0:-1]:
                extent = code.intrinsic(
                    "umax", self._value(build.const(loop.variable.size)), literal(1, "i64")
                )
                if isinstance(loop.variable.size, int):
                    extent = literal(loop.variable.size, "i64")
                self.scope.indices[loop.variable] = Index(parts=((code.binary("urem", number, extent), 1),))
                number = code.binary("udiv", number, extent)
            self.scope.indices[parallel[0].variable] = Index(parts=((number, 1),))
            self.block(parallel[-1].body)

        if parallel:
            self._repeat(Operand("%first", "i64"), Operand("%stop", "i64"), (), tile)
        else:
            self.block(self.kernel.body)
        if self.streamed is not None:
            code.effect(code.call_text("llvm.x86.sse.sfence", "void", []))

    def _value(self, expr: Expr) -> Operand:
        self.scope.begin_statement()
        return self.scope.value(expr)

    def block(self, block: Block) -> None:
        for position, statement in enumerate(block):
            match statement:
                case loops.For():
                    self._for(statement)
                case loops.If(condition, body):
                    self._branch(self._value(condition), body, partial(self.block, body))
                case loops.Let(variable, value):
                    self.scope.begin_statement()
                    self.scope.indices[variable] = self.scope.index(value)
                case loops.Allocate():
                    pass
                case loops.Store(element, value):
                    self._store(element, self._value(value))
                    if self.scope.registers and _is_epilogue(statement):
                        self.scope.forget_loads()  # loading a bias again is cheaper than spilling a sum
                case loops.Accumulate():
                    self._accumulate(statement)
                case loops.Prefetch(element):
                    self._prefetch(element)
                case loops.Produce():
                    self._produce(statement, not any(isinstance(s, loops.Produce) for s in block[:position]))
                case _:
                    assert_never(statement)

    def _produce(self, statement: loops.Produce, is_first: bool) -> None:
        """Each stamp charges the time since the last one to the stage that was running."""
        outer, self.stage = self.stage, statement.stage
        if statement.stage and is_first:
            self._stamp(outer)
        self.block(statement.body)
        if statement.stage:
            self._stamp(statement.stage)
        self.stage = outer

    def _stamp(self, stage: int) -> None:
        self._branch(
            self.profiling, (), lambda: self.code.effect(f"call void @stamp(ptr %context, i64 {stage})")
        )

    def _for(self, loop: loops.For) -> None:
        scope = self.scope
        count = self._value(build.const(loop.variable.size))

        def iteration(index: Index) -> None:
            scope.indices[loop.variable] = index
            self.block(loop.body)

        if count.literal is not None and count.literal <= 0:
            return
        if loop.kind == "vector":
            scope.lanes = loop.lanes
            if count.literal is None:
                narrow = self.code.convert(
                    "trunc", self.code.intrinsic("smax", count, literal(0, "i64")), "i32"
                )
                inside = self.code.binary("icmp slt", sequence(range(loop.lanes), "i32"), narrow)
                scope.mask = Mask(None, inside, loop.is_entered)
            elif count.literal < loop.lanes:
                scope.mask = Mask(count.literal)
            iteration(Index(stride=1))
            scope.lanes, scope.mask = 1, Mask()
        elif interleaves(loop):
            self.pending = []
            for position in range(count.literal):
                iteration(Index(position))
            stores, self.pending = self.pending, None
            columns = len(stores) // count.literal
            for column in range(columns):
                store_interleaved(self.code, stores[column::columns])
        elif count.literal is not None and (loop.kind == "unrolled" or count.literal == 1):
            for position in range(count.literal):
                iteration(Index(position))
        elif loop.kind == "unrolled":
            self._unroll_up_to(loop, count)
        else:
            self._repeat(
                literal(0, "i64"),
                count,
                loop.body,
                lambda i: iteration(Index(parts=((i, 1),))),
                loop.is_entered,
            )

    def _unroll_up_to(self, loop: loops.For, count: Operand) -> None:
        """Copies past the extent are skipped or, where they only fill registers, repeat the last one."""
        code, scope = self.code, self.scope
        written = (e.source for s in loops.statements_in(loop.body) for e in loops.elements_written(s))
        speculates = all(
            isinstance(buffer, loops.Buffer) and buffer.scope == "register" for buffer in written
        )
        last = code.binary("sub", count, literal(1, "i64"))
        for position in range(loop.lanes):
            scope.indices[loop.variable] = Index(position)
            if not speculates:
                inside = code.binary("icmp sgt", count, literal(position, "i64"))
                self._branch(inside, (), partial(self.block, loop.body))
                continue
            if position:
                scope.indices[loop.variable] = Index(
                    parts=((code.sealed(code.intrinsic("smin", last, literal(position, "i64"))), 1),)
                )
            scope.copies[loop.variable] = Index(position)
            self.block(loop.body)
        scope.copies.pop(loop.variable, None)

    def _repeat(
        self,
        start: Operand,
        stop: Operand,
        body: Block,
        emit_body: Callable[[Operand], None],
        is_entered: bool = False,
    ) -> None:
        code = self.code
        certain = is_entered or (start.literal is not None and stop.literal is not None)
        entered = literal(True, "i1") if certain else code.binary("icmp slt", start, stop)
        self._region(entered, body, emit_body, (start, stop))

    def _branch(self, condition: Operand, body: Block, emit_body: Callable[[], None]) -> None:
        if condition.literal is None:
            self._region(condition, body, lambda _: emit_body(), None)
        elif condition.literal:
            emit_body()

    def _region(
        self,
        entered: Operand,
        body: Block,
        emit_body: Callable[[Operand], None],
        trip: tuple[Operand, Operand] | None,
    ) -> None:
        """A body that runs if `entered`: once, or with `trip` for each counter from start to stop."""
        code, registers = self.code, self.scope.registers
        changed = _changed_by(body) if registers else set()
        before, all_before = (
            {key: value for key, value in registers.items() if key[0] in changed},
            dict(registers),
        )
        outer, inner = code.scopes[-1], code.open()
        head, after = inner.label, code.name("after")
        counter = Operand(f"%{code.name('i')}", "i64", 1, code.depth)
        carried = {
            k: Operand(f"%{code.name()}", v.element, v.lanes, code.depth) for k, v in before.items() if trip
        }
        registers.update(carried)
        self.scope.forget_loads()
        emit_body(counter)
        self.scope.forget_loads()
        code.scopes.pop()

        def merge(name: str, first: Operand, later: Operand) -> str:
            return f"{name} = phi {first.type} [{first.text}, %{outer.label}], [{later.text}, %{inner.label}]"

        lines = [
            f"br {entered}, label %{head}, label %{after}" if entered.literal is None else f"br label %{head}"
        ]
        lines += [f"{head}:", *(merge(phi.text, before[key], registers[key]) for key, phi in carried.items())]
        if trip:
            following = Operand(f"{counter.text}.next", "i64")
            lines += [merge(counter.text, trip[0], following), *inner.lines]
            lines.append(f"{following.text} = add nuw nsw {counter}, 1")
            lines.append(f"{counter.text}.more = icmp ne {following}, {trip[1].text}")
            lines.append(f"br i1 {counter.text}.more, label %{head}, label %{after}")
        else:
            lines += [*inner.lines, f"br label %{after}"]
        lines.append(f"{after}:")
        for key, first in before.items():
            all_before[key] = registers[key]._replace(depth=code.depth, literal=None)
            if entered.literal is None:
                all_before[key] = Operand(f"%{code.name()}", first.element, first.lanes, code.depth)
                lines.append(merge(all_before[key].text, first, registers[key]))
        registers.clear()
        registers.update(all_before)
        outer.lines += lines
        outer.label = after

    def _store(self, element: Read, value: Operand) -> None:
        scope = self.scope
        if (register := scope.register(element)) is not None:
            scope.registers[register[0]] = self.code.splat(value, scope.lanes if register[1] else 1)
            return
        if element.dtype is DType.BOOL:
            value = self.code.convert("zext", value, "i8")
        address, width = scope.address(element), scope.target.vector_bytes
        store = partial(memory.store, self.code, address, value, scope.mask)
        is_whole = address.stride == 1 and address.lanes * element.dtype.bytes == width and scope.mask.is_full
        if self.pending is not None and address.pointer.lanes == 1 and address.lanes > 1:
            self.pending.append(PendingStore(address, value, scope.mask))
        elif element.source is self.streamed and is_whole:
            bypasses = self.code.binary("and", self.is_large, memory.is_aligned(self.code, address, width))
            self._branch(bypasses, (), partial(memory.stream, self.code, address, value, width))
            self._branch(self.code.binary("xor", bypasses, literal(True, "i1")), (), store)
        else:
            store()
        scope.forget_loads(element.source)

    def _accumulate(self, statement: loops.Accumulate) -> None:
        code, scope, reducer = self.code, self.scope, statement.reducer
        scope.begin_statement()
        register = scope.register(statement.elements[0])
        per_lane = register[1] if register else scope.address(statement.elements[0]).lanes > 1
        old = [scope.value(element) for element in statement.elements]
        match reducer.op, statement.values:
            case Op.ADD, (Apply(Op.MUL, factors),) if factors[0].dtype.is_float and (
                per_lane or scope.lanes == 1
            ):
                new = [code.intrinsic("fmuladd", *map(scope.value, factors), old[0])]
            case Op.ADD, (term,) if per_lane and (total := add_words(scope, old[0], term)) is not None:
                new = [total]
            case _:
                values = [scope.value(value) for value in statement.values]
                new = self._combine(reducer, old, values if per_lane else self._across_lanes(reducer, values))
        # Spare lanes of a tile are never stored, but those of partial results are joined with the rest.
        if register and per_lane and statement.is_partial and not scope.mask.is_full:
            on = scope.mask.vector(code, scope.lanes)
            new = [code.select(on, fresh, stale) for fresh, stale in zip(new, old, strict=True)]
        for element, value in zip(statement.elements, new, strict=True):
            self._store(element, value)

    def _combine(self, reducer: Reducer, left: Sequence[Operand], right: Sequence[Operand]) -> list[Operand]:
        self.scope.begin_statement(dict(zip((*reducer.left, *reducer.right), (*left, *right), strict=True)))
        return [self.scope.value(result) for result in reducer.results]

    def _across_lanes(self, reducer: Reducer, values: list[Operand]) -> list[Operand]:
        code, lanes = self.code, self.scope.lanes
        values = [code.splat(value, lanes) for value in values]
        if not self.scope.mask.is_full:
            on = self.scope.mask.vector(code, lanes)
            values = [
                code.select(on, v, self.scope.value(i))
                for v, i in zip(values, reducer.identities, strict=True)
            ]
        while lanes := lanes // 2:
            low, high = ([code.shuffle(v, v, range(at, at + lanes)) for v in values] for at in (0, lanes))
            values = self._combine(reducer, low, high)
        return values

    def _prefetch(self, element: Read) -> None:
        self.scope.begin_statement()
        pointer = self.code.lane(self.scope.address(element).pointer, 0)
        if f"prefetch {pointer}" not in (known := self.code.scopes[-1].known):
            known[f"prefetch {pointer}"] = pointer
            to_second_level = [literal(0, "i32"), literal(2, "i32"), literal(1, "i32")]
            self.code.effect(self.code.call_text("llvm.prefetch.p0", "void", [pointer, *to_second_level]))
