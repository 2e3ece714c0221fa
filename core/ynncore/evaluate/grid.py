"""Expressions evaluated with NumPy.

Each variable owns one dimension of a broadcasting grid, so an expression is computed only over the
variables that it depends on. Affine reads are strided views, and sums of products go to `einsum`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ynncore.errors import RunError
from ynncore.ir import algebra, build, scalars
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Op, Var
from ynncore.ir.long_sums import in_float64, may_be_long
from ynncore.ir.stage import Array, Constant
from ynncore.ir.traverse import resolve, substitute
from ynncore.ir.types import Data, DType

_CHUNK = 1 << 24
"""The most elements that a reduction's source is expanded to at once."""


def _as_state(reducer: ir.Reducer, parts: Sequence[Data]) -> list[Data]:
    return [part.astype(each.dtype.numpy, copy=False) for part, each in zip(parts, reducer.left, strict=True)]


class Grid:
    """Evaluates expressions where each variable runs over its range, and `active` holds."""

    def __init__(
        self,
        variables: Sequence[Var],
        ranges: Mapping[Var, range],
        contents: Mapping[Array, Data],
        sizes: Mapping[str, int],
        active: Data | None = None,
    ) -> None:
        self.variables = variables
        self.ranges = ranges
        self.contents = contents
        self.sizes = sizes
        self.active = active
        self.known: dict[Expr, Data] = {}
        self._reductions: dict[tuple[Any, ...], list[Data]] = {}

    def within(self, ranges: Mapping[Var, range], where: Data | None = None) -> Grid:
        active = where if self.active is None else self.active if where is None else self.active & where
        grid = Grid(self.variables, {**self.ranges, **ranges}, self.contents, self.sizes, active)
        grid.known = {expr: data for expr, data in self.known.items() if expr.free.isdisjoint(ranges)}
        return grid

    def value(self, expr: Expr) -> Data:
        if expr not in self.known:
            result = np.asarray(self._compute(expr), expr.dtype.numpy)
            self.known[expr] = result if result.ndim else result.reshape((1,) * len(self.variables))
        return self.known[expr]

    def _compute(self, expr: Expr) -> Any:
        match expr:
            case ir.Const(value):
                return value
            case ir.Symbol(name):
                return self.sizes[name]
            case ir.NamedSize():
                return resolve(expr, {symbol.name: int(self.value(symbol).flat[0]) for symbol in expr.free})
            case Var():
                span = self.ranges[expr]
                shape = [-1 if variable is expr else 1 for variable in self.variables]
                return np.arange(span.start, span.stop).reshape(shape)
            case ir.Sum(terms, offset):
                return sum((c * math.prod(map(self.value, factors)) for factors, c in terms), offset)
            case ir.Apply(op, operands):
                return scalars.FUNCTIONS[op](*map(self.value, operands))
            case ir.Cast(value, dtype):
                return scalars.convert(self.value(value), value.dtype, dtype)
            case ir.Bitcast(value, dtype):
                return self.value(value).view(dtype.numpy)
            case ir.Guard(condition, then, otherwise):
                chosen = self.value(condition)
                first, second = self.within({}, chosen), self.within({}, ~chosen)
                return np.where(chosen, first.value(then), second.value(otherwise))
            case ir.Select():
                return np.where(*map(self.value, expr.children))
            case ir.Read():
                return self._read(expr)
            case ir.Checked(index, extent, message):
                positions = self.value(index)
                wrong = (positions < 0) | (positions >= self.value(extent))
                if np.any(wrong if self.active is None else wrong & self.active):
                    raise RunError(message)
                return positions
            case ir.Reduce(reducer, axes, sources, component):
                if (key := (reducer, axes, sources)) not in self._reductions:
                    self._reductions[key] = self._reduce(expr)
                return self._reductions[key][component]
        raise AssertionError(expr)

    def _read(self, read: ir.Read) -> Any:
        data = read.source.data if isinstance(read.source, Constant) else self.contents[read.source]
        if data.size == 0:
            return np.zeros((), data.dtype)
        if (view := self._strided(data, read.indices)) is not None:
            return view
        positions = [self.value(index) for index in read.indices]
        if self.active is not None:
            positions = [np.clip(p, 0, extent - 1) for p, extent in zip(positions, data.shape, strict=True)]
        assert all(np.all(position >= 0) for position in positions), read
        return data[tuple(positions)]

    def _strided(self, data: Data, indices: Sequence[Expr]) -> Data | None:
        """A view, if every index is affine and stays in bounds."""
        shape, strides = [1] * len(self.variables), [0] * len(self.variables)
        corner: list[Any] = []
        for index, extent, stride in zip(indices, data.shape, data.strides, strict=True):
            symbols = {s: build.const(self.sizes[s.name]) for s in index.free if isinstance(s, ir.Symbol)}
            terms = algebra.terms_of(substitute(index, symbols))
            first = low = high = terms.pop((), 0)
            for factors, slope in terms.items():
                if len(factors) > 1 or not isinstance(factors[0], Var):
                    return None
                span, position = self.ranges[factors[0]], self.variables.index(factors[0])
                ends = (slope * span[0], slope * span[-1])
                first, low, high = first + ends[0], low + min(ends), high + max(ends)
                shape[position] = len(span)
                strides[position] += slope * stride
            if low < 0 or high >= extent:
                return None
            corner.append(slice(first, first + 1))
        start = np.asarray(data[tuple(corner)]).view(f"u{data.itemsize}")
        return as_strided(start, shape, strides, writeable=False).view(data.dtype)

    def _reduce(self, expr: ir.Reduce) -> list[Data]:
        extents = [self.value(build.const(axis.size)) for axis in expr.axes]
        spans = {axis: range(int(extent.max())) for axis, extent in zip(expr.axes, extents, strict=True)}
        state = [self.value(identity) for identity in expr.reducer.identities]
        if not all(spans.values()):
            return state
        ragged = [
            axis < axis.size for axis, extent in zip(expr.axes, extents, strict=True) if extent.size > 1
        ]
        if not ragged and (result := self.within(spans)._contract(expr)) is not None:
            return [result]
        points = math.prod(len(spans.get(v) or self.ranges.get(v) or "1") for v in self.variables)
        longest = max(spans, key=lambda axis: len(spans[axis]))
        step = max(1, len(spans[longest]) * _CHUNK // points)
        reducer = in_float64(expr.reducer) if may_be_long(expr) else expr.reducer
        for start in spans[longest][::step]:
            part = self.within({**spans, longest: spans[longest][start : start + step]})
            left, right = (_as_state(reducer, each) for each in (state, part._fold(expr, extents)))
            state = self._combine(reducer, left, right)
        return _as_state(expr.reducer, state)

    def _fold(self, expr: ir.Reduce, extents: Sequence[Data]) -> list[Data]:
        """Reduce over the axes' present ranges, leaving out points beyond their own extents."""
        inside = reduce(np.logical_and, (self.value(a) < e for a, e in zip(expr.axes, extents, strict=True)))
        whole = bool(inside.all())
        grid = self if whole else self.within({}, inside)
        identities = [self.value(identity) for identity in expr.reducer.identities]
        parts = [grid.value(source) for source in expr.sources]
        if not whole:
            parts = [np.where(inside, part, other) for part, other in zip(parts, identities, strict=True)]
        parts = list(np.broadcast_arrays(inside, *parts)[1:])
        positions = tuple(map(self.variables.index, expr.axes))
        if isinstance(function := scalars.FUNCTIONS.get(expr.reducer.op or Op.DIV), np.ufunc):
            wide = np.float64 if expr.dtype.is_float and function is np.add else parts[0].dtype
            return [function.reduce(parts[0], positions, wide, keepdims=True).astype(parts[0].dtype)]
        for position in positions:
            while (count := parts[0].shape[position]) > 1:
                halves = [np.split(part, [count // 2, count // 2 * 2], position) for part in parts]
                merged = self._combine(expr.reducer, [h[0] for h in halves], [h[1] for h in halves])
                parts = [np.concatenate((m, h[2]), position) for m, h in zip(merged, halves, strict=True)]
        return parts

    def _combine(self, reducer: ir.Reducer, left: Sequence[Data], right: Sequence[Data]) -> list[Data]:
        grid = Grid(self.variables, {}, {}, self.sizes)
        grid.known.update(zip((*reducer.left, *reducer.right), (*left, *right), strict=True))
        return [grid.value(result) for result in reducer.results]

    def _contract(self, expr: ir.Reduce) -> Data | None:
        """A sum of products, without expanding it."""
        match expr.reducer.op, expr.sources:
            case Op.ADD, (ir.Apply(Op.MUL, factors) as source,) if source.free.issuperset(expr.axes):
                operands = [self.value(factor) for factor in factors]
            case _:
                return None
        full = np.broadcast_shapes(*(operand.shape for operand in operands))
        summed = {self.variables.index(axis): len(self.ranges[axis]) for axis in expr.axes}
        if any(full[position] != extent for position, extent in summed.items()):
            return None
        if expr.dtype is DType.I32:  # BLAS is far quicker, and float64 is exact below 2**53
            peak = math.prod(max(-int(operand.min()), int(operand.max())) for operand in operands)
            if peak * math.prod(summed.values()) < 2**53:
                operands = [operand.astype(np.float64) for operand in operands]
        elif may_be_long(expr, math.prod(summed.values())):
            operands = [operand.astype(np.float64) for operand in operands]
        arguments: list[Any] = []
        for operand in operands:
            arguments += [operand.squeeze(), [p for p, extent in enumerate(operand.shape) if extent > 1]]
        kept = [p for p, extent in enumerate(full) if extent > 1 and p not in summed]
        result: Data = np.einsum(*arguments, kept, optimize=True)
        if result.dtype != expr.dtype.numpy:
            result = result.astype(expr.dtype.numpy if expr.dtype.is_float else np.int64)
        return result.reshape([extent if p in kept else 1 for p, extent in enumerate(full)])
