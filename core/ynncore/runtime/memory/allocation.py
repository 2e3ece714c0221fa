"""Aligned memory, within a limit, and the arrays that runs hand out."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ynncore.codegen.interface import ALIGNMENT
from ynncore.graph.limits import check_memory, within_memory
from ynncore.ir.types import Data

HUGE_PAGE = 2 << 20
_SPARES = 2
"""A loop such as `y = rt.run(...)` still holds one result while the next is made."""


def address_of(array: Data) -> int:
    return int(array.ctypes.data)


def allocate(size: int, purpose: str) -> Data:
    """Uninitialized, aligned bytes, with one whole vector readable after them.

    NumPy asks for huge pages from 4 MiB up. A block that can fill one starts where one does.
    """
    check_memory(size, purpose)
    alignment = HUGE_PAGE if size >= HUGE_PAGE else ALIGNMENT
    with within_memory(purpose):
        memory = np.empty(size + alignment + ALIGNMENT, np.uint8)
    start = -address_of(memory) % alignment
    return memory[start : start + size]


def typed(memory: Data, shape: Sequence[int], dtype: np.dtype[Any], offset: int = 0) -> Data:
    return np.ndarray(shape, dtype, memory, offset)


class Recycler:
    """Gives one tensor's arrays, reusing memory that nothing refers to any more, to spare page faults.

    Every view of an array refers to the array that owns the memory, so the owner's count tells.
    """

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._spares: list[tuple[Data, int]] = []

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Data:
        size = math.prod(shape) * dtype.itemsize
        for memory, unused in self._spares:
            if size <= memory.size <= 2 * size and sys.getrefcount(memory.base) == unused:
                return typed(memory, shape, dtype)
        memory = allocate(size, self._purpose)
        self._spares = [(memory, sys.getrefcount(memory.base)), *self._spares[: _SPARES - 1]]
        return typed(memory, shape, dtype)
