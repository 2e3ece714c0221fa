"""Reads that stand for a function of data: each element finds its own entry in a table."""

from __future__ import annotations

from ynncore.ir.expr import Read
from ynncore.target.cpu import Target

TABLE_ENTRIES = 256
"""In a table for every value of a byte."""


def is_lookup(read: Read) -> bool:
    """Unlike a gather of rows, this is work for each element, and no mere copy."""
    return len(read.indices) == 1 and read.indices[0].reads


def is_table_in_registers(read: Read, target: Target) -> bool:
    """Whether the CPU looks a whole vector up at once, by permuting the table's bytes."""
    holds_bytes = read.source.shape == (TABLE_ENTRIES,) and read.dtype.is_integer and read.dtype.bits == 8
    return holds_bytes and is_lookup(read) and target.features >= {"avx512bw", "avx512vbmi"}
