"""The products within two 32-bit words, added to a sum by the CPU's dot-product instructions."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from ynncore.codegen.assembler import Operand, literal
from ynncore.codegen.expressions import Expressions
from ynncore.codegen.memory import Address
from ynncore.ir import build
from ynncore.ir.expr import Apply, Bitcast, Cast, Const, Expr, Op, Read
from ynncore.ir.loops import flat_index
from ynncore.ir.types import DType
from ynncore.target.cpu import Target

_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


class _Word(NamedTuple):
    """The elements from `first` on, as `dtype`, after an exclusive or of each byte with `flip`."""

    first: Read
    dtype: DType
    flip: int


def _element(factor: Expr) -> _Word | None:
    match factor:
        case Cast(Read(dtype=DType.I8 | DType.U8 | DType.I16) as read):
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
    if len(factors) != len(products) + 1 or term.dtype is not DType.I32:
        return None
    words = []
    for side in zip(*factors, strict=True):
        found = list(map(_element, side))
        if (word := found[0]) is None or len(found) * word.dtype.bytes != 4:
            return None
        for place, byte in enumerate(found):
            if byte is None or (byte.first.source, *byte[1:]) != (word.first.source, *word[1:]):
                return None
            if flat_index(byte.first) - flat_index(word.first) is not build.const(place):
                return None
        words.append(word)
    return (words[0], words[1]) if words[1].dtype.is_signed else None


def _instruction(target: Target, dtype: DType, lanes: int) -> str | None:
    if not 16 <= 4 * lanes <= target.vector_bytes:
        return None
    if not target.is_x86:
        return (
            "llvm.aarch64.neon.sdot.v4i32.v16i8"
            if dtype is DType.I8 and "dotprod" in target.features
            else None
        )
    if dtype is DType.I16:
        return f"llvm.x86.{_PAIRS[lanes]}"
    has_vnni = "avx512vnni" in target.features or ("avxvnni" in target.features and lanes < 16)
    return f"llvm.x86.avx512.vpdpbusd.{32 * lanes}" if dtype is DType.U8 and has_vnni else None


def add_words(scope: Expressions, total: Operand, term: Expr) -> Operand | None:
    """total + term, or None where no instruction does better than the term as it is written."""
    code, lanes = scope.code, scope.lanes
    if (words := _words(term)) is None or (
        function := _instruction(scope.target, words[0].dtype, lanes)
    ) is None:
        return None
    count, addresses = 4 // words[0].dtype.bytes, [scope.address(word.first) for word in words]
    if any(address.stride % count or address.pointer.lanes > 1 for address in addresses):
        return None
    values = []
    for word, address in zip(words, addresses, strict=True):
        whole = Address(address.pointer, "i32", address.stride // count, address.lanes)
        loaded = code.splat(scope.load(word.first.source, whole), lanes)
        if word.flip:
            loaded = code.binary("xor", loaded, literal(word.flip * 0x01010101, "i32"))
        values.append(code.convert("bitcast", loaded, address.element, count * lanes))
    total = code.splat(total, lanes)
    if count == 2:
        return code.binary("add", total, code.call(function, total, *values))
    return code.call(function, total, total, *values)
