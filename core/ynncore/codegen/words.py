"""Four products of neighbouring bytes, added to a sum by the CPU's dot-product instructions."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from ynncore.codegen.assembler import Assembler, Operand, literal
from ynncore.codegen.expressions import Expressions
from ynncore.codegen.memory import Address
from ynncore.ir import build
from ynncore.ir.expr import Apply, Bitcast, Cast, Const, Expr, Op, Read
from ynncore.ir.loops import flat_index
from ynncore.ir.types import DType

_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


class _Word(NamedTuple):
    """Four bytes from `first` on, as `dtype`, after an exclusive or of each with `flip`."""

    first: Read
    dtype: DType
    flip: int


def _byte(factor: Expr) -> _Word | None:
    match factor:
        case Cast(Read(dtype=DType.I8 | DType.U8) as read):
            return _Word(read, read.dtype, 0)
        case Cast(Apply(Op.XOR, (Bitcast(Read() as read, DType.I8 | DType.U8 as dtype), Const(flip)))):
            return _Word(read, dtype, flip % 256)
    return None


@lru_cache(maxsize=16)
def _words(term: Expr) -> tuple[_Word, _Word] | None:
    """The two words, if the term is their dot product and the second is signed."""
    products: list[Expr] = []
    while isinstance(term, Apply) and term.op is Op.ADD:
        term, last = term.operands
        products.insert(0, last)
    factors = [p.operands for p in (term, *products) if isinstance(p, Apply) and p.op is Op.MUL]
    if len(factors) != 4 or len(products) != 3 or term.dtype is not DType.I32:
        return None
    words = []
    for side in zip(*factors, strict=True):
        found = list(map(_byte, side))
        if (word := found[0]) is None:
            return None
        for place, byte in enumerate(found):
            if byte is None or (byte.first.source, *byte[1:]) != (word.first.source, *word[1:]):
                return None
            if flat_index(byte.first) - flat_index(word.first) is not build.const(place):
                return None
        words.append(word)
    return (words[0], words[1]) if words[1].dtype is DType.I8 else None


def add_words(scope: Expressions, total: Operand, term: Expr) -> Operand | None:
    """total + term, or None where no instruction does better than the term as it is written."""
    code, target, lanes = scope.code, scope.target, scope.lanes
    if not 16 <= 4 * lanes <= target.vector_bytes or (words := _words(term)) is None:
        return None
    addresses = [scope.address(word.first) for word in words]
    if any(address.stride % 4 or address.pointer.lanes > 1 for address in addresses):
        return None
    if not target.is_x86 and ("dotprod" not in target.features or words[0].dtype is not DType.I8):
        return None
    values = []
    for word, address in zip(words, addresses, strict=True):
        loaded = scope.load(
            word.first.source, Address(address.pointer, "i32", address.stride // 4, address.lanes)
        )
        loaded = code.splat(loaded, lanes)
        values.append(
            code.binary("xor", loaded, literal(word.flip * 0x01010101, "i32")) if word.flip else loaded
        )
    total = code.splat(total, lanes)
    if not target.is_x86:
        function = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    elif words[0].dtype is DType.U8 and (
        "avx512vnni" in target.features or ("avxvnni" in target.features and lanes < 16)
    ):
        function = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
    else:
        # The instruction for pairs of bytes saturates, so each pair is widened to 16 bits first.
        for left, right in zip(
            *(_halves(code, v, w.dtype) for v, w in zip(values, words, strict=True)), strict=True
        ):
            total = code.binary("add", total, code.call(f"llvm.x86.{_PAIRS[lanes]}", total, left, right))
        return total
    return code.call(
        function, total, total, *(code.convert("bitcast", value, "i8", 4 * lanes) for value in values)
    )


def _halves(code: Assembler, words: Operand, dtype: DType) -> tuple[Operand, Operand]:
    """The even and the odd bytes, each widened to 16 bits."""
    pairs, eight = code.convert("bitcast", words, "i16", 2 * words.lanes), literal(8, "i16")
    shift = "ashr" if dtype.is_signed else "lshr"
    return code.binary(shift, code.binary("shl", pairs, eight), eight), code.binary(shift, pairs, eight)
