"""Scans: tensors whose elements depend on those one step earlier."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from ynncore.errors import ArgumentError, ShapeError
from ynncore.ir import build
from ynncore.ir.expr import Expr, Previous, Read, Var
from ynncore.ir.stage import Array
from ynncore.ir.traverse import replace_reads, substitute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import Size
from ynnviz.api.expr.callbacks import axes_for, elements_of, kind_of, reporting
from ynnviz.api.expr.definitions import Definitions, Earlier
from ynnviz.api.tensor.operands import TensorBase, apply, as_value
from ynnviz.api.tensor.scalar import (
    Captured,
    Scalar,
    State,
    as_data,
    defining,
    element,
    new_axis,
    promoted,
    unwrap,
)
from ynnviz.api.tensor.tensor import Tensor


@dataclass(frozen=True)
class _Packing:
    """Several states lie side by side in one stage. Where their types differ, it holds their bits."""

    dtypes: tuple[DType, ...]

    @property
    def dtype(self) -> DType:
        return self.dtypes[0] if len(set(self.dtypes)) == 1 else DType.I64

    def pack(self, value: Expr) -> Expr:
        if value.dtype.is_float and value.dtype is not self.dtype:
            value = build.bitcast(value, _bits_of(value.dtype))
        return build.cast(value, self.dtype)

    def unpack(self, value: Expr, dtype: DType) -> Expr:
        if dtype.is_float and dtype is not self.dtype:
            return build.bitcast(build.cast(value, _bits_of(dtype)), dtype)
        return build.cast(value, dtype)


def _bits_of(dtype: DType) -> DType:
    return DType.I32 if dtype is DType.F32 else DType.I64


def scan(
    shape: Size | Sequence[Size],
    initial: Any,
    update: Callable[..., Any],
    *,
    axis: int = 0,
    dtype: DTypeLike | DType | None = None,
    name: str | None = None,
) -> Any:
    """The state after each step along `axis`, whose element is `update(state, i, j, ...)`.

    `state` is the state before the step. It is indexed along the other axes, and is a plain element if
    there are none. `initial` is the state before the first step: a number, a tensor or a function of the
    other indices. With a tuple of those, `state` and the results are tuples too.

    >>> x = yv.constant([1.0, 2.0, 3.0])
    >>> yv.scan(3, 0.0, lambda total, t: total + x[t]).numpy()
    array([1., 3., 6.], dtype=float32)
    >>> swap = yv.constant([[0.0, 2.0], [1.0, 0.0]])
    >>> k = yv.reduce_axis(2)
    >>> yv.scan((2, 2), x[:2], lambda h, t, j: yv.expr.sum(swap[j, k] * h[k], k)).numpy()
    array([[4., 1.],
           [2., 4.]], dtype=float32)
    """
    is_tuple = isinstance(initial, tuple)
    with reporting("scan", name):
        axes = axes_for(update, arguments.sizes(shape), 1)
        along = axes[normalize_axis(arguments.integer(axis, "axis"), len(axes))]
        others = tuple(each for each in axes if each is not along)
        target = None if dtype is None else DType.of(dtype)
        starts = [_start(each, others) for each in elements_of(initial if is_tuple else (initial,))]
        dtypes = tuple(target.arithmetic if target else as_data(unwrap(start)).dtype for start in starts)
    while True:  # until the state's types hold the updates
        sizes = tuple(each.size for each in others)
        earlier = [Earlier(f"state{i}" if is_tuple else "state", t, sizes) for i, t in enumerate(dtypes)]
        states = tuple(State(array) if others else element(array, ()) for array in earlier)
        with defining():
            result = update(states if is_tuple else states[0], *map(Scalar, axes))
        with reporting("scan", name):
            if len(updates := elements_of(result)) != len(starts):
                raise ArgumentError(
                    f"there are {len(starts)} initial state(s), but {len(updates)} update(s)."
                )
            pairs = zip(updates, dtypes, strict=True)
            wider = tuple(as_data(promoted((new, Var("state", None, old)))[0]).dtype for new, old in pairs)
            if target or wider == dtypes:
                definitions = Definitions(kind_of(update, "scan"))
                shown = list(map(unwrap, updates, dtypes))
                _define(definitions, axes, along, earlier, list(map(unwrap, starts, dtypes)), shown, target)
                tensors = tuple(map(Tensor, apply(*definitions.operator(len(shown), shown), name)))
                return tensors if is_tuple else tensors[0]
        dtypes = wider


def _start(given: Any, axes: tuple[Var, ...]) -> object:
    """The initial state's element at `axes`."""
    shape = tuple(axis.size for axis in axes)
    if callable(given):
        axes_for(given, shape, 0)
        with defining():
            return given(*map(Scalar, axes))
    if not isinstance(given, TensorBase) and not arguments.is_list(given):
        return given
    tensor = Tensor(as_value(given, "initial", name="initial"))
    own = axes[len(axes) - tensor.ndim :]
    if tensor.ndim > len(axes) or any(n not in (1, a.size) for n, a in zip(tensor.shape, own, strict=True)):
        raise ShapeError(
            f"initial is {tensor.value}, but the state has shape {shape}: all but the scan's axis."
        )
    return element(Captured.of(tensor), [0 if n == 1 else a for n, a in zip(tensor.shape, own, strict=True)])


def _define(
    definitions: Definitions,
    axes: tuple[Var, ...],
    along: Var,
    earlier: Sequence[Earlier],
    starts: Sequence[Expr],
    updates: Sequence[Expr],
    target: DType | None,
) -> None:
    """Adds the scan's stage, and then one for each result unless the scan's own is the result."""
    others = tuple(axis for axis in axes if axis is not along)
    packing, count = _Packing(tuple(array.dtype for array in earlier)), len(earlier)
    packed = [definitions.prepare(others, packing.pack(start)) for start in starts]
    firsts = [definitions.add("initial", others, start) if start.reads else start for start in packed]
    which = [new_axis("state", count)] if count > 1 else []
    place = axes.index(along) + 1
    stage_axes = (*axes[:place], *which, *axes[place:])

    def read_back(read: Read) -> Expr:
        if not isinstance(read.source, Earlier):
            return read
        position = earlier.index(read.source)
        first = firsts[position]
        if isinstance(first, Array):
            start: Expr = Read(first, read.indices)
        else:
            start = substitute(first, dict(zip(others, read.indices, strict=True)))
        at = (*read.indices[: place - 1], *(build.const(position) for _ in which), *read.indices[place - 1 :])
        previous = Previous(along, start, () if at == others else at)
        return packing.unpack(previous, read.dtype)

    bodies = [packing.pack(definitions.prepare(axes, update)) for update in updates]
    body = bodies[-1]
    for position in reversed(range(count - 1)):
        body = build.select(build.equal(which[0], position), bodies[position], body)
    is_result = count == 1 and target in (None, packing.dtype)
    label = definitions.kind if is_result else "states"
    states = definitions.add(label, stage_axes, body, finish=lambda done: replace_reads(done, read_back))
    for position, array in enumerate(() if is_result else earlier):
        at = (*axes[:place], *(build.const(position) for _ in which), *axes[place:])
        definitions.add(definitions.kind, axes, packing.unpack(Read(states, at), array.dtype), target)
