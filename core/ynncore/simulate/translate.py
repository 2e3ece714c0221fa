"""Expressions as Python functions of an environment, one scalar at a time.

Indices are Python ints and everything else is a NumPy scalar. The source holds only numbered names, never a
user's text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np

from ynncore.errors import RunError
from ynncore.ir import build, scalars
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Op
from ynncore.ir.traverse import resolve_at
from ynncore.ir.types import INDEX, DType
from ynncore.simulate.hazards import Site
from ynncore.simulate.strands import Environment

_INFIX = {Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR} | ir.COMPARISONS


def as_scalar(value: Any, dtype: DType) -> Any:
    return int(value) if dtype is INDEX else dtype.numpy.type(value)


def _apply(op: Op, source: DType, target: DType, *operands: Any) -> Any:
    return as_scalar(scalars.FUNCTIONS[op](*map(source.numpy.type, operands)), target)


def _cast(source: DType, target: DType, value: Any) -> Any:
    return as_scalar(scalars.convert(np.asarray(value, source.numpy), source, target)[()], target)


def _bitcast(source: DType, target: DType, value: Any) -> Any:
    return as_scalar(np.asarray(value, source.numpy).view(target.numpy)[()], target)


@lru_cache(maxsize=4096)
def _compiled(source: str) -> CodeType:
    return compile(source, "<loop statement>", "exec")


class Translation:
    """Builds one function. `elements` gives the array element that each access to a buffer stands for."""

    def __init__(self, site: Site, elements: Mapping[ir.Read, ir.Read]) -> None:
        self._site, self._elements = site, elements
        self._objects: dict[str, Any] = {"RunError": RunError}
        self._lines: list[str] = []
        self._known: dict[Expr, str] = {}
        self._depth = 1

    def function(self, results: Sequence[str]) -> Callable[[Environment], tuple[Any, ...]]:
        source = "\n".join(("def run(scope):", *self._lines, f" return {_tuple(results)}"))
        exec(_compiled(source), self._objects)
        function: Callable[[Environment], tuple[Any, ...]] = self._objects["run"]
        return function

    def value(self, expr: Expr) -> str:
        if expr not in self._known:
            self._known[expr] = self._compute(expr)
        return self._known[expr]

    def place(self, element: ir.Read) -> tuple[str, str, str]:
        """The cells, the index in them, and the index in the array."""
        index = self._assign(_tuple([self.value(i) for i in element.indices]))
        meant = self._elements.get(element, element).indices
        logical = index if meant == element.indices else _tuple([self.value(i) for i in meant])
        return f"scope[{self._object(element.source)}]", index, logical

    def combine(self, reducer: ir.Reducer, left: Sequence[str], right: Sequence[str]) -> list[str]:
        outer = self._known
        self._known = dict(zip((*reducer.left, *reducer.right), (*left, *right), strict=True))
        results = [self.value(result) for result in reducer.results]
        self._known = outer
        return results

    def _object(self, thing: Any) -> str:
        self._objects[name := f"k{len(self._objects)}"] = thing
        return name

    def _emit(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    def _assign(self, text: str) -> str:
        self._emit(f"{(name := f't{len(self._lines)}')} = {text}")
        return name

    def _call(self, function: Callable[..., Any], *arguments: Expr) -> str:
        return self._assign(f"{self._object(function)}({', '.join(map(self.value, arguments))})")

    @contextmanager
    def _inside(self, opening: str) -> Iterator[None]:
        self._emit(opening)
        outer, self._known = self._known, dict(self._known)
        self._depth += 1
        yield
        self._known, self._depth = outer, self._depth - 1

    def _compute(self, expr: Expr) -> str:
        match expr:
            case ir.Const(value, dtype):
                return self._object(as_scalar(value, dtype))
            case ir.Var() | ir.Symbol():
                return self._assign(f"scope[{self._object(expr)}]")
            case ir.NamedSize():
                symbols = list(expr.free)
                return self._call(partial(resolve_at, expr, symbols), *symbols)
            case ir.Sum(terms, offset):
                products = ["*".join([*map(self.value, factors), f"{c:d}"]) for factors, c in terms]
                return self._assign(" + ".join([*products, f"{offset:d}"]))
            case ir.Apply(op, (left, right)) if op in _INFIX:
                return self._assign(f"{self.value(left)} {op.value} {self.value(right)}")
            case ir.Apply(op, operands) if expr.dtype is INDEX and op in scalars.ON_INTEGERS:
                return self._call(scalars.ON_INTEGERS[op], *operands)
            case ir.Apply(op, operands):
                return self._call(partial(_apply, op, operands[0].dtype, expr.dtype), *operands)
            case ir.Cast(value, dtype):
                return self._call(partial(_cast, value.dtype, dtype), value)
            case ir.Bitcast(value, dtype):
                return self._call(partial(_bitcast, value.dtype, dtype), value)
            case ir.Guard():
                return self._guard(expr)
            case ir.Select():
                return self._assign("{1} if {0} else {2}".format(*map(self.value, expr.children)))
            case ir.Read():
                return self._read(expr)
            case ir.Checked(index, extent, message):
                position, stop = self.value(index), self.value(extent)
                self._emit(f"if not 0 <= {position} < {stop}: raise RunError({self._object(message)})")
                return position
            case ir.Reduce():
                return self._reduce(expr)
        raise AssertionError(type(expr))

    def _read(self, read: ir.Read) -> str:
        """Each read has a site of its own, as it is an instruction of its own."""
        cells, index, element = self.place(read)
        return self._assign(f"{cells}.read(scope, {self._object(copy(self._site))}, {index}, {element})")

    def _guard(self, guard: ir.Guard) -> str:
        """A chain of guards stays at one depth, since Python limits indentation."""
        result, rest = self._assign("None"), guard.otherwise
        with self._inside(f"if {self.value(guard.condition)}:"):
            self._emit(f"{result} = {self.value(guard.then)}")
        while isinstance(rest, ir.Guard) and rest not in self._known:
            with self._inside(f"if {result} is None:"), self._inside(f"if {self.value(rest.condition)}:"):
                self._emit(f"{result} = {self.value(rest.then)}")
            rest = rest.otherwise
        with self._inside(f"if {result} is None:"):
            self._emit(f"{result} = {self.value(rest)}")
        return result

    def _reduce(self, reduction: ir.Reduce) -> str:
        state = [self._assign(self.value(identity)) for identity in reduction.reducer.identities]

        def loop(axes: Sequence[ir.Var]) -> None:
            if not axes:
                new = self.combine(reduction.reducer, state, [self.value(s) for s in reduction.sources])
                return self._emit(f"{_tuple(state)} = {_tuple(new)}")
            extent = self.value(build.const(axes[0].size))
            with self._inside(f"for {(counter := f'i{len(self._lines)}')} in range({extent}):"):
                self._known = {e: name for e, name in self._known.items() if axes[0] not in e.free}
                self._known[axes[0]] = counter
                return loop(axes[1:])

        loop(reduction.axes)
        return state[reduction.component]


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
