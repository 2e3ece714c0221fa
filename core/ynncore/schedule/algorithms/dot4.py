"""Sums of 8-bit products taken four at a time, which is one instruction on recent CPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from ynncore.errors import ScheduleError
from ynncore.evaluate.arrays import evaluate_stage
from ynncore.ir import build
from ynncore.ir.expr import Apply, Cast, Expr, Op, Read, Reduce, Var
from ynncore.ir.stage import Constant, Stage
from ynncore.ir.traverse import rewrite, substitute
from ynncore.ir.types import Data, DType
from ynncore.lower.packing import Derived, packable_reads
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.pack_input import enlarged
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target


def byte_products(stage: Stored) -> Iterator[tuple[Reduce, Read, Read]]:
    """Each sum of products of varying bytes and signed 8-bit weights, with those two reads."""
    for reduction in stage.reductions:
        match reduction.reducer.op, reduction.sources:
            case Op.ADD, (Apply(Op.MUL, (Cast(Read() as left, DType.I32), Cast(Read() as right))),):
                weights = [read for read in packable_reads(stage) if isinstance(read.source, Constant)]
                for x, w in ((left, right), (right, left)):
                    varies = x.dtype in (DType.I8, DType.U8) and not isinstance(x.source, Constant)
                    if varies and w.dtype is DType.I8 and w in weights and w.free >= set(reduction.axes):
                        yield reduction, x, w


@dataclass(frozen=True)
class Dot4(Algorithm):
    """Takes the sum along `axis` in 32-bit words: of four bytes or, on some CPUs, two widened ones."""

    axis: str

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        for reduction, x, w in byte_products(stage):
            for axis in reduction.axes:
                if axis.name == self.axis and axis in x.free and not any(index.reads for index in x.indices):
                    return _in_words(stage, name, reduction, x, w, axis, operand_type(target))
        raise ScheduleError(
            f"'{stage.name}' has no sum over '{self.axis}' of bytes times constant signed 8-bit weights."
        )


def operand_type(target: Target) -> DType:
    """The type that the CPU's instruction wants the varying operand in.

    Without VNNI, x86's instruction for pairs of bytes saturates, so the one for 16-bit pairs serves.
    """
    if not target.is_x86:
        return DType.I8
    return DType.U8 if target.features & {"avx512vnni", "avxvnni"} else DType.I16


def _in_words(
    stage: Stored, name: Callable[[str], str], reduction: Reduce, x: Read, w: Read, axis: Var, dtype: DType
) -> list[Stored]:
    assert isinstance(axis.size, int)
    word, stages = 4 // dtype.bytes, []
    words, spare = build.axis(axis.name, build.ceil_div(axis.size, word)), -axis.size % word
    if spare and any(index is not axis for index in x.indices if axis in index.free):
        raise ScheduleError(
            f"'{axis.name}' has {axis.size} steps, and only a whole axis can be padded to words."
        )
    if spare or dtype.bytes > 1:
        shape = [
            size + spare * (index is axis) for size, index in zip(x.source.shape, x.indices, strict=True)
        ]
        stages.append(enlarged(stage, name("words"), x.source, shape, dtype if dtype.bytes > 1 else x.dtype))
        x = Read(stages[0].array, x.indices)
    own = [a for a in (*stage.axes, *stage.reduction_axes) if a in w.free and a not in reduction.axes]
    axes = [*own, *(each for each in reduction.axes if each is not axis), axis]
    widened = build.cast(w, dtype if dtype.bytes > 1 else w.dtype)
    values = Stage(w.source.name, widened.dtype, tuple(each.size for each in axes), tuple(axes), widened)
    weights = Derived(
        values.name, values.dtype, (*values.shape[:-1], words.size, word), partial(_as_words, values, word)
    )

    def product(part: int) -> Expr:
        byte = substitute(x, {axis: words * word + part})
        if x.dtype is not dtype:
            byte = build.bitcast(byte, dtype) ^ (128 if dtype is DType.U8 else -128)
        return build.cast(byte, DType.I32) * build.cast(weights[(*axes[:-1], words, part)], DType.I32)

    summed = [words if each is axis else each for each in reduction.axes]
    total: Expr = Reduce(reduction.reducer, tuple(summed), (reduce(add, map(product, range(word))),), 0)
    if x.dtype is not dtype:
        # Flipping the top bit moved every value by 128, and so each sum by 128 times that of its weights.
        sums = evaluate_stage(values, {}, {}).sum(tuple(range(len(own), len(axes))), np.int64)
        offsets = np.asarray(sums * (-128 if dtype is DType.U8 else 128)).astype(np.int32)
        total = total + Constant.of(f"{w.source.name}.offsets", offsets)[own]
    body = rewrite(stage.body, lambda expr: total if expr is reduction else expr)
    return [*stages, replace(stage, body=body, word=word)]


def _as_words(values: Stage, word: int) -> Data:
    data = evaluate_stage(values, {}, {})
    padded = np.pad(data, [(0, 0)] * (data.ndim - 1) + [(0, -data.shape[-1] % word)])
    return padded.reshape(*data.shape[:-1], -1, word)
