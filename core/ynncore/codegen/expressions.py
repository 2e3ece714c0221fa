"""Expressions as LLVM instructions, within the unrolled and vector loops around them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ynncore.codegen import arithmetic, memory
from ynncore.codegen.assembler import Assembler, Operand, element_type, known_lanes, literal, sequence
from ynncore.codegen.expand import expand, library_function
from ynncore.codegen.interface import STATUS, Interface
from ynncore.codegen.memory import Address, Mask
from ynncore.codegen.tables import look_up
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Op
from ynncore.ir.loops import Buffer, flat_index
from ynncore.ir.scalars import ON_INTEGERS
from ynncore.ir.stage import Array
from ynncore.ir.types import INDEX, DType
from ynncore.stages.proving import PROVEN
from ynncore.stages.tables import table_method
from ynncore.target.cpu import Target

_expand = lru_cache(maxsize=1024)(expand)


class Index(NamedTuple):
    """offset + stride·lane + Σ coefficient·operand. Keeping the parts apart lets addresses share them."""

    offset: int = 0
    stride: int = 0
    parts: tuple[tuple[Operand, int], ...] = ()

    @property
    def known(self) -> int | None:
        return None if self.stride or self.parts else self.offset


class Expressions:
    def __init__(self, code: Assembler, interface: Interface, target: Target) -> None:
        self.code, self.interface, self.target = code, interface, target
        self.indices: dict[Expr, Index] = {}
        self.copies: dict[Expr, Index] = {}
        """For an unrolled loop's variable that is clamped in addresses, which copy of the body this is."""
        self.pointers: dict[Array, Operand] = {}
        self.scalars: dict[Expr, Operand] = {}
        """Where each scalar argument lies."""
        self.registers: dict[tuple[Array, int], Operand] = {}
        self.lanes = 1
        self.mask = Mask()
        self.context = Operand("%context", "ptr")
        self._values: dict[Expr, Operand] = {}
        self._loads: dict[Array, dict[tuple[Address, Mask], Operand]] = {}

    def begin_statement(self, given: dict[Expr, Operand] | None = None) -> None:
        self._values = given or {}

    def forget_loads(self, buffer: Array | None = None) -> None:
        if buffer is None:
            self._loads.clear()
        else:
            self._loads.pop(buffer, None)

    def index(self, expr: Expr) -> Index:
        if (found := self.indices.get(expr)) is not None:
            return found
        match expr:
            case ir.Const(value):
                return Index(value)
            case ir.Sum():
                return self._sum(expr)
            case ir.Apply(Op.MIN | Op.MAX | Op.FLOORDIV | Op.MOD as op, (left, right)):
                return self._quotient_or_extremum(expr, op, self.index(left), self.index(right))
        return _opaque(self._values.get(expr) or self._compute(expr))

    def _sum(self, expr: ir.Sum) -> Index:
        offset, stride = expr.offset, 0
        parts: dict[Operand, int] = {}
        for factors, scale in expr.terms:
            varying = []
            for factor in map(self.index, factors):
                if factor.known is None:
                    varying.append(factor)
                else:
                    scale *= factor.offset
            if len(varying) > 1 and scale:
                varying = [self._product(varying)]
            term = varying[0] if varying else Index(1)
            offset, stride = offset + scale * term.offset, stride + scale * term.stride
            for operand, coefficient in term.parts:
                parts[operand] = parts.get(operand, 0) + scale * coefficient
        return Index(offset, stride, tuple(part for part in parts.items() if part[1]))

    def _product(self, factors: list[Index]) -> Index:
        operands = sorted(map(self.operand, factors), key=lambda operand: (operand.lanes, operand.depth))
        for other in operands[1:]:
            operands[0] = self.code.binary("mul", operands[0], other)
        return _opaque(operands[0])

    def _quotient_or_extremum(self, expr: ir.Apply, op: Op, left: Index, right: Index) -> Index:
        if left.known is not None and right.known is not None:
            return Index(ON_INTEGERS[op](left.offset, right.offset))
        is_natural = op in (Op.FLOORDIV, Op.MOD) and all(operand.limits[0] >= 0 for operand in expr.operands)
        operands = [self.operand(left), self.operand(right)]
        if (folded := _folded(op, operands, "i64")) is not None:
            return _opaque(folded)
        return _opaque(
            self.code.sealed(
                arithmetic.apply(self.code, op, DType.U64 if is_natural else INDEX, operands, self.target)
            )
        )

    def _scaled_parts(self, index: Index) -> list[Operand]:
        """The parts, those that change least often first."""
        scaled = [
            self.code.binary("mul", part, literal(c, "i64")) if c != 1 else part for part, c in index.parts
        ]
        return sorted(scaled, key=lambda part: (part.lanes, part.depth))

    def operand(self, index: Index) -> Operand:
        parts = self._scaled_parts(index)
        if index.stride:
            parts.append(sequence([index.offset + index.stride * lane for lane in range(self.lanes)], "i64"))
        elif index.offset or not parts:
            parts.append(literal(index.offset, "i64"))
        for part in parts[1:]:
            parts[0] = self.code.binary("add", parts[0], part)
        return parts[0]

    def address(self, element: ir.Read) -> Address:
        index, pointer = self.index(flat_index(element)), self.pointers[element.source]
        type_ = "i8" if element.dtype is DType.BOOL else element_type(element.dtype)
        by_lane = tuple((part, scale) for part, scale in index.parts if part.lanes > 1)
        if any(part.each is None for part, _ in by_lane):
            return Address(
                memory.advance(self.code, pointer, type_, self.operand(index)), type_, 0, self.lanes
            )
        common = Index(parts=tuple(part for part in index.parts if part not in by_lane))
        for part in (*self._scaled_parts(common), literal(index.offset, "i64")):
            if part.depth > pointer.depth > 0:
                pointer = self.code.sealed(pointer)
            pointer = memory.advance(self.code, pointer, type_, part)
        if by_lane:
            offsets = self.operand(Index(0, index.stride, by_lane))
            pointers = memory.advance(self.code, pointer, type_, offsets)
            return Address(pointers, type_, 0, self.lanes, pointer, offsets.each)
        return Address(pointer, type_, index.stride, self.lanes if index.stride else 1)

    def register(self, element: ir.Read) -> tuple[tuple[Array, int], bool] | None:
        """The register that holds an element, and whether it has one per lane."""
        assert isinstance(element.source, Buffer)
        if element.source.scope != "register":
            return None
        clamped = {variable: self.indices[variable] for variable in self.copies}
        self.indices.update(self.copies)
        index = self.index(flat_index(element))
        self.indices.update(clamped)
        assert not index.parts, element
        return (element.source, index.offset), index.stride != 0

    def value(self, expr: Expr) -> Operand:
        if (result := self._values.get(expr)) is None:
            result = self.operand(self.index(expr)) if expr.dtype is INDEX else self._compute(expr)
            self._values[expr] = result
        return result

    def _compute(self, expr: Expr) -> Operand:
        code = self.code
        match expr:
            case ir.Read():
                return self._read(expr)
            case ir.Var(_, _, dtype):
                # Like a literal, an invariant load may be hoisted or repeated as the registers allow.
                element = element_type(dtype)
                return code.here(f"load {element}, {self.scalars[expr]}, !invariant.load !{{}}", element)
            case ir.Const(value, dtype):
                if dtype.arithmetic is not dtype:
                    value = np.array(value, dtype.numpy).view(f"u{dtype.bytes}").item()
                return literal(value, element_type(dtype))
            case ir.Apply(op, operands) if arithmetic.has_instruction(op, operands[0].dtype, self.target):
                values = list(map(self.value, operands))
                compares_indices = operands[0].dtype is INDEX and op in ir.COMPARISONS
                if compares_indices and (folded := _folded(op, values, "i1")) is not None:
                    return folded
                return arithmetic.apply(code, op, operands[0].dtype, values, self.target)
            case ir.Cast(value, DType.I32) if arithmetic.fits_in_int32(value):
                is_rounded = isinstance(value, ir.Apply) and value.op is Op.ROUND
                return arithmetic.to_int32(
                    code, self.value(value.children[0] if is_rounded else value), is_rounded, self.target
                )
            case ir.Cast(
                ir.Apply(Op.ADD, (ir.Cast(ir.Apply(Op.ROUND, (real,)) as rounded), zero_point)),
                DType.I8 | DType.U8,
            ) if self.target.is_x86 and zero_point.dtype is DType.I32 and arithmetic.fits_in_int32(rounded):
                level = arithmetic.nearest_int32(code, self.value(real))  # For NaN, the low byte is 0.
                return code.convert("trunc", code.binary("add", level, self.value(zero_point)), "i8")
            case ir.Cast(ir.Read(dtype=DType.F16) as half) if self.target.has("f16c"):
                # A load broadcasts for nothing, so that comes before the conversion.
                halves = code.sealed(code.splat(self.value(half), self.lanes))
                return arithmetic.convert(code, halves, DType.F16, DType.F32, self.target)
            case ir.Cast(value, dtype) if arithmetic.has_conversion(value.dtype, dtype, self.target):
                return arithmetic.convert(code, self.value(value), value.dtype, dtype, self.target)
            case ir.Bitcast(value, dtype):
                bits = self.value(value)
                return (
                    bits
                    if bits.element == element_type(dtype)
                    else code.convert("bitcast", bits, element_type(dtype))
                )
            case ir.Select(condition, then, otherwise):
                chosen = self.value(condition)
                if chosen.literal is not None:
                    return self.value(then if chosen.literal else otherwise)
                if not isinstance(expr, ir.Guard):
                    return code.select(chosen, self.value(then), self.value(otherwise))
                refused = code.binary("xor", chosen, literal(True, "i1"))
                return code.select(chosen, self._value_if(chosen, then), self._value_if(refused, otherwise))
            case ir.Checked(index, _, message):
                return self.value(index) if message == PROVEN else self._checked(expr)
        if (function := library_function(expr)) is not None:
            arguments = code.alike(*map(self.value, expr.children))
            lanes = [
                [code.lane(argument, lane) for argument in arguments] for lane in range(arguments[0].lanes)
            ]
            return code.gather_lanes([code.call(function, scalars[0], *scalars) for scalars in lanes])
        return self.value(_expand(expr))

    def _value_if(self, condition: Operand, expr: Expr) -> Operand:
        outer = self.mask, self._values
        self.mask, self._values = self.mask.narrowed(self.code, condition), dict(self._values)
        result = self.value(expr)
        self.mask, self._values = outer
        return result

    def _read(self, read: ir.Read) -> Operand:
        if (register := self.register(read)) is not None:
            return self.registers[register[0]]
        if method := table_method(read, self.target, self.lanes):
            positions = self.value(read.indices[0])
            if positions.lanes > 1:
                table = self.pointers[read.source]
                return look_up(self.code, table, positions, method, self.target.vector_bytes)
        loaded = self.load(read.source, self.address(read))
        return self.code.binary("icmp ne", loaded, literal(0, "i8")) if read.dtype is DType.BOOL else loaded

    def load(self, buffer: Array, address: Address) -> Operand:
        assert isinstance(buffer, Buffer)
        mask = self.mask
        if buffer.scope == "padded" and address.stride == 1 and mask.condition is None:
            mask = Mask()
        loads = self._loads.setdefault(buffer, {})
        if (address, mask) not in loads:
            loads[address, mask] = memory.load(self.code, address, mask, self.context)
        return loads[address, mask]

    def _checked(self, expr: ir.Checked) -> Operand:
        """The index, or 0 after reporting it. The runtime gives even an empty array one element to read."""
        code, index = self.code, self.value(expr.index)
        wrong = code.binary("icmp uge", index, self.value(expr.extent))
        failed = Mask(
            self.mask.count,
            wrong if self.mask.condition is None else code.binary("and", wrong, self.mask.condition),
        ).any(code)
        assert failed is not None
        status = memory.advance(code, self.context, "i64", literal(STATUS, "i64"))
        number = literal(self.interface.messages.index(expr.message) + 1, "i64")
        earlier = code.here(f"load i64, {status}", "i64")
        code.effect(f"store {code.select(failed, number, earlier)}, {status}")
        return code.select(wrong, literal(0, "i64"), index)


def _opaque(operand: Operand) -> Index:
    return Index(parts=((operand, 1),)) if operand.literal is None else Index(int(operand.literal))


def _folded(op: Op, operands: Sequence[Operand], element: str) -> Operand | None:
    """The result on two indices, if every lane of both is a constant."""
    lanes = max(operand.lanes for operand in operands)
    lefts, rights = (known_lanes(operand, lanes) for operand in operands)
    if lefts is None or rights is None:
        return None
    results = list(map(ON_INTEGERS[op], lefts, rights))
    return literal(results[0], element) if len(set(results)) == 1 else sequence(results, element)
