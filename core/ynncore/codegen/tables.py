"""Reading a table of 256 bytes for a whole vector at once, with the instructions that move bytes about."""

from __future__ import annotations

from functools import partial, reduce

from ynncore.codegen import memory
from ynncore.codegen.assembler import Assembler, Operand, literal
from ynncore.codegen.memory import Address, Mask
from ynncore.stages.tables import TABLE_ENTRIES, TableMethod

_ROW_BYTES = 16
_SHUFFLES = {32: "llvm.x86.avx2.pshuf.b", 64: "llvm.x86.avx512.pshuf.b.512"}


def look_up(
    code: Assembler, table: Operand, positions: Operand, method: TableMethod, register_bytes: int
) -> Operand:
    """The entry at each lane's position. Any position is safe, so no lane needs a mask.

    The instructions take whole registers, and the widest vector fills two.
    """
    lanes, find = positions.lanes, _permuted if method == "permute" else _shuffled
    narrow, unused = code.convert("trunc", positions, "i8"), Operand("poison", "i8", lanes)
    found = []
    for start in range(0, lanes, register_bytes):
        picks = [min(lane, lanes) for lane in range(start, start + register_bytes)]
        found.append(find(code, table, code.shuffle(narrow, unused, picks)))
    return code.shuffle(found[0], found[-1], range(lanes))


def _entries(code: Assembler, table: Operand, start: int, count: int) -> Operand:
    pointer = memory.advance(code, table, "i8", literal(start, "i64"))
    return memory.load(code, Address(pointer, "i8", 1, count), Mask(), table)


def _permuted(code: Assembler, table: Operand, positions: Operand) -> Operand:
    """One permutation picks from two registers by the low seven bits, and the top bit says which one's."""
    lanes = positions.lanes

    def half(start: int) -> Operand:
        first, second = (_entries(code, table, at, lanes) for at in (start, start + lanes))
        return code.call("llvm.x86.avx512.vpermi2var.qi.512", positions, first, positions, second)

    is_high = code.binary("icmp slt", positions, literal(0, "i8"))
    return code.select(is_high, half(TABLE_ENTRIES // 2), half(0))


def _shuffled(code: Assembler, table: Operand, positions: Operand) -> Operand:
    """A shuffle gives 0 where a pick's top bit is set, which adding 112 does to all outside the row."""
    lanes = positions.lanes

    def from_row(start: int) -> Operand:
        row = _entries(code, table, start, _ROW_BYTES)
        repeated = code.shuffle(row, row, [lane % _ROW_BYTES for lane in range(lanes)])
        within = code.binary("sub", positions, literal(start, "i8"))
        picks = code.intrinsic("uadd.sat", within, literal(128 - _ROW_BYTES, "i8"))
        return code.call(_SHUFFLES[lanes], picks, repeated, picks)

    return reduce(partial(code.binary, "or"), map(from_row, range(0, TABLE_ENTRIES, _ROW_BYTES)))
