"""Large constants kept in a temporary file, so that they take memory only while something reads them.

A spilled constant is an ordinary read-only array over a mapping of that file. The file has no name, so unlike
a model's own file nobody can change or shorten it, and it goes with the last array in it.
"""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ynncore.counts import round_up
from ynncore.ir.types import Data

LEAST_BYTES = 64 << 10
"""A smaller constant stays in memory."""
_FILE_BYTES = 256 << 20
"""Constants share files, since each takes two file descriptors. The unwritten part takes no disk."""
_CAN_RELEASE = hasattr(mmap, "MADV_DONTNEED")


class _SpillFile(mmap.mmap):
    """Is filled through `descriptor`, where a full disk is an error. Through a mapping it is a crash."""

    descriptor: int
    used: int

    @staticmethod
    def create(size: int) -> _SpillFile:
        with tempfile.TemporaryFile(prefix="ynnviz-") as file:
            file.truncate(size)
            pages = _SpillFile(file.fileno(), size, access=mmap.ACCESS_READ)
            pages.descriptor, pages.used = os.dup(file.fileno()), 0
        weakref.finalize(pages, os.close, pages.descriptor).atexit = False
        return pages

    def append(self, data: Data) -> Data:
        start, content, written = self.used, data.reshape(-1).view(np.uint8).data, 0
        while written < len(content):
            written += os.pwrite(self.descriptor, content[written:], start + written)
        self.used = round_up(start + written, mmap.PAGESIZE)
        return np.ndarray(data.shape, data.dtype, self, start)

    def has_room(self, size: int) -> bool:
        return self.used + size + mmap.PAGESIZE <= len(self)  # Kernels may read a vector past the end.


class _SpillFiles:
    """The files that are alive, and the one that this process is filling."""

    def __init__(self) -> None:
        self.alive: weakref.WeakValueDictionary[int, _SpillFile] = weakref.WeakValueDictionary()
        self.start_afresh()

    def start_afresh(self) -> None:
        """After a fork, only the parent may go on writing to its file."""
        self._lock, self._filling = threading.Lock(), weakref.WeakSet[_SpillFile]()

    def store(self, data: Data) -> Data:
        with self._lock:
            file = next((each for each in self._filling if each.has_room(data.nbytes)), None)
            if file is None:
                file = _SpillFile.create(max(_FILE_BYTES, data.nbytes + mmap.PAGESIZE))
                self.alive[id(file)] = file
                self._filling.add(file)
            return file.append(data)


_files = _SpillFiles()
if _CAN_RELEASE:
    os.register_at_fork(after_in_child=_files.start_afresh)


def spill(data: Data) -> Data:
    """The same elements with the same strides, in a file. What is small or finds no disk stays as it is."""
    order = np.argsort(data.strides)[::-1]
    as_stored = data.transpose(order)
    if not _CAN_RELEASE or data.nbytes < LEAST_BYTES or not as_stored.flags.c_contiguous or is_spilled(data):
        return data
    try:
        return _files.store(as_stored).transpose(np.argsort(order))
    except OSError:
        return data


def spill_with(data: Data, sources: Iterable[Data]) -> Data:
    """A constant that was computed from others, spilled if one of those is."""
    if not any(map(is_spilled, sources)):
        return data
    result = spill(data)
    release_spilled()
    return result


def is_spilled(data: Data) -> bool:
    return isinstance(owner_of(data), _SpillFile)


def owner_of(data: Data) -> object:
    """What holds the memory that an array is a view of."""
    owner: object = data
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
    return owner


def release_spilled() -> None:
    """Gives up the memory that reading spilled constants has taken. Any thread may read on meanwhile."""
    for reference in _files.alive.valuerefs():
        if (file := reference()) is not None:
            with suppress(OSError):  # A process that has locked its memory keeps it.
                file.madvise(mmap.MADV_DONTNEED)
