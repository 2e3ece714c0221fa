"""Loads and stores: whole vectors, masked tails, strides and gathers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ynncore.codegen.assembler import Assembler, Operand, literal, sequence, suffix, vector_type

_MOST_SHUFFLED_VECTORS = 4


@dataclass(frozen=True)
class Address:
    """Lane i is `stride`·i elements after `pointer`, or with a vector of pointers, at its own.

    Those pointers may be known to lie at constant `offsets` from one `base`.
    """

    pointer: Operand
    element: str
    stride: int
    lanes: int
    base: Operand | None = None
    offsets: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Mask:
    """The lanes that may touch memory: the first `count`, of which those where `condition` holds.

    With `is_on`, the first lane is known to be among them.
    """

    count: int | None = None
    condition: Operand | None = None
    is_on: bool = False

    def narrowed(self, code: Assembler, condition: Operand) -> Mask:
        if condition.literal:
            return self
        return Mask(
            self.count, condition if self.condition is None else code.binary("and", self.condition, condition)
        )

    def vector(self, code: Assembler, lanes: int) -> Operand:
        count = lanes if self.count is None else self.count
        prefix = sequence([lane < count for lane in range(lanes)], "i1")
        if self.condition is None:
            return prefix
        return (
            code.splat(self.condition, lanes)
            if count == lanes
            else code.binary("and", prefix, self.condition)
        )

    def known(self, lanes: int) -> list[int] | None:
        """The lanes that are on, if those are constant."""
        if self.condition is None:
            return list(range(self.count or lanes))
        each = self.condition.each
        return None if each is None else [lane for lane in range(self.count or lanes) if each[lane]]

    def any(self, code: Assembler) -> Operand | None:
        """Whether some lane is on; None if that is certain."""
        if self.is_on:
            return None
        if self.condition is None or self.condition.lanes == 1:
            return self.condition
        lanes = self.condition.lanes
        bits = code.convert("bitcast", self.vector(code, lanes), f"i{lanes}", 1)
        return code.binary("icmp ne", bits, literal(0, bits.element))

    @property
    def is_full(self) -> bool:
        return self.count is None and self.condition is None


def advance(code: Assembler, pointer: Operand, element: str, offset: Operand) -> Operand:
    if offset.literal == 0:
        return pointer
    lanes = max(pointer.lanes, offset.lanes)
    return code.pure(f"getelementptr {element}, {pointer}, {offset}", "ptr", lanes, pointer, offset)


def _pointers(code: Assembler, address: Address) -> Operand:
    if address.pointer.lanes > 1:
        return address.pointer
    offsets = [lane * address.stride for lane in range(address.lanes)]
    return advance(
        code,
        address.pointer,
        address.element,
        sequence(offsets, "i32" if abs(offsets[-1]) < 2**31 else "i64"),
    )


def load(code: Assembler, address: Address, mask: Mask, harmless: Operand) -> Operand:
    """`harmless` points at memory that can always be read in place of a scalar that must not be."""
    pointer, element, lanes = address.pointer, address.element, address.lanes
    if pointer.lanes == 1 and address.stride == 0:
        if (wanted := mask.any(code)) is not None:
            pointer = code.select(wanted, pointer, harmless)
        return code.here(f"load {element}, {pointer}, align 1", element)
    type_, zero = vector_type(element, lanes), Operand("zeroinitializer", element, lanes)
    if pointer.lanes == 1 and address.stride == 1:
        if mask.is_full:
            return code.here(f"load {type_}, {pointer}, align 1", element, lanes)
        call = code.call_text(
            f"llvm.masked.load.{suffix(zero)}.p0", type_, [pointer, mask.vector(code, lanes), zero]
        )
        return code.here(call, element, lanes)
    base = pointer if pointer.lanes == 1 else address.base
    if base is not None and (wanted_lanes := mask.known(lanes)) is not None:
        offsets = address.offsets or [lane * address.stride for lane in range(lanes)]
        wanted_offsets = {lane: offsets[lane] for lane in wanted_lanes}
        return _load_picked(code, Address(base, element, 1, lanes), wanted_offsets, harmless)
    pointers = _pointers(code, address)
    function = f"llvm.masked.gather.{suffix(zero)}.{suffix(pointers)}"
    return code.here(
        code.call_text(function, type_, [pointers, mask.vector(code, lanes), zero]), element, lanes
    )


def _load_picked(code: Assembler, start: Address, offsets: Mapping[int, int], harmless: Operand) -> Operand:
    """Each wanted lane's element, from its offset. Nothing before the first or after the last is read.

    Close elements come from whole vectors, shuffled; distant ones one at a time, which beats a gather.
    """
    element, lanes = start.element, start.lanes

    def at(offset: int, step: int, mask: Mask) -> Operand:
        pointer = advance(code, start.pointer, element, literal(offset, "i64"))
        return load(code, Address(pointer, element, step, lanes), mask, harmless)

    low, high = min(offsets.values(), default=0), max(offsets.values(), default=0)
    windows: dict[int, list[int]] = {}
    for lane, offset in offsets.items():
        windows.setdefault((offset - low) // lanes, []).append(lane)
    if len(windows) > min(_MOST_SHUFFLED_VECTORS, len(offsets) / 2):
        zero = literal(0, element)
        return code.gather_lanes([at(offsets[i], 0, Mask()) if i in offsets else zero for i in range(lanes)])
    span, result = high - low + 1, literal(0, element, lanes)
    for window, picked in windows.items():
        first = low + max(0, min(window * lanes, span - lanes))  # the last vector ends at the last element
        part = at(first, 1, Mask(span if span < lanes else None))
        result = code.shuffle(
            result, part, [lanes + offsets[i] - first if i in picked else i for i in range(lanes)]
        )
    return result


def is_aligned(code: Assembler, address: Address, boundary: int) -> Operand:
    bits = code.binary("and", code.convert("ptrtoint", address.pointer, "i64"), literal(boundary - 1, "i64"))
    return code.binary("icmp eq", bits, literal(0, "i64"))


def stream(code: Assembler, address: Address, value: Operand, size: int) -> None:
    """Store a whole, aligned vector past the cache. A fence must follow before another thread reads it."""
    code.effect(
        f"store {code.splat(value, address.lanes)}, {address.pointer}, align {size}, !nontemporal !{{i32 1}}"
    )


def store(code: Assembler, address: Address, value: Operand, mask: Mask) -> None:
    pointer, lanes = address.pointer, address.lanes
    value = code.splat(value, lanes)
    if pointer.lanes == 1 and (lanes == 1 or (address.stride == 1 and mask.is_full)):
        code.effect(f"store {value}, {pointer}, align 1")
    # With a mask of one lane, LLVM 22 stores a narrowed integer at its earlier, greater width.
    elif pointer.lanes == 1 and address.stride == 1 and mask != Mask(1):
        function = f"llvm.masked.store.{suffix(value)}.p0"
        code.effect(code.call_text(function, "void", [value, pointer, mask.vector(code, lanes)]))
    elif pointer.lanes == 1 and mask.condition is None:
        for lane in range(mask.count or lanes):
            place = advance(code, pointer, address.element, literal(lane * address.stride, "i64"))
            code.effect(f"store {code.lane(value, lane)}, {place}, align 1")
    else:
        pointers = _pointers(code, address)
        function = f"llvm.masked.scatter.{suffix(value)}.{suffix(pointers)}"
        code.effect(code.call_text(function, "void", [value, pointers, mask.vector(code, lanes)]))
