"""Reads that stand for a function of data: each element finds its own entry in a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from ynncore.ir.expr import Read
from ynncore.ir.traverse import reads_in
from ynncore.stages.program import Program
from ynncore.target.cpu import Target

TABLE_ENTRIES = 256
"""In a table for every value of a byte."""

TableMethod = Literal["permute", "shuffle"]
"""How a vector is looked up at once: across whole registers, or in the table's rows of 16, one by one."""


def is_lookup(read: Read) -> bool:
    """Unlike a gather of rows, this is work for each element, and no mere copy."""
    return len(read.indices) == 1 and read.indices[0].reads


def table_method(read: Read, target: Target, lanes: int) -> TableMethod | None:
    """None where each lane loads its own entry. Shuffles pay only for a register full of bytes."""
    holds_bytes = read.source.shape == (TABLE_ENTRIES,) and read.dtype.is_integer and read.dtype.bits == 8
    if not (holds_bytes and is_lookup(read) and lanes > 1):
        return None
    if target.features >= {"avx512bw", "avx512vbmi"}:
        return "permute"
    return "shuffle" if "avx2" in target.features and lanes >= 32 else None


def shuffled_positions(program: Program, target: Target) -> Iterator[str]:
    """The stages that are worth storing, so that the lookup after each has nothing but bytes in it."""
    for stage in program.stages:
        if (
            isinstance(stage.body, Read)
            and table_method(stage.body, target, target.vector_bytes) == "shuffle"
        ):
            yield from (read.source.name for read in reads_in(*stage.body.indices) if read.dtype.bits == 8)
