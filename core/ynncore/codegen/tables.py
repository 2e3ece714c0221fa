"""Reading a table of 256 bytes from registers, on CPUs that can permute bytes across a whole vector."""

from __future__ import annotations

from ynncore.codegen import memory
from ynncore.codegen.assembler import Assembler, Operand, literal
from ynncore.codegen.memory import Address, Mask
from ynncore.stages.tables import TABLE_ENTRIES

_BYTES = 64
"""In a register. One permutation picks from two of them, by the low seven bits of each position."""


def look_up(code: Assembler, table: Operand, positions: Operand) -> Operand:
    """The entry at each lane's position. Any position is safe, so no lane needs a mask."""
    lanes = positions.lanes
    narrow = code.convert("trunc", positions, "i8")
    picks = code.shuffle(narrow, Operand("poison", "i8", lanes), [min(i, lanes) for i in range(_BYTES)])

    def register(start: int) -> Operand:
        pointer = memory.advance(code, table, "i8", literal(start, "i64"))
        return memory.load(code, Address(pointer, "i8", 1, _BYTES), Mask(), table)

    def half(start: int) -> Operand:
        return code.call(
            "llvm.x86.avx512.vpermi2var.qi.512", picks, register(start), picks, register(start + _BYTES)
        )

    is_high = code.binary("icmp slt", picks, literal(0, "i8"))
    entries = code.select(is_high, half(TABLE_ENTRIES // 2), half(0))
    return code.shuffle(entries, entries, range(lanes))
