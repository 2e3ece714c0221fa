"""Vectors that are stored with a stride, shuffled so that neighbouring elements are stored together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ynncore.codegen import memory
from ynncore.codegen.assembler import Assembler, Operand, literal
from ynncore.codegen.memory import Address, Mask
from ynncore.ir import build, loops
from ynncore.ir.expr import Const
from ynncore.ir.traverse import reads_in, substitute
from ynncore.stages.stored import MOST_INTERLEAVED


class PendingStore(NamedTuple):
    address: Address
    value: Operand
    mask: Mask


def interleaves(loop: loops.For) -> bool:
    """Whether an unrolled loop only stores vectors, in each lane next to those of the copy before."""
    if not _is_spelt_out(loop) or loop.variable.size == 1:
        return False
    body = loop.body
    if len(body) == 1 and isinstance(body[0], loops.For) and _is_spelt_out(body[0]):
        body = body[0].body  # A register tile's columns.
    match body:
        case (loops.For(lane, "vector", (loops.Store(element, value),)),):
            place = loops.flat_index(element)
            are_neighbours = place - loop.variable is substitute(place, {loop.variable: build.const(0)})
            is_read = any(read.source is element.source for read in reads_in(value))
            are_equally_long = loop.variable not in build.const(lane.size).free
            return are_neighbours and are_equally_long and not is_read and not place.reads
    return False


def _is_spelt_out(loop: loops.For) -> bool:
    return loop.kind == "unrolled" and isinstance(loop.variable.extent, Const)


def store_interleaved(code: Assembler, stores: Sequence[PendingStore]) -> None:
    """Lane i of the j-th value goes j elements after the first value's lane i."""
    address, _, mask = stores[0]
    is_alike = all((each.address.stride, each.mask) == (address.stride, mask) for each in stores)
    lanes_halve = address.lanes.bit_count() == 1
    if is_alike and address.stride == len(stores) <= MOST_INTERLEAVED:
        _store_dense(code, stores)
    elif is_alike and mask.condition is None and abs(address.stride) >= len(stores) and lanes_halve:
        for first in range(0, len(stores), address.lanes):
            _store_transposed(code, stores[first : first + address.lanes])
    else:
        for store in stores:
            memory.store(code, *store)


def _store_transposed(code: Assembler, stores: Sequence[PendingStore]) -> None:
    """One short vector for each lane, in place of a scalar for each lane of each value."""
    address, _, mask = stores[0]
    lanes, width = address.lanes, 1 << (len(stores) - 1).bit_length()
    values = [code.splat(store.value, lanes) for store in stores]
    values += values[-1:] * (width - len(stores))
    zipped = [lane + offset for lane in range(lanes) for offset in (0, lanes)]
    # Zipping the first half with the second, log2(width) times, leaves the elements in order of their lanes.
    for _ in range(width.bit_length() - 1):
        pairs = zip(values[: width // 2], values[width // 2 :], strict=True)
        values = [code.shuffle(*pair, half) for pair in pairs for half in (zipped[:lanes], zipped[lanes:])]
    for lane in range(mask.count or lanes):
        vector, start = divmod(lane * width, lanes)
        run = code.shuffle(values[vector], values[vector], range(start, start + len(stores)))
        place = memory.advance(code, address.pointer, address.element, literal(lane * address.stride, "i64"))
        memory.store(code, Address(place, address.element, 1, len(stores)), run, Mask())


def _store_dense(code: Assembler, stores: Sequence[PendingStore]) -> None:
    """The values fill each other's gaps, so together they are one store."""
    (address, _, mask), count = stores[0], len(stores)
    lanes = address.lanes
    values = [code.splat(store.value, lanes) for store in stores]
    values += values[-1:] * (MOST_INTERLEAVED - count)
    low, high = (code.shuffle(values[first], values[first + 1], range(2 * lanes)) for first in (0, 2))
    joined = code.shuffle(low, high, [part * lanes + lane for lane in range(lanes) for part in range(count)])
    condition = mask.condition
    if condition is not None and condition.lanes > 1:
        condition = code.shuffle(condition, condition, [lane for lane in range(lanes) for _ in range(count)])
    wide = Mask(None if mask.count is None else mask.count * count, condition, mask.is_on)
    memory.store(code, replace(address, stride=1, lanes=lanes * count), joined, wide)
