"""The weights cache: constants in the form that kernels read, with equal ones stored once."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from ynncore.graph.limits import check_memory, within_memory
from ynncore.graph.spill import release_spilled
from ynncore.ir.stage import Array, Constant
from ynncore.ir.types import Data
from ynncore.runtime.memory.allocation import typed
from ynncore.runtime.memory.blocks import WeightsBlock
from ynncore.stages.weights import Packed

_SAMPLES = 509
_COMPARED_BYTES = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Filled(Array):
    """A weight that was packed earlier. `fill` writes it into the memory that it is given."""

    fill: Callable[[Data], None]


class WeightsCache:
    """Holds packed weights for as long as a runtime uses them, and counts `hits` and `misses`.

    >>> graph = yv.Graph(y=yv.input("x", (8, 64)).dense(64))
    >>> first = graph.compile()
    >>> hits, size = yv.weights_cache.hits, yv.weights_cache.size
    >>> second = graph.compile()
    >>> yv.weights_cache.hits > hits, yv.weights_cache.size <= size
    (True, True)
    """

    def __init__(self) -> None:
        self.hits = self.misses = 0
        self._entries: WeakValueDictionary[tuple[int, int, int], Data] = WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def size(self) -> int:
        """The bytes held."""
        return sum(
            entry.size for reference in self._entries.valuerefs() if (entry := reference()) is not None
        )

    def prepare(self, arrays: Sequence[Array]) -> dict[Array, Data]:
        """Each constant's memory. One that kernels can read where it is stays there.

        The others that the cache lacks lie in one block, in the order given.
        """
        ready: dict[Array, Data] = {
            a: a.data for a in arrays if isinstance(a, Constant) and _is_readable(a.data)
        }
        sizes = {
            array: math.prod(_shape(array)) * array.dtype.bytes for array in arrays if array not in ready
        }
        check_memory(sum(sizes.values()), "the packed weights")
        release_spilled()
        with within_memory("packing the weights"):
            block = WeightsBlock(sizes.values())
        for array, size in sizes.items():
            memory = block.vacant(size)
            with within_memory(f"packing '{array.name}'"):
                _fill(array, typed(memory, _shape(array), array.dtype.numpy))
                ready[array] = self._share(memory)
            if ready[array] is memory:
                block.keep(memory)
        block.trim()
        return ready

    def _share(self, memory: Data) -> Data:
        """The entry with the same bytes, found by a sample of them and confirmed in full."""
        sample = hash(memory[:: memory.size // _SAMPLES | 1].tobytes())
        key = memory.size, sample, 0
        if (known := self._entries.get(key)) is not None and not _are_equal(known, memory):
            key = memory.size, sample, zlib.crc32(memory.data)
            known = self._entries.get(key)
        if known is not None and _are_equal(known, memory):
            self.hits += 1
            return known
        self.misses += 1
        self._entries[key] = memory
        return memory

    def __repr__(self) -> str:
        return (
            f"Weights cache: {len(self)} arrays, {self.size:,} bytes, {self.hits} hits, {self.misses} misses"
        )


def _are_equal(left: Data, right: Data) -> bool:
    """In parts, since a comparison takes a byte for each byte."""
    parts = (slice(start, start + _COMPARED_BYTES) for start in range(0, left.size, _COMPARED_BYTES))
    return all(np.array_equal(left[part], right[part]) for part in parts)


def _is_readable(data: Data) -> bool:
    return bool(data.size) and data.flags.c_contiguous and data.flags.aligned and data.dtype.isnative


def _shape(array: Array) -> tuple[int, ...]:
    return tuple(size for size in array.shape if isinstance(size, int))


def _fill(array: Array, target: Data) -> None:
    if isinstance(array, Constant):
        target[...] = array.data
        release_spilled()
    elif isinstance(array, Packed | Filled) and target.size:
        array.fill(target)


weights_cache = WeightsCache()
