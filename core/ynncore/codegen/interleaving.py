"""Vectors that are stored with a stride, joined into one dense store where they fill each other's gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ynncore.codegen import memory
from ynncore.codegen.assembler import Assembler, Operand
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
    """Whether an unrolled loop only stores the neighbouring elements of each lane of its vectors."""
    count, body = loop.variable.extent, loop.body
    if loop.kind != "unrolled" or not isinstance(count, Const) or not 2 <= count.value <= MOST_INTERLEAVED:
        return False
    match body:
        case (loops.For(lane, "vector", (loops.Store(element, value),)),):
            place = loops.flat_index(element)
            rest = place - loop.variable - lane * count
            is_dense = rest is substitute(place, dict.fromkeys((loop.variable, lane), build.const(0)))
            is_read = any(read.source is element.source for read in reads_in(value))
            return is_dense and not is_read and not place.reads
    return False


def store_interleaved(code: Assembler, stores: Sequence[PendingStore]) -> None:
    """Lane i of the j-th value goes to place i·len(stores) + j. All have the first one's mask."""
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
