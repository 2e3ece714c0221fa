"""Primitives and casts as LLVM instructions, on scalars and vectors alike."""

from __future__ import annotations

import math

from ynncore.codegen.assembler import Assembler, Operand, element_type, literal, suffix
from ynncore.ir.expr import Expr, Op
from ynncore.ir.types import DType
from ynncore.ir.value_ranges import fits
from ynncore.target.cpu import Target

_FLOAT = {Op.ADD: "fadd", Op.SUB: "fsub", Op.MUL: "fmul", Op.DIV: "fdiv"}
_FLOAT |= {Op.EQ: "fcmp oeq", Op.NE: "fcmp une", Op.LT: "fcmp olt", Op.LE: "fcmp ole"}
_FLOAT_INTRINSICS = {Op.FMA: "fmuladd", Op.SQRT: "sqrt", Op.ABS: "fabs", Op.COPYSIGN: "copysign"}
_ROUNDINGS = {Op.FLOOR: "floor", Op.CEIL: "ceil", Op.ROUND: "roundeven", Op.TRUNC: "trunc"}
_INTEGER = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_INTEGER |= {Op.EQ: "icmp eq", Op.NE: "icmp ne"}
_FALSE = literal(False, "i1")


def has_instruction(op: Op, dtype: DType, target: Target) -> bool:
    if not dtype.is_float:
        return op is not Op.POW
    if op in _ROUNDINGS:
        return target.has("sse4.1")
    return op in _FLOAT or op in _FLOAT_INTRINSICS or op in (Op.NEG, Op.MIN, Op.MAX)


def has_conversion(source: DType, result: DType, target: Target) -> bool:
    narrow = [dtype for dtype in (source, result) if dtype.is_float and dtype.bits < 32]
    return not narrow or (narrow == [DType.F16] and target.has("f16c"))


def apply(code: Assembler, op: Op, dtype: DType, operands: list[Operand], target: Target) -> Operand:
    return (
        _on_floats(code, op, operands, target) if dtype.is_float else _on_integers(code, op, dtype, operands)
    )


def _on_floats(code: Assembler, op: Op, operands: list[Operand], target: Target) -> Operand:
    first = operands[0]
    if op in _FLOAT:
        return code.binary(_FLOAT[op], *operands)
    if op is Op.NEG:
        return code.pure(f"fneg {first}", first.element, first.lanes, first)
    if op not in (Op.MIN, Op.MAX):
        return code.intrinsic(_FLOAT_INTRINSICS.get(op) or _ROUNDINGS[op], *operands)
    if not target.is_x86:
        return code.intrinsic("minimum" if op is Op.MIN else "maximum", *operands)
    # x86's minimum and maximum give their second operand if either is NaN.
    bound, value = operands if operands[1].literal is None else operands[::-1]
    result = code.select(code.binary("fcmp olt" if op is Op.MIN else "fcmp ogt", bound, value), bound, value)
    if bound.literal is not None and not math.isnan(bound.literal):
        return result
    return code.select(code.binary("fcmp uno", bound, bound), bound, result)


def _on_integers(code: Assembler, op: Op, dtype: DType, operands: list[Operand]) -> Operand:
    first, sign = operands[0], "s" if dtype.is_signed else "u"
    if op in _INTEGER:
        return code.binary(_INTEGER[op], *operands)
    match op:
        case Op.LT | Op.LE:
            return code.binary(f"icmp {sign}{op.name.lower()}", *operands)
        case Op.MIN | Op.MAX:
            return code.intrinsic(f"{sign}{op.name.lower()}", *operands)
        case Op.NOT:
            return code.binary("xor", first, literal(-1, first.element))
        case Op.NEG:
            return code.binary("sub", literal(0, first.element), first)
        case Op.ABS:
            return code.intrinsic("abs", first, flags=[_FALSE]) if dtype.is_signed else first
        case Op.LEADING_ZEROS:
            return code.intrinsic("ctlz", first, flags=[_FALSE])
        case Op.POPCOUNT:
            return code.intrinsic("ctpop", first)
        case Op.SHL | Op.SHR:
            return _shift(code, op, dtype, *operands)
    return _divide(code, op, dtype, *operands)


def _shift(code: Assembler, op: Op, dtype: DType, value: Operand, count: Operand) -> Operand:
    instruction = "shl" if op is Op.SHL else "ashr" if dtype.is_signed else "lshr"
    if count.literal is not None and 0 <= count.literal < dtype.bits:
        return code.binary(instruction, value, count)
    most = literal(dtype.bits - 1, count.element)
    shifted = code.binary(instruction, value, code.intrinsic("umin", count, most))
    if instruction == "ashr":
        return shifted
    return code.select(code.binary("icmp ugt", count, most), literal(0, value.element), shifted)


def _divide(code: Assembler, op: Op, dtype: DType, dividend: Operand, divisor: Operand) -> Operand:
    """Division by 0 gives 0, and the least integer over -1 wraps: the instructions would trap on both."""
    zero, one = literal(0, divisor.element), literal(1, divisor.element)
    is_plain = divisor.literal is not None and divisor.literal > 0
    by_zero = _FALSE if is_plain else code.binary("icmp eq", divisor, zero)
    negates = (
        _FALSE
        if is_plain or not dtype.is_signed
        else code.binary("icmp eq", divisor, literal(-1, divisor.element))
    )
    safe = code.select(negates, one, code.select(by_zero, one, divisor))
    quotient = code.binary("sdiv" if dtype.is_signed else "udiv", dividend, safe)
    remainder = code.binary("sub", dividend, code.binary("mul", quotient, safe))
    if dtype.is_signed and op in (Op.FLOORDIV, Op.MOD):
        opposed = code.binary("icmp slt", code.binary("xor", remainder, safe), zero)
        late = code.binary("and", opposed, code.binary("icmp ne", remainder, zero))
        quotient = code.binary("add", quotient, code.convert("sext", late, quotient.element))
        remainder = code.binary("add", remainder, code.select(late, safe, zero))
    if op in (Op.REM, Op.MOD):
        return remainder
    return code.select(by_zero, zero, code.select(negates, code.binary("sub", zero, dividend), quotient))


def convert(code: Assembler, value: Operand, source: DType, result: DType, target: Target) -> Operand:
    element = element_type(result)
    if source is DType.F16:
        return code.convert("fpext", code.convert("bitcast", value, "half"), element)
    if result is DType.F16:
        return code.convert("bitcast", code.convert("fptrunc", value, "half"), element)
    if result is DType.BOOL:
        return code.binary("fcmp une" if source.is_float else "icmp ne", value, literal(0, value.element))
    if source.is_float and result.is_float:
        return code.convert("fpext" if result.bits > source.bits else "fptrunc", value, element)
    if result.is_float:
        return code.convert("sitofp" if source.is_signed else "uitofp", value, element)
    if source.is_float:
        return _saturate(code, value, result, target)
    if source.bits < 8:  # the byte's upper bits hold nothing
        spare = literal(8 - source.bits, "i8")
        return code.binary("ashr" if source.is_signed else "lshr", code.binary("shl", value, spare), spare)
    if result.bits < 8:
        return code.binary("and", value, literal(2**result.bits - 1, "i8"))
    if value.element == element:
        return value
    widens = result.bytes > source.bytes or source is DType.BOOL
    return code.convert(("sext" if source.is_signed else "zext") if widens else "trunc", value, element)


def fits_in_int32(value: Expr) -> bool:
    """Whether a float32 has been clamped, so that converting it cannot overflow."""
    return value.dtype is DType.F32 and fits(value, DType.I32)


def to_int32(code: Assembler, value: Operand, rounds: bool, target: Target) -> Operand:
    """A float that is in range or NaN, truncated or rounded half to even."""
    if not target.is_x86:
        return _saturate(code, code.intrinsic("roundeven", value) if rounds else value, DType.I32, target)
    converted = nearest_int32(code, value) if rounds else code.convert("fptosi", value, "i32")
    return code.select(code.binary("fcmp ord", value, value), converted, literal(0, "i32"))


def nearest_int32(code: Assembler, value: Operand) -> Operand:
    """x86's conversion, which rounds half to even and gives −2³¹ for NaN."""
    like = Operand("", "i32", value.lanes)
    return code.call(f"llvm.lrint.{suffix(like)}.{suffix(value)}", like, value)


def _saturate(code: Assembler, value: Operand, result: DType, target: Target) -> Operand:
    """Float to integer. LLVM's saturating conversion goes lane by lane on x86, so there it is spelled out."""
    element, instruction = element_type(result), "fptosi" if result.is_signed else "fptoui"
    if not target.is_x86:
        like = Operand("", element, value.lanes)
        return code.call(f"llvm.{instruction}.sat.{suffix(like)}.{suffix(value)}", like, value)
    low, high = result.limits
    ceiling = literal(float(high + 1), value.element)
    inside = code.binary(
        "and",
        code.binary("fcmp oge", value, literal(float(low), value.element)),
        code.binary("fcmp olt", value, ceiling),
    )
    under = code.binary("fcmp olt", value, literal(float(low), value.element))
    edge = code.select(under, literal(low, element), literal(0, element))
    edge = code.select(code.binary("fcmp oge", value, ceiling), literal(high, element), edge)
    return code.select(inside, code.convert(instruction, value, element), edge)
