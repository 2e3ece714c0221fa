"""How many bytes of weights an executable holds, and in which form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ynncore.graph.spill import is_spilled
from ynncore.ir.stage import Constant
from ynncore.ir.types import Data
from ynncore.runtime.executable import Executable
from ynncore.runtime.memory.allocation import address_of


class WeightBytes(NamedTuple):
    original: int
    """The graph's constants, and those computed from them, that are held in memory."""
    spilled: int
    """Those that lie in a temporary file instead."""
    packed: int
    """The copies that were made for kernels. Other runtimes may share them."""


def weight_bytes(executable: Executable) -> WeightBytes:
    """Reads no weight."""
    constants: list[Data] = []
    copies: list[Data] = []
    for each in _with_bodies(executable):
        program = each.schedule.program
        constants += (v.data for v in (*each.graph.values, *program.graph.values) if v.data is not None)
        constants += (constant.data for constant in program.folded.values())
        for array, data in each.weights.items():
            is_read_in_place = isinstance(array, Constant) and data is array.data
            (constants if is_read_in_place else copies).append(data)
    in_memory = (data for data in constants if not is_spilled(data))
    return WeightBytes(_total(in_memory), _total(filter(is_spilled, constants)), _total(copies))


def _with_bodies(executable: Executable) -> Iterator[Executable]:
    yield executable
    for bodies in executable.bodies.values():
        for body in bodies.values():
            yield from _with_bodies(body.executable)


def _total(arrays: Iterable[Data]) -> int:
    """Views that start at one address count once, and so do the repeats of a broadcast."""
    sizes: dict[int, int] = {}
    for data in arrays:
        count = math.prod(size for size, stride in zip(data.shape, data.strides, strict=True) if stride)
        address = address_of(data)
        sizes[address] = max(sizes.get(address, 0), min(count, data.size) * data.itemsize)
    return sum(sizes.values())
