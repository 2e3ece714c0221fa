"""The nodes of branches and loops, from functions that build their insides on ordinary values.

Such a function may read the values in `outside`, which become inputs of the node. It takes the `DataSizes`
for its own body.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ynncore.errors import DTypeError, ShapeError, UnsupportedError
from ynncore.graph.body import close
from ynncore.graph.node import Body, Node, TensorType, Value, nodes_of, scalar, symbols_in
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.control.operators import If, Loop
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.movement.sources import size_as

ENDLESS = 2**63 - 1


@dataclass(frozen=True)
class Iteration:
    """What one pass through a loop gives. Without a condition, the loop goes on."""

    condition: Value | None
    state: Sequence[Value]
    collected: Sequence[Value] = ()
    joins: Sequence[int | None] = ()
    """For each of `collected`, the axis to join it along. By default they are stacked."""


class BranchRanksDiffer(UnsupportedError):
    """A tensor's rank is fixed at load, so the two branches cannot be one node."""

    ranks: dict[bool, list[int]]
    """Those of the results, for a true condition and for a false one."""


Branch: TypeAlias = Callable[[DataSizes], Sequence[Value]]
Iterate: TypeAlias = Callable[[DataSizes, Value, Sequence[Value]], Iteration]
"""Takes the iteration's number and the state."""


def branches(
    condition: Value, then: Branch, otherwise: Branch, outside: Container[Value], sizes: DataSizes
) -> Node:
    """An `If`. Where the branches' results may differ in size, it binds a new symbol."""
    results = []
    for branch in (then, otherwise):
        inner = sizes.inner()
        results.append(inner.attach(branch(inner), outside))
    first, second = results
    if len(first) != len(second):
        raise ShapeError(f"one branch gives {len(first)} results and the other {len(second)}.")
    if [value.rank for value in first] != [value.rank for value in second]:
        error = BranchRanksDiffer(f"one branch gives {first} and the other {second}, which differ in rank.")
        error.ranks = {True: [value.rank for value in first], False: [value.rank for value in second]}
        raise error
    if [(v.dtype, v.type.quantization) for v in first] != [(v.dtype, v.type.quantization) for v in second]:
        raise DTypeError(f"one branch gives {first} and the other {second}, which differ in type.")
    captured = _captured([*first, *second], (), outside)
    bodies = [close(captured, own)[0] for own in results]
    local = bodies[0].binds | bodies[1].binds
    binds: list[Symbol] = []

    def merged(size: Dim, other: Dim) -> Dim:
        if size == other and local.isdisjoint(symbols_in([size])):
            return size
        binds.append(sizes.symbol("chosen"))
        return binds[-1]

    types = tuple(
        replace(a.type, shape=tuple(map(merged, a.shape, b.shape)))
        for a, b in zip(first, second, strict=True)
    )
    return Node(If(types, tuple(binds), len(captured), *bodies), (condition, *captured))


def loop(
    most: Value | Dim | None,
    condition: Value | None,
    state: Sequence[Value],
    iterate: Iterate,
    outside: Container[Value],
    sizes: DataSizes,
    kind: str = "loop",
) -> Node:
    """A `Loop` of at most `most` iterations. It binds a symbol for each size that iterations may change."""
    binds: list[Symbol] = []
    types = [value.type for value in state]
    while True:  # Each turn but the last frees at least one more size.
        inner, number = sizes.inner(), Value(TensorType(DType.I64, ()), "iteration")
        before = [Value(type_, f"state{position}") for position, type_ in enumerate(types)]
        iteration = iterate(inner, number, before)
        freed = [_freed(*pair, binds, sizes) for pair in zip(types, iteration.state, strict=True)]
        if freed == types:
            break
        types = freed
    goes_on = scalar(True, DType.BOOL) if iteration.condition is None else iteration.condition
    if goes_on.dtype is not DType.BOOL:
        raise DTypeError(f"its body must give a bool as the condition, not {goes_on}.")
    if goes_on.rank:
        goes_on = Reshape(())(goes_on)
    results = inner.attach([goes_on, *iteration.state, *iteration.collected], outside)
    captured = _captured(results, (number, *before), outside)
    body = close((number, *before, *captured), results)[0]
    runs_to_the_end = condition is None and iteration.condition is None
    count = most if runs_to_the_end and not isinstance(most, Value) else None
    joins = tuple(
        None if axis is None else normalize_axis(axis, value.rank)
        for value, axis in zip(
            iteration.collected, iteration.joins or [None] * len(iteration.collected), strict=True
        )
    )
    types += _collections(body, iteration.collected, joins, count, binds, sizes)
    if not isinstance(most, Value):
        most = size_as(ENDLESS if most is None else most, DType.I64)
    operator = Loop(tuple(types), tuple(binds), len(captured), body, len(state), joins, kind)
    first = scalar(True, DType.BOOL) if condition is None else condition
    return Node(operator, (most, first, *state, *captured))


def _freed(before: TensorType, after: Value, binds: list[Symbol], sizes: DataSizes) -> TensorType:
    """The type of a part of the state, with a new symbol for each size that an iteration changes."""
    if after.rank != len(before.shape):
        raise UnsupportedError(f"an iteration turns {before} into {after}, which has another rank.")
    if (after.dtype, after.type.quantization) != (before.dtype, before.quantization):
        raise DTypeError(f"an iteration turns {before} into {after}, which has another type.")
    shape = list(before.shape)
    for axis, (old, new) in enumerate(zip(before.shape, after.shape, strict=True)):
        if old != new and old not in binds:
            binds.append(sizes.symbol("carried"))
            shape[axis] = binds[-1]
    return replace(before, shape=tuple(shape))


def _collections(
    body: Body,
    items: Sequence[Value],
    joins: Sequence[int | None],
    count: Dim | None,
    binds: list[Symbol],
    sizes: DataSizes,
) -> list[TensorType]:
    """The types of what a loop collects. `count` is the number of iterations, if it is known."""
    local = body.binds | symbols_in(binds)

    def bound(stem: str) -> Symbol:
        binds.append(sizes.symbol(stem))
        return binds[-1]

    if count is None and None in joins:
        count = bound("iterations")
    types = []
    for item, axis in zip(items, joins, strict=True):
        shape = [
            bound("collected") if place == axis or not local.isdisjoint(symbols_in([size])) else size
            for place, size in enumerate(item.shape)
        ]
        if axis is None:
            assert count is not None
            shape.insert(0, count)
        types.append(replace(item.type, shape=tuple(shape)))
    return types


def _captured(results: Sequence[Value], own: Sequence[Value], outside: Container[Value]) -> list[Value]:
    """The values from around a body that it reads, constants included."""
    nodes = nodes_of(results, outside)
    for node in nodes:
        if isinstance(node.operator, Unknown):
            raise UnsupportedError(f"{node}, inside it: {node.operator.reason}")
    read = (*(value for node in nodes for value in node.inputs), *results)
    return [v for v in dict.fromkeys(read) if (v in outside or v.producer is None) and v not in own]
