"""The primitives that combine many elements into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op, Reducer, Var
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axes, require_broadcasts_to, same_size, show_shape, trailing
from ynncore.ops.pointwise.activations import IsNan


def accumulator_type(dtype: DType) -> DType:
    """The type in which products are summed: fp32 for narrow floats, int32 for narrow integers."""
    return DType.I32 if dtype.is_integer and dtype.bits < 32 else dtype.arithmetic


@dataclass(frozen=True)
class Dot(Primitive):
    """Σ a·b over the axes that the result lacks, in the accumulator type.

    Each axis has a name, which is also its loop's name in schedules. A size of 1 broadcasts.
    """

    left: tuple[str, ...]
    right: tuple[str, ...]
    result: tuple[str, ...]

    @property
    def attributes(self) -> dict[str, str]:
        return {"axes": f"{' '.join(self.left)}, {' '.join(self.right)} -> {' '.join(self.result)}"}

    def define(self, *inputs: Array) -> Stage:
        a, b = inputs
        operands = f"{a.dtype}{show_shape(a.shape)} and {b.dtype}{show_shape(b.shape)}"
        dtype = accumulator_type(a.dtype)
        if dtype is not accumulator_type(b.dtype):
            raise DTypeError(f"{operands} differ in type. Convert one of them.")
        if (a.rank, b.rank) != (len(self.left), len(self.right)):
            raise ShapeError(f"{operands} do not have the axes {self.attributes['axes']}.")
        found: dict[str, list[Dim]] = {}
        for name, size in zip(self.left + self.right, a.shape + b.shape, strict=True):
            found.setdefault(name, []).extend([] if size == 1 else [size])
        sizes = {name: same_size(found[name] or [1], f"{operands} differ on axis {name}.") for name in found}
        summed = {name: build.axis(name, size) for name, size in sizes.items() if name not in self.result}

        def element(*indices: Expr) -> Expr:
            at = dict(zip(self.result, indices, strict=True)) | summed

            def factor(array: Array, names: Sequence[str]) -> Expr:
                return build.cast(array[[at[name] for name in names]], dtype)

            return build.reduce(Op.ADD, list(summed.values()), factor(a, self.left) * factor(b, self.right))

        return compute("dot", [sizes[name] for name in self.result], element, axis_names=self.result)


@dataclass(frozen=True)
class Reduction(Primitive):
    """x combined over `axes` by `ADD`, `MUL`, `MIN` or `MAX`. No elements give the identity.

    A second input is the initial value.
    """

    op: Op = field(repr=False)
    axes: tuple[int, ...]
    keepdims: bool = False

    @property
    def label(self) -> str:
        return build.primitive_reducer(self.op, DType.F32).name

    def define(self, *inputs: Array) -> Stage:
        x, *initial = inputs

        def element(indices: Sequence[Expr], at: Sequence[Expr], over: Sequence[Var]) -> Expr:
            value = build.reduce(self.op, over, x[at])
            for start in initial:
                value = build.apply(self.op, start[trailing(start, indices)], value)
            return build.cast(value, x.dtype)

        for start in initial:
            require_broadcasts_to(start.shape, _reduced_shape(x, self.axes, self.keepdims), "initial value")
        return reduced_stage(self.label, x, self.axes, self.keepdims, element)


@cache
def extreme_reducer(op: Op, dtype: DType, last: bool) -> Reducer:
    """Keeps the best (value, position). NaN beats every number, and positions break ties."""

    def combine(left: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
        (old, old_place), (new, new_place) = left, right
        old_nan, new_nan = IsNan().formula(old), IsNan().formula(new)
        better = (new > old if op is Op.MAX else new < old) | (new_nan & ~old_nan)
        tied = build.equal(new, old) | (new_nan & old_nan)
        wins = better | (tied & (new_place > old_place if last else new_place < old_place))
        return [build.select(wins, new, old), build.select(wins, new_place, old_place)]

    worst = build.primitive_reducer(op, dtype).identities[0]
    least, most = DType.I64.limits
    nowhere = build.const(least if last else most, DType.I64)
    return build.make_reducer(f"arg{op.value}", [worst, nowhere], combine)


def _reduced_shape(x: Array, axes: Sequence[int], keepdims: bool) -> list[Dim]:
    gone = normalize_axes(axes, x.rank)
    return [1 if a in gone else size for a, size in enumerate(x.shape) if keepdims or a not in gone]


def reduced_stage(
    name: str,
    x: Array,
    axes: Sequence[int],
    keepdims: bool,
    element: Callable[[Sequence[Expr], Sequence[Expr], Sequence[Var]], Expr],
) -> Stage:
    """x without `axes`. `element` is given the output's indices, x's indices and the axes to reduce."""
    over = {a: build.axis(f"r{a}", x.shape[a]) for a in sorted(normalize_axes(axes, x.rank))}
    kept = [a for a in range(x.rank) if keepdims or a not in over]

    def body(*indices: Expr) -> Expr:
        at = dict(zip(kept, indices, strict=True)) | over
        return element(indices, [at[a] for a in range(x.rank)], list(over.values()))

    return compute(name, _reduced_shape(x, axes, keepdims), body)
