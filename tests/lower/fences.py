"""Arrays with an unreadable page on each side, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np


def fenced_bytes(size, at_start=False, slack=0):
    """Bytes that read as NaN. They touch the first fence, or end `slack` bytes before the second."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, -(-(size + slack) // page) * page + 2 * page), np.uint8)
    memory.fill(0xFF)
    for offset in (0, memory.size - page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
    start = page if at_start else memory.size - page - size - slack
    return memory[start : start + size]


def fenced(array, at_start):
    copy = fenced_bytes(array.nbytes, at_start).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def fenced_allocation(size, purpose):
    """In place of the runtime's `allocate`, which promises alignment and one more readable vector."""
    return fenced_bytes(size, slack=-size % 64 + 64)
