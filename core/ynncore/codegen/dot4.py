"""The products within 32-bit words, added to a sum by the CPU's dot-product instructions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from ynncore.codegen.assembler import Assembler, Operand, literal
from ynncore.codegen.expressions import Expressions
from ynncore.codegen.memory import Address
from ynncore.ir import build
from ynncore.ir.expr import Apply, Bitcast, Cast, Const, Expr, Op, Read
from ynncore.ir.loops import flat_index
from ynncore.ir.types import DType
from ynncore.target.cpu import Target

_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_BYTE_PAIRS = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}
_FIT_HALF_A_WORD = frozenset({DType.I8, DType.U8, DType.I16})
_EACH_BYTE = 0x01010101
_MOST_NIBBLE_WORDS = 4
"""Their pairs of products, of up to 2·255·15, add up without overflow in 16 bits."""


class _Word(NamedTuple):
    """The elements from `first` on, as `dtype`: each with the bits of `flip` inverted, or just a `nibble`."""

    first: Read
    dtype: DType
    flip: int = 0
    nibble: Literal["low", "high"] | None = None

    @property
    def fits_signed(self) -> bool:
        return self.dtype.is_signed or self.nibble is not None


class _Dot(NamedTuple):
    """The dot product of two words that have `parts` elements each."""

    x: _Word
    w: _Word
    parts: int


def _element(factor: Expr) -> _Word | None:
    match factor:
        case Cast(Read(dtype=DType.I8 | DType.U8 | DType.I16) as read):
            return _Word(read, read.dtype)
        case Cast(Apply(Op.XOR, (Bitcast(Read() as read, DType.I8 | DType.U8 as dtype), Const(flip)))):
            return _Word(read, dtype, flip % 256)
        case Cast(Apply(Op.AND, (Read(dtype=DType.U8) as read, Const(15)))):
            return _Word(read, DType.U8, nibble="low")
        case Cast(Apply(Op.SHR, (Read(dtype=DType.U8) as read, Const(4)))):
            return _Word(read, DType.U8, nibble="high")
    return None


def _word(factors: Sequence[Expr]) -> _Word | None:
    """The word that the factors make, if they are neighbours in memory and are treated alike."""
    found = list(map(_element, factors))
    if (word := found[0]) is None:
        return None
    for place, element in enumerate(found):
        if element is None or (element.first.source, *element[1:]) != (word.first.source, *word[1:]):
            return None
        if flat_index(element.first) - flat_index(word.first) is not build.const(place):
            return None
    return word


@lru_cache(maxsize=16)
def _dots(term: Expr) -> tuple[_Dot, ...]:
    """The dot products whose sum the term is, if it is one."""
    addends: list[Expr] = []
    while isinstance(term, Apply) and term.op is Op.ADD:
        term, last = term.operands
        addends.insert(0, last)
    products = [p.operands for p in (term, *addends) if isinstance(p, Apply) and p.op is Op.MUL]
    if len(products) != len(addends) + 1 or term.dtype is not DType.I32:
        return ()
    if (first := _element(products[0][0])) is None or len(products) % (count := 4 // first.dtype.bytes):
        return ()
    dots = []
    for start in range(0, len(products), count):
        x, w = map(_word, zip(*products[start : start + count], strict=True))
        if x is None or w is None or x.dtype is not first.dtype or w.dtype.bytes > x.dtype.bytes:
            return ()
        dots.append(_Dot(x, w, count))
    return tuple(dots)


def add_words(scope: Expressions, total: Operand, term: Expr) -> Operand | None:
    """total + term, or None where no instruction does better than the term as it is written."""
    code, lanes, target, dots = scope.code, scope.lanes, scope.target, _dots(term)
    if not 16 <= 4 * lanes <= target.vector_bytes:
        return None
    if not dots:
        return _add_lone_product(scope, total, term) if target.is_x86 else None
    instructions = {_instruction(dot, target, lanes) for dot in dots}
    if len(instructions) > 1 or (instruction := instructions.pop()) is None:
        return None
    if instruction == "pmaddubsw" and len(dots) > _MOST_NIBBLE_WORDS:
        return None
    if not all(_is_loadable(scope.address(word.first), dot.parts) for dot in dots for word in (dot.x, dot.w)):
        return None
    total = code.splat(total, lanes)
    operands = [_operands(scope, dot, instruction) for dot in dots]
    if instruction == "pmaddubsw":
        return code.binary("add", total, _sum_of_nibble_products(code, operands, lanes))
    for left, right in operands:
        if instruction == "pmaddwd":
            total = _add_pairs(scope, total, left, right)
        elif instruction == "vpdpbusd":
            total = code.call(f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", total, total, left, right)
        else:
            total = code.call("llvm.aarch64.neon.sdot.v4i32.v16i8", total, total, left, right)
    return total


def _add_lone_product(scope: Expressions, total: Operand, term: Expr) -> Operand | None:
    """One product of narrow integers, as in a depthwise layer, taken as a pair whose second is 0·anything.

    A 32-bit multiplication takes two turns on many x86 CPUs, and cannot add.
    """
    match term:
        case Apply(Op.MUL, (Cast(Read() as x) as left, Cast(Read() as w) as right)):
            if term.dtype is not DType.I32 or not {x.dtype, w.dtype} <= _FIT_HALF_A_WORD:
                return None
        case _:
            return None
    code, lanes = scope.code, scope.lanes
    low_half = code.binary("and", scope.value(right), literal(0xFFFF, "i32"))
    halves = [
        code.convert("bitcast", code.splat(v, lanes), "i16", 2 * lanes) for v in (scope.value(left), low_half)
    ]
    return _add_pairs(scope, code.splat(total, lanes), *halves)


def _add_pairs(scope: Expressions, total: Operand, left: Operand, right: Operand) -> Operand:
    code, lanes = scope.code, scope.lanes
    if _has_vnni(scope.target, lanes):
        return code.call(f"llvm.x86.avx512.vpdpwssd.{32 * lanes}", total, total, left, right)
    return code.binary("add", total, code.call(f"llvm.x86.{_PAIRS[lanes]}", total, left, right))


def _has_vnni(target: Target, lanes: int) -> bool:
    return "avx512vnni" in target.features or ("avxvnni" in target.features and lanes < 16)


_Instruction = Literal["sdot", "vpdpbusd", "pmaddubsw", "pmaddwd"]


def _instruction(dot: _Dot, target: Target, lanes: int) -> _Instruction | None:
    x, w, count = dot
    if not target.is_x86:
        is_signed = count == 4 and x.fits_signed and w.fits_signed
        return "sdot" if is_signed and "dotprod" in target.features else None
    if count == 2:
        return "pmaddwd" if w.dtype.is_signed else None
    has_one_sign = not w.dtype.is_signed if x.dtype.is_signed else w.fits_signed
    if not has_one_sign:
        return None
    if _has_vnni(target, lanes):
        return "vpdpbusd"
    return "pmaddubsw" if w.nibble and "ssse3" in target.features else None


def _is_loadable(address: Address, count: int) -> bool:
    return address.stride % count == 0 and address.pointer.lanes == 1


def _operands(scope: Expressions, dot: _Dot, instruction: _Instruction) -> tuple[Operand, Operand]:
    """x86's instructions for bytes take the unsigned operand first."""
    x, w = (_load(scope, word, dot.parts) for word in (dot.x, dot.w))
    if w.element != x.element:
        w = scope.code.convert("sext", w, x.element)
    return (w, x) if instruction in ("vpdpbusd", "pmaddubsw") and dot.x.dtype.is_signed else (x, w)


def _load(scope: Expressions, word: _Word, count: int) -> Operand:
    """One word for each lane, as a vector of their elements."""
    code, address = scope.code, scope.address(word.first)
    element = f"i{8 * count * word.dtype.bytes}"
    whole = Address(address.pointer, element, address.stride // count, address.lanes)
    loaded = code.splat(scope.load(word.first.source, whole), scope.lanes)
    if word.flip:
        loaded = code.binary("xor", loaded, literal(word.flip * _EACH_BYTE, element))
    if word.nibble == "high":
        loaded = code.binary("lshr", loaded, literal(4, element))
    if word.nibble:
        loaded = code.binary("and", loaded, literal(15 * _EACH_BYTE, element))
    return code.convert("bitcast", loaded, address.element, count * scope.lanes)


def _sum_of_nibble_products(
    code: Assembler, operands: Sequence[tuple[Operand, Operand]], lanes: int
) -> Operand:
    ones = literal(1, "i16", 2 * lanes)
    pairs, *others = (code.call(f"llvm.x86.{_BYTE_PAIRS[lanes]}", ones, *pair) for pair in operands)
    for other in others:
        pairs = code.binary("add", pairs, other)
    return code.call(f"llvm.x86.{_PAIRS[lanes]}", literal(0, "i32", lanes), pairs, ones)
