"""Reading Python's own monotonic clock from machine code, for the driver and the kernels alike."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import ir

_WORD = ir.IntType(64)


def read_clock(builder: Any, address: Any) -> Any:
    """Nanoseconds. The clock either returns them or, from Python 3.13, writes them to its argument."""
    with builder.goto_entry_block():
        slot = builder.alloca(_WORD)
    builder.store(_WORD(0), slot)
    clock = builder.inttoptr(address, ir.FunctionType(_WORD, [_WORD]).as_pointer())
    returned = builder.call(clock, [builder.ptrtoint(slot, _WORD)])
    written = builder.load(slot)
    return builder.select(builder.icmp_signed("==", written, _WORD(0)), returned, written)


@cache
def clock_function() -> str:
    """`i64 @now(i64 address)` as LLVM IR."""
    function = ir.Function(ir.Module(), ir.FunctionType(_WORD, [_WORD]), "now")
    function.linkage = "internal"
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(read_clock(builder, function.args[0]))
    return str(function)
