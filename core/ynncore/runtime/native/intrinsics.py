"""What the driver needs beyond numba's Python: raw words, atomics and calls by address."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ynncore.codegen.clock import read_clock

_WORD = ir.IntType(64)


def _operation(result: Any, emit: Callable[..., Any], count: int) -> Any:
    """An intrinsic on `count` integers, which `emit(builder, *operands)` generates."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        value = emit(builder, *operands)
        return context.get_dummy_value() if result is types.void else value

    typed = result(*[types.int64] * count), generate
    by_count = {
        0: lambda typing: typed,
        1: lambda typing, a: typed,
        2: lambda typing, a, b: typed,
        3: lambda typing, a, b, c: typed,
        4: lambda typing, a, b, c, d: typed,
        5: lambda typing, a, b, c, d, e: typed,
    }
    return intrinsic(by_count[count])


def _at(builder: Any, table: Any, slot: Any) -> Any:
    return builder.gep(builder.inttoptr(table, _WORD.as_pointer()), [slot], source_etype=_WORD)


def _get(builder: Any, table: Any, slot: Any) -> Any:
    return builder.load_atomic(_at(builder, table, slot), "monotonic", 8, typ=_WORD)


def _put(builder: Any, table: Any, slot: Any, value: Any) -> None:
    builder.store_atomic(value, _at(builder, table, slot), "monotonic", 8)


def _observe(builder: Any, table: Any, slot: Any) -> Any:
    return builder.load_atomic(_at(builder, table, slot), "seq_cst", 8, typ=_WORD)


def _exchange(builder: Any, table: Any, slot: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", _at(builder, table, slot), value, "seq_cst")


def _increase(builder: Any, table: Any, slot: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", _at(builder, table, slot), amount, "seq_cst")


def _replace(builder: Any, table: Any, slot: Any, old: Any, new: Any) -> Any:
    return builder.extract_value(
        builder.cmpxchg(_at(builder, table, slot), old, new, "seq_cst", "seq_cst"), 1
    )


def _call(builder: Any, address: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(_WORD, [_WORD] * len(operands))
    return builder.call(builder.inttoptr(address, signature.as_pointer()), operands)


def _relax(builder: Any) -> None:
    if builder.module.triple.startswith("x86_64"):
        signature = ir.FunctionType(ir.VoidType(), [])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.sse2.pause"), [])


get = _operation(types.int64, _get, 2)
put = _operation(types.void, _put, 3)
# These four are ordered among all threads.
observe = _operation(types.int64, _observe, 2)
exchange = _operation(types.int64, _exchange, 3)
increase = _operation(types.int64, _increase, 3)
replace = _operation(types.boolean, _replace, 4)
call = _operation(types.void, _call, 3)
call_kernel = _operation(types.void, _call, 5)
now = _operation(types.int64, read_clock, 1)
relax = _operation(types.void, _relax, 0)
