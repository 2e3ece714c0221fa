"""Rearranging and reducing wires whose sizes may be symbolic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynnviz.formats.export.formulas import size
from ynnviz.formats.export.wires import Wire, apply, cast, constant, elementwise, right_aligned, transpose

BYTES = (DType.I8, DType.U8)
_REDUCTIONS = {Op.ADD: "ReduceSum", Op.MUL: "ReduceProd", Op.MIN: "ReduceMin", Op.MAX: "ReduceMax"}


def vector(sizes: Sequence[Dim]) -> Wire:
    """Sizes as an int64 vector."""
    extents = [build.dim(extent) for extent in sizes]
    known = [extent for extent in extents if isinstance(extent, int)]
    if len(known) == len(extents):
        return constant(known)
    parts = [reshape(size(extent), (1,)) for extent in extents]
    return apply("Concat", *parts, shape=(len(parts),), axis=0) if parts[1:] else parts[0]


def reshape(x: Wire, shape: Sequence[Dim]) -> Wire:
    shape = tuple(map(build.dim, shape))
    known = [extent for extent in shape if isinstance(extent, int)]
    if shape == x.shape:
        return x
    if x.kind == "Reshape":
        return reshape(x.operands[0], shape)
    if x.data is not None and len(known) == len(shape):
        return replace(x, shape=shape, data=x.data.reshape(known))
    if len(known) + 1 == len(shape) and 0 not in known:
        return apply("Reshape", x, constant([n if isinstance(n, int) else -1 for n in shape]), shape=shape)
    return apply("Reshape", x, vector(shape), shape=shape, allowzero=1)


def broadcast(x: Wire, shape: Sequence[Dim]) -> Wire:
    if [extent == 1 for extent in right_aligned(x, len(shape))] == [extent == 1 for extent in shape]:
        return x if x.rank == len(shape) else reshape(x, shape)
    return apply("Expand", x, vector(shape), shape=shape)


def arrange(x: Wire, groups: Sequence[Sequence[int]]) -> Wire:
    """x with one axis for each group of its axes. Those that no group names have size 1."""
    order = [axis for group in groups for axis in group if x.shape[axis] != 1]
    shape = [build.product(x.shape[axis] for axis in group) for group in groups]
    if order != sorted(order):
        order = [axis for group in groups for axis in group]
        x = transpose(x, [axis for axis in range(x.rank) if axis not in order] + order)
    return reshape(x, shape)


def take(x: Wire, indices: Wire, axis: int) -> Wire:
    return apply(
        "Gather", x, indices, shape=(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), axis=axis
    )


def count_to(extent: Dim) -> Wire:
    return apply("Range", constant(0), size(extent), constant(1), shape=(extent,))


def ordered(x: Wire) -> Wire:
    """uint64 as int64 in the same order, for the operators that compare."""
    return cast(_flip(x), DType.I64) if x.dtype is DType.U64 else x


def _flip(x: Wire) -> Wire:
    return elementwise("BitwiseXor", x, constant(1 << 63, DType.U64))


def reduce(op: Op, x: Wire, axes: Sequence[int], keepdims: bool = False) -> Wire:
    if not axes:
        return x
    if x.dtype is DType.U64 and op in (Op.MIN, Op.MAX):
        return _flip(cast(reduce(op, ordered(x), axes, keepdims), DType.U64))
    may_be_empty = any(build.const(x.shape[axis]).limits[0] < 1 for axis in axes)
    if may_be_empty and op in (Op.MIN, Op.MAX) and x.dtype.is_integer and x.dtype is not DType.I64:
        # No elements give the limit of x's own type, not that of the type which stands in for it.
        extreme = reduce(op, cast(cast(x, x.dtype.arithmetic), DType.I64), axes, keepdims)
        least, most = x.dtype.arithmetic.limits
        limit = constant(most if op is Op.MIN else least)
        return cast(cast(elementwise(op.name.title(), extreme, limit), x.dtype.arithmetic), x.dtype)
    shape = [1 if a in axes else extent for a, extent in enumerate(x.shape) if keepdims or a not in axes]
    return apply(_REDUCTIONS[op], x, constant(list(axes)), shape=shape, keepdims=int(keepdims))


def matmul(a: Wire, b: Wire, shape: Sequence[Dim]) -> Wire:
    """A product of widened 8-bit integers is taken on the narrow ones."""
    left, right = (x.operands[0] if x.kind == "Cast" else x for x in (a, b))
    if a.dtype is not DType.I32 or left.dtype not in BYTES or right.dtype not in BYTES:
        return apply("MatMul", a, b, shape=shape)
    zeros = (constant(0, x.dtype) for x in (left, right))
    operands = (with_bytes(x, DType.U8) for x in (left, right, *zeros))
    return apply("MatMulInteger", *operands, shape=shape, dtype=DType.I32)


def with_bytes(x: Wire, dtype: DType) -> Wire:
    """int8 levels as uint8 ones 128 higher, or the reverse.

    ONNX Runtime multiplies unsigned by signed bytes in a way whose sums saturate on some CPUs.
    """
    if x.dtype is dtype:
        return x
    if x.data is not None:
        return constant((x.data.view(np.uint8) ^ 128).view(dtype.numpy), dtype, x.name)
    return cast(elementwise("BitwiseXor", cast(x, DType.U8), constant(128, DType.U8)), dtype)
