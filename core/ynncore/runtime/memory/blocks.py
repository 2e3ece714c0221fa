"""Memory straight from the system, whose pages count only once written and can be given back."""

from __future__ import annotations

import math
import mmap
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ynncore.codegen.interface import ALIGNMENT
from ynncore.counts import round_up
from ynncore.ir.types import Data
from ynncore.runtime.memory.allocation import HUGE_PAGE, address_of


class WeightsBlock:
    """Room for arrays of the given sizes, which lie in order on huge pages and are freed one by one.

    An array is written into `vacant` bytes, and then kept or left to be overwritten by the next.
    """

    def __init__(self, sizes: Iterable[int]) -> None:
        total = sum(round_up(size, ALIGNMENT) for size in sizes)
        alignment = HUGE_PAGE if total >= HUGE_PAGE else ALIGNMENT
        self._pages = _fresh_pages(alignment + total)
        self._used = -address_of(np.ndarray(1, np.uint8, self._pages)) % alignment
        _advise(self._pages, "MADV_HUGEPAGE", self._used, self._used + total - total % HUGE_PAGE)

    def vacant(self, size: int) -> Data:
        return np.ndarray(size, np.uint8, self._pages, self._used)

    def keep(self, memory: Data) -> None:
        """Takes the latest vacant bytes. Their pages go back to the system with the last view of them."""
        start, self._used = self._used, self._used + round_up(memory.size, ALIGNMENT)
        weakref.finalize(memory, _advise, self._pages, "MADV_DONTNEED", start, self._used).atexit = False

    def trim(self) -> None:
        """Gives back the pages of what was written and not kept."""
        _advise(self._pages, "MADV_DONTNEED", self._used, len(self._pages))


def untouched_zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Data:
    """Takes memory only where it is written. `np.zeros` may clear all of a block that it reuses."""
    return np.ndarray(shape, dtype, _fresh_pages(math.prod(shape) * dtype.itemsize))


def _fresh_pages(size: int) -> mmap.mmap:
    """Zeros, with one whole vector readable after them."""
    try:
        return mmap.mmap(-1, size + ALIGNMENT, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"{size:,} bytes: {error.strerror}") from None


def _advise(pages: mmap.mmap, advice: str, start: int, end: int) -> None:
    """Advice on the whole pages within a range. A system may lack it or decline it."""
    start, end = round_up(start, mmap.PAGESIZE), end - end % mmap.PAGESIZE
    if start < end and hasattr(mmap, advice):
        with suppress(OSError):
            pages.madvise(getattr(mmap, advice), start, end - start)
