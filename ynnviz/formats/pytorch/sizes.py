"""The sizes that a trace is good for.

Tracing follows one path through `forward`. Wherever Python code or PyTorch looked at a free size, the
trace holds only while the answer stays the same. The exporter drops those conditions, so they are read
from the trace here, and checked at every run.
"""

from __future__ import annotations

import operator
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy
import torch

from ynncore.errors import ArgumentError, ShapeError, UnsupportedError
from ynncore.graph.checks import Check
from ynncore.graph.site import SourceLine
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Op, Symbol
from ynncore.ir.traverse import resolve, substitute
from ynnviz.formats.naming.pytorch import users_line

_FUNCTIONS: dict[str, Callable[[Any, Any], Expr]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": build.minimum,
    "Max": build.maximum,
    "And": operator.and_,
    "Or": operator.or_,
    "Equality": build.equal,
    "Unequality": lambda left, right: build.apply(Op.NE, left, right),
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
}
"""By the names of SymPy's classes."""


class TracedSizes:
    """The sizes of a trace's `inputs`, as PyTorch's placeholders, beside the `shapes` that they get here."""

    def __init__(self, inputs: Mapping[str, Any], shapes: Mapping[str, Sequence[Dim]]) -> None:
        self._axes = [
            (name, axis, sympy.sympify(traced), size)
            for name, tensor in inputs.items()
            for axis, (traced, size) in enumerate(zip(tensor.shape, shapes[name], strict=True))
        ]
        self._environment = next((tensor.fake_mode.shape_env for tensor in inputs.values()), None)
        self._sizes = {traced: size for _, _, traced, size in reversed(self._axes) if traced.is_Symbol}
        self.example = {
            size: example_size(inputs[name].shape[axis])
            for name, axis, _, size in self._axes
            if isinstance(size, Symbol)
        }

    def checks(self, works_at_one: Callable[[Symbol], bool]) -> list[Check]:
        """Most conditions only set apart a size of 1. `works_at_one` says whether that is needless."""
        self._require_free()
        conditions = [each for each in dict.fromkeys(self._conditions()) if not _is_true(each)]
        if any(isinstance(condition, Const) for condition in conditions):
            raise ShapeError(
                "shapes: the model takes another path at those sizes than on its example. "
                "Give an example of those sizes."
            )
        texts = list(map(str, conditions))
        for symbol in self.example:
            at_one = {each.name: 1 if each is symbol else size for each, size in self.example.items()}
            failing = [place for place, each in enumerate(conditions) if not resolve(each, at_one)]
            if failing and works_at_one(symbol):
                for place in failing:
                    others = substitute(conditions[place], {symbol: build.const(self.example[symbol])})
                    conditions[place] |= build.equal(symbol, 1) & others
        remedy = "Load the model again with an example of these sizes, and leave them fixed."
        return [
            Check(condition, f"PyTorch's trace of the model holds only where {text}. {remedy}")
            for condition, text in zip(conditions, texts, strict=True)
        ]

    def _require_free(self) -> None:
        for name, axis, traced, size in self._axes:
            only, line = self._only_value(traced)
            if only is not None and size != only:
                place = f"\n  It is fixed at {line}" if line else ""
                raise ArgumentError(
                    f"shapes: axis {axis} of input '{name}' cannot be {size}, since the model's trace holds "
                    f"only for {only}.{place}\nGive that size as a number, or change the model."
                )

    def _only_value(self, traced: Any) -> tuple[int | None, SourceLine | None]:
        """The one value that a size can have, if it has just one, and the line that narrowed it to that."""
        environment: Any = self._environment
        if traced.is_Integer:
            replaced = environment.replacements if environment else {}
            places = [environment.replacements_slocs[old] for old, new in replaced.items() if new == traced]
            return int(traced), _line_of(places[0]) if places else None
        if traced.is_Symbol and (limits := environment.var_to_range[traced]).lower == limits.upper:
            return int(limits.lower), _line_of(environment.var_to_range_sloc[traced].upper)
        return None, None

    def _conditions(self) -> Iterator[Expr]:
        environment = self._environment
        if environment is None or not self._sizes:
            return
        for _, _, traced, size in self._axes:
            if traced.free_symbols <= self._sizes.keys():
                yield build.equal(size, self._translated(traced))
        for symbol, size in self._sizes.items():
            limits = environment.var_to_range[symbol]
            if limits.lower > 0:
                yield build.const(size) >= int(limits.lower)
            if isinstance(limits.upper, sympy.Integer):
                yield build.const(size) <= int(limits.upper)
        asserts = [each for group in environment.deferred_runtime_asserts.values() for each in group]
        for guard in (*environment.guards, *asserts):
            condition = environment.replace(guard.expr)
            # Any other symbol is a size that comes from data, which the graph works out for itself.
            if condition.free_symbols and condition.free_symbols <= self._sizes.keys():
                yield self._translated(condition)

    def _translated(self, formula: Any) -> Expr:
        kind = type(formula).__name__
        if formula.is_Symbol:
            return build.const(self._sizes[formula])
        if formula.is_Integer:
            return build.const(int(formula))
        try:
            if kind in _FUNCTIONS:
                return reduce(_FUNCTIONS[kind], map(self._translated, formula.args))
            if kind == "Not":
                return ~self._translated(formula.args[0])
            if kind in ("Pow", "PowByNatural") and formula.args[1].is_Integer and formula.args[1] > 0:
                return reduce(operator.mul, [self._translated(formula.args[0])] * int(formula.args[1]))
            raise UnsupportedError(kind)
        except UnsupportedError:
            if not isinstance(formula, sympy.logic.boolalg.Boolean):
                raise
        # A condition in floats is only known to hold for the example.
        sizes = [self._sizes[symbol] for symbol in formula.free_symbols]
        return build.all_of(build.equal(size, self.example.get(size, size)) for size in sizes)


def _line_of(place: Any) -> SourceLine | None:
    frame = place.framework_loc
    is_known = isinstance(frame, traceback.FrameSummary)
    return users_line([(frame.filename, frame.lineno or 0, frame.line or "")]) if is_known else None


def example_size(size: Any) -> int:
    return size if isinstance(size, int) else int(size.node.hint)


def declared_shapes(inputs: Mapping[str, Any]) -> dict[str, tuple[Dim, ...]]:
    """An exported program's input shapes. It keeps no names for its sizes, so each is named by its axis."""
    symbols: dict[Any, Symbol] = {}

    def size_of(name: str, axis: int, traced: Any) -> Dim:
        return int(traced) if traced.is_Integer else symbols.setdefault(traced, Symbol(f"{name}_{axis}"))

    return {
        name: tuple(size_of(name, axis, sympy.sympify(size)) for axis, size in enumerate(tensor.shape))
        for name, tensor in inputs.items()
    }


def trace_agrees(program: Any, tensors: Sequence[Any], expected: Collection[Any]) -> bool:
    """Whether an exported program gives the `expected` results for `tensors`, its own checks aside."""
    signature, given = program.graph_signature, iter(tensors)
    state = {**program.state_dict, **program.constants}
    operands = [next(given) if spec.target is None else state[spec.target] for spec in signature.input_specs]
    results = zip(signature.output_specs, program.graph_module(*operands), strict=True)
    found = [result for spec, result in results if spec.kind.name == "USER_OUTPUT"]
    return len(found) == len(expected) and all(
        ours.shape == theirs.shape and _are_close(ours.double(), theirs.double())
        for ours, theirs in zip(found, expected, strict=True)
    )


def _are_close(ours: Any, theirs: Any) -> bool:
    largest = float(theirs.nan_to_num(0, 0, 0).abs().max()) if theirs.numel() else 0.0
    return bool(torch.allclose(ours, theirs, rtol=0, atol=1e-4 * largest, equal_nan=True))


def _is_true(condition: Expr) -> bool:
    return isinstance(condition, Const) and bool(condition.value)
