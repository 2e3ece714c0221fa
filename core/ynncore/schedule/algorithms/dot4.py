"""Sums of 8-bit and 4-bit products taken four at a time, which is one instruction on recent CPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ynncore.counts import ceil_div
from ynncore.errors import ScheduleError
from ynncore.evaluate.arrays import evaluate_stage
from ynncore.graph.spill import release_spilled
from ynncore.ir import build
from ynncore.ir.expr import Apply, Cast, Expr, Op, Read, Reduce, Var
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.traverse import replace_reads, rewrite, substitute
from ynncore.ir.types import Data, DType
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.pack_input import enlarged, part_of
from ynncore.stages.stored import MOST_INTERLEAVED, Stored
from ynncore.stages.weights import Derived, is_weight, packable_reads
from ynncore.target.cpu import Target

I32 = DType.I32


class ByteProduct(NamedTuple):
    """Σ x·w, of varying bytes and constant weights. If it `is_block`, a sum of floats takes many of these."""

    reduction: Reduce
    x: Read
    w: Read
    is_block: bool


class WordForm(NamedTuple):
    """The types in which a CPU's instruction wants the operands. `lift` is added to every weight."""

    x_type: DType
    w_type: DType
    lift: int = 0

    @property
    def word(self) -> int:
        """The products in one instruction's lane."""
        return 4 // self.x_type.bytes

    @property
    def step(self) -> int:
        """The products that one word of weights takes part in. Nibbles make two words of it."""
        return 2 * self.word if self.w_type.bits == 4 else self.word


def byte_products(stage: Stored) -> Iterator[ByteProduct]:
    weights = {read for read in packable_reads(stage) if isinstance(read.source, Constant)}
    accesses = {access.read: access for access in stage.accesses}
    for reduction in stage.reductions:
        match reduction.reducer.op, reduction.sources:
            case Op.ADD, (Apply(Op.MUL, (Cast(_, DType.I32) as left, right)),):
                for x, w in ((_widened(left), _widened(right)), (_widened(right), _widened(left))):
                    if x is None or w is None or w not in weights or not w.free >= set(reduction.axes):
                        continue
                    varies = x.dtype in (DType.I8, DType.U8) and not isinstance(x.source, Constant)
                    # Signed nibbles need sums of x, which could not be taken where a border hides x.
                    is_nibble = w.dtype is DType.U4 or (w.dtype is DType.I4 and not accesses[x].guarded)
                    if varies and (w.dtype is DType.I8 or is_nibble):
                        is_block = len(accesses[w].within) > len(reduction.axes) and not accesses[x].guarded
                        yield ByteProduct(reduction, x, w, is_block)


def _widened(factor: Expr) -> Read | None:
    """The read whose value a factor is."""
    match factor:
        case Cast(Read() as read):
            return read
        case Cast(Cast(Read() as read, dtype)) if dtype is read.dtype.arithmetic:
            return read
    return None


def word_form(product: ByteProduct, target: Target) -> WordForm:
    """x86 multiplies unsigned bytes by signed ones, and Arm signed by signed. An unsigned nibble is both.

    Without VNNI, x86's instruction for bytes saturates unless one side is nibbles, so 16-bit pairs serve.
    Products in blocks mostly wait for memory, so their weights get no wider and need no table of offsets.
    """
    x_type, w_type = product.x.dtype, product.w.dtype
    if w_type.bits == 4:
        return WordForm(x_type if target.is_x86 else DType.I8, DType.U4, 8 if w_type.is_signed else 0)
    if not target.is_x86:
        return WordForm(DType.I8, DType.I8)
    if not target.features & {"avx512vnni", "avxvnni"}:
        return WordForm(DType.I16, DType.I8 if product.is_block else DType.I16)
    if product.is_block and x_type is DType.I8:
        return WordForm(DType.I8, DType.U8, 128)
    return WordForm(DType.U8, DType.I8)


@dataclass(frozen=True)
class Dot4(Algorithm):
    """Takes the sum along `axis` in 32-bit words: of four bytes or, on some CPUs, two widened ones."""

    axis: str

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        for product in byte_products(stage):
            x = product.x
            for axis in product.reduction.axes:
                if axis.name == self.axis and axis in x.free and not any(index.reads for index in x.indices):
                    *parts, last = _in_words(stage, name, product, axis, word_form(product, target))
                    return [*parts, _with_narrow_scales(last, target) if product.is_block else last]
        raise ScheduleError(
            f"'{stage.name}' has no sum over '{self.axis}' of bytes times constant weights that are signed "
            "bytes or have 4 bits."
        )


def _in_words(
    stage: Stored, name: Callable[[str], str], product: ByteProduct, axis: Var, form: WordForm
) -> list[Stored]:
    assert isinstance(axis.size, int)
    reduction, x, w, _ = product
    steps = build.axis(axis.name, ceil_div(axis.size, form.step))
    stages, x = _copy_for_words(stage, name, x, axis, form)
    own = [a for a in (*stage.axes, *stage.reduction_axes) if a in w.free and a not in reduction.axes]
    axes = [*own, *(each for each in reduction.axes if each is not axis), axis]
    values = Stage(w.source.name, w.dtype, tuple(each.size for each in axes), tuple(axes), w)
    shape = (*values.shape[:-1], steps.size, form.word)
    weights = Derived(values.name, form.w_type.arithmetic, shape, partial(_as_words, values, form))

    def term(part: int) -> Expr:
        byte = substitute(x, {axis: steps * form.step + part})
        if x.dtype is not form.x_type:
            byte = build.bitcast(byte, form.x_type) ^ (128 if form.x_type is DType.U8 else -128)
        weight = weights[(*axes[:-1], steps, part % form.word)]
        if form.w_type.bits == 4:
            weight = weight & 15 if part < form.word else weight >> 4
        return build.cast(byte, I32) * build.cast(weight, I32)

    summed = tuple(steps if each is axis else each for each in reduction.axes)
    total: Expr = Reduce(reduction.reducer, summed, (reduce(add, map(term, range(form.step))),), 0)
    replaced: Expr = reduction
    if x.dtype is not form.x_type:
        # Flipping the top bit moved every value by 128, and so each sum by 128 times that of its weights.
        sums = _lifted(values, form).sum(tuple(range(len(own), len(axes))), np.int64)
        offsets = np.asarray(sums * (-128 if form.x_type is DType.U8 else 128)).astype(np.int32)
        replaced, biases = _with_bias(stage, reduction, own)
        total = total + Constant.of(f"{w.source.name}.offsets", offsets + biases)[own]
    if form.lift:
        rows = [a for a in (*stage.axes, *stage.reduction_axes) if a in x.free and a not in reduction.axes]
        stages.append(_excess(stage, name("sums"), product, rows, form.lift))
        total = total - stages[-1].array[rows]
    body = rewrite(stage.body, lambda expr: total if expr is replaced else expr)
    return [*stages, replace(stage, body=body, word=form.word)]


def _with_bias(stage: Stored, reduction: Reduce, axes: Sequence[Var]) -> tuple[Expr, Data]:
    """The sum with the constants that are added to it, if they vary only along `axes`, and their values."""
    users = [part for part in stage.parts if reduction in part.children]
    match users:
        case [Apply(Op.ADD, (first, bias)) as biased] if first is reduction and bias.free <= set(axes):
            if isinstance(bias, Read) and isinstance(bias.source, Constant) and is_weight(bias):
                values = Stage("bias", I32, tuple(axis.size for axis in axes), tuple(axes), bias)
                return biased, evaluate_stage(values, {}, {})
    return reduction, np.zeros((), np.int32)


def _copy_for_words(
    stage: Stored, name: Callable[[str], str], x: Read, axis: Var, form: WordForm
) -> tuple[list[Stored], Read]:
    """A copy of x that is widened, or padded to whole steps, if it needs either, and the read of that.

    A padded axis is stored innermost, which is how the three colours of a picture become one word.
    """
    assert isinstance(axis.size, int)
    spare, widens = -axis.size % form.step, form.x_type.bytes > 1
    if spare and any(index is not axis for index in x.indices if axis in index.free):
        raise ScheduleError(
            f"'{axis.name}' has {axis.size} steps, and only a whole axis can be padded to words."
        )
    if not spare and not widens:
        return [], x
    sized = zip(x.source.shape, x.indices, strict=True)
    shape = [size + spare if index is axis else size for size, index in sized]
    copy = enlarged(stage, name("words"), x.source, shape, form.x_type if widens else x.dtype)
    order = list(range(x.source.rank))
    if spare and axis.size + spare <= MOST_INTERLEAVED:
        copy = _by_cases(copy, copy.axes[x.indices.index(axis)])
    if spare:
        order.sort(key=lambda place: x.indices[place] is axis)
        axes = tuple(copy.axes[place] for place in order)
        array = replace(copy.array, shape=tuple(each.size for each in axes))
        copy = replace(copy, array=array, axes=axes, is_pinned=True)
    return [copy], Read(copy.array, tuple(x.indices[place] for place in order))


def _by_cases(stage: Stored, axis: Var) -> Stored:
    """The stage with a formula for each cell of a short axis. Its loop is then unrolled, and interleaves."""
    assert isinstance(axis.size, int)
    *earlier, body = (substitute(stage.body, {axis: build.const(cell)}) for cell in range(axis.size))
    for cell, formula in enumerate(earlier):
        body = build.select(build.equal(axis, cell), formula, body)
    return replace(stage, body=body)


def _excess(stage: Stored, name: str, product: ByteProduct, rows: Sequence[Var], lift: int) -> Stored:
    """What lifting the weights adds to each sum: lift·Σ x."""
    reduction = product.reduction

    def element(*indices: Expr) -> Expr:
        x = substitute(product.x, dict(zip(rows, indices, strict=True)))
        return Reduce(reduction.reducer, reduction.axes, (build.cast(x, I32),), 0) * lift

    return part_of(stage, name, rows, element)


def _lifted(values: Stage, form: WordForm) -> Data:
    """Bytes wrap, so adding 128 to a signed one's bits gives the unsigned number."""
    signed = evaluate_stage(values, {}, {}).astype(np.int8, copy=False)
    lifted: Data = signed.astype(form.w_type.arithmetic.numpy)
    release_spilled()
    lifted += form.lift
    return lifted


def _as_words(values: Stage, form: WordForm) -> Data:
    """The last axis as steps by parts of a word. A step's second word of nibbles is in the high halves."""
    data = _lifted(values, form)
    if missing := -data.shape[-1] % form.step:
        data = np.pad(data, [(0, 0)] * (data.ndim - 1) + [(0, missing)])
    steps = data.reshape(*data.shape[:-1], -1, form.step)
    if form.w_type.bits == 4:
        steps = steps[..., : form.word] | steps[..., form.word :] << 4
    return steps


def _with_narrow_scales(stage: Stored, target: Target) -> Stored:
    """Each block's scales and zero points take as few bytes as hold them exactly."""
    narrowed: dict[Array, Array] = {}
    for read in packable_reads(stage):
        if isinstance(read.source, Constant) and read.source not in narrowed:
            narrowed[read.source] = _narrowest(read.source, target)

    def widened(read: Read) -> Expr:
        return build.cast(Read(narrowed.get(read.source, read.source), read.indices), read.dtype)

    return replace(stage, body=replace_reads(stage.body, widened))


def _narrowest(constant: Constant, target: Target) -> Constant:
    candidates = {
        I32: (DType.U8, DType.I8, DType.I16),
        DType.F32: (DType.F16,) if target.has("f16c") else (),
    }
    for dtype in candidates.get(constant.dtype, ()):
        with np.errstate(all="ignore"):
            data = constant.data.astype(dtype.numpy)
        if np.array_equal(data, constant.data):
            return Constant.of(constant.name, data)
    return constant
