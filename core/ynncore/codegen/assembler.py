"""LLVM IR as text, with common subexpressions shared and invariant ones hoisted as they are written.

Doing both here means that no LLVM optimization pass has to run, which is most of a compile's time.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ynncore.ir.types import DType

_FOLDED = {"add": operator.add, "mul": operator.mul, "and": operator.and_, "xor": operator.xor}
"""What is worked out here for constant vectors, so that addresses and masks can tell their lanes."""


class Operand(NamedTuple):
    """An LLVM value. `depth` is the scope in which it is defined, and 0 for a literal.

    A constant vector has its `literal` in every lane, or else `each` lane's own number.
    """

    text: str
    element: str
    lanes: int = 1
    depth: int = 0
    literal: Any = None
    each: tuple[int, ...] | None = None

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def element_type(dtype: DType) -> str:
    """Storage types are integers of their size."""
    return {DType.F32: "float", DType.F64: "double", DType.BOOL: "i1"}.get(dtype) or f"i{8 * dtype.bytes}"


def literal(value: Any, element: str, lanes: int = 1) -> Operand:
    if element in ("float", "double"):
        text = "0x" + struct.pack(">d", value).hex().upper()
    elif element == "i1":
        text = "true" if value else "false"
    else:
        half = 1 << (int(element[1:]) - 1)
        text = str((int(value) + half) % (2 * half) - half)
    return Operand(text if lanes == 1 else f"splat ({element} {text})", element, lanes, 0, value)


def sequence(values: Sequence[int], element: str) -> Operand:
    items = ", ".join(str(literal(value, element)) for value in values)
    return Operand(f"<{items}>", element, len(values), each=tuple(values))


def known_lanes(value: Operand, lanes: int) -> tuple[int, ...] | None:
    return value.each if value.literal is None else (value.literal,) * lanes


@dataclass
class Scope:
    label: str
    lines: list[str] = field(default_factory=list)
    known: dict[str, Operand] = field(default_factory=dict)


class Assembler:
    """Writes one function. A scope's lines join its parent's when it closes, so the parent can still grow."""

    def __init__(self) -> None:
        self.scopes = [Scope("entry")]
        self.declarations: dict[str, str] = {}
        self._count = 0

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    def name(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def pure(self, text: str, element: str, lanes: int, *operands: Operand) -> Operand:
        """An instruction with no effect and no way to fail, placed as far out as its operands allow."""
        depth = max([operand.depth for operand in operands], default=0)
        scope = self.scopes[depth]
        if (result := scope.known.get(text)) is None:
            result = scope.known[text] = Operand(f"%{self.name()}", element, lanes, depth)
            scope.lines.append(f"{result.text} = {text}")
        return result

    def here(self, text: str, element: str, lanes: int = 1) -> Operand:
        """An instruction that must stay where it is."""
        result = Operand(f"%{self.name()}", element, lanes, self.depth)
        self.effect(f"{result.text} = {text}")
        return result

    def effect(self, text: str) -> None:
        self.scopes[-1].lines.append(text)

    def binary(self, instruction: str, left: Operand, right: Operand) -> Operand:
        left, right = self.alike(left, right)
        if (left.each or right.each) and instruction in _FOLDED:
            lefts, rights = known_lanes(left, left.lanes), known_lanes(right, left.lanes)
            if lefts and rights:
                return sequence(list(map(_FOLDED[instruction], lefts, rights)), left.element)
        element = "i1" if "cmp" in instruction else left.element
        return self.pure(f"{instruction} {left}, {right.text}", element, left.lanes, left, right)

    def convert(self, instruction: str, value: Operand, element: str, lanes: int | None = None) -> Operand:
        lanes = lanes or value.lanes
        return self.pure(f"{instruction} {value} to {vector_type(element, lanes)}", element, lanes, value)

    def select(self, condition: Operand, then: Operand, otherwise: Operand) -> Operand:
        if condition.literal is not None:
            return then if condition.literal else otherwise
        then, otherwise = self.alike(then, otherwise, condition)[:2]
        return self.pure(
            f"select {condition}, {then}, {otherwise}", then.element, then.lanes, condition, then, otherwise
        )

    def sealed(self, value: Operand) -> Operand:
        """The same value, which LLVM's strength reduction will not compute again inside a loop."""
        return (
            value
            if value.literal is not None
            else self.pure(f"freeze {value}", value.element, value.lanes, value)
        )

    def shuffle(self, first: Operand, second: Operand, picks: Sequence[int]) -> Operand:
        if len(picks) == 1:
            return self.lane(first, picks[0])
        text = f"shufflevector {first}, {second}, {sequence(picks, 'i32')}"
        return self.pure(text, first.element, len(picks), first, second)

    def lane(self, vector: Operand, position: int) -> Operand:
        if vector.lanes == 1:
            return vector
        return self.pure(f"extractelement {vector}, i32 {position}", vector.element, 1, vector)

    def gather_lanes(self, values: Sequence[Operand]) -> Operand:
        if len(values) == 1:
            return values[0]
        vector = Operand("poison", values[0].element, len(values))
        for position, value in enumerate(values):
            text = f"insertelement {vector}, {value}, i32 {position}"
            vector = self.pure(text, value.element, len(values), vector, value)
        return vector

    def splat(self, value: Operand, lanes: int) -> Operand:
        if value.lanes == lanes:
            return value
        if value.literal is not None:
            return literal(value.literal, value.element, lanes)
        type_ = vector_type(value.element, lanes)
        first = self.pure(f"insertelement {type_} poison, {value}, i32 0", value.element, lanes, value)
        text = f"shufflevector {first}, {type_} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(text, value.element, lanes, first)

    def alike(self, *values: Operand) -> list[Operand]:
        lanes = max([value.lanes for value in values])
        return [self.splat(value, lanes) for value in values]

    def call_text(self, function: str, returns: str, arguments: Sequence[Operand]) -> str:
        if function not in self.declarations:
            self.declarations[function] = (
                f"declare {returns} @{function}({', '.join(a.type for a in arguments)})"
            )
        return f"call {returns} @{function}({', '.join(map(str, arguments))})"

    def call(self, function: str, like: Operand, *arguments: Operand) -> Operand:
        """A pure function whose result has the type of `like`."""
        return self.pure(self.call_text(function, like.type, arguments), like.element, like.lanes, *arguments)

    def intrinsic(self, name: str, *arguments: Operand, flags: Sequence[Operand] = ()) -> Operand:
        """An LLVM intrinsic that is overloaded on the one type of its operands."""
        same = self.alike(*arguments)
        return self.call(f"llvm.{name}.{suffix(same[0])}", same[0], *same, *flags)

    def open(self) -> Scope:
        self.scopes.append(Scope(self.name("block")))
        return self.scopes[-1]


def suffix(value: Operand) -> str:
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(value.element, value.element)
    return element if value.lanes == 1 else f"v{value.lanes}{element}"
