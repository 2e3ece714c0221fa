"""Einstein summation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite
from ynncore.ir.expr import Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ops.common.axes import same_size, show_shape
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Movement
from ynncore.ops.products.contraction import Dot, Reduction

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


@dataclass(frozen=True)
class Diagonal(Movement):
    """x with its axes, named `axes`, in the order of `result`. Axes that share a name share one index."""

    axes: tuple[str, ...]
    result: tuple[str, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        message = f"axes of {show_shape(x.shape)} that share a name in {self.axes} differ in size."
        named = list(zip(self.axes, x.shape, strict=True))
        shape = [same_size((size for own, size in named if own == name), message) for name in self.result]
        return compute("diagonal", shape, lambda *i: x.stored(i[self.result.index(a)] for a in self.axes))


@dataclass(frozen=True)
class Einsum(Composite):
    """Sums of products as `numpy.einsum` writes them, contracted from left to right."""

    equation: str

    def decompose(self, *inputs: Value) -> Value:
        terms, result = self._parse(inputs)
        y, axes = inputs[0], terms[0]
        for position in range(1, len(inputs)):
            later = set(result).union(*terms[position + 1 :])
            kept = tuple(name for name in dict.fromkeys(axes + terms[position]) if name in later)
            kept = result if position == len(inputs) - 1 else kept
            left, left_axes = _keeping(y, axes, later.union(terms[position]))
            right, right_axes = _keeping(inputs[position], terms[position], later.union(axes))
            y, axes = Dot(left_axes, right_axes, kept)(left, right), kept
        y, axes = _keeping(y, axes, set(result))
        return converted(y if axes == result else Diagonal(axes, result)(y), inputs[0].dtype)

    def _parse(self, inputs: Sequence[Value]) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
        """The names of each input's axes, and of the result's."""
        equation = "".join(self.equation.split())
        given, arrow, wanted = equation.partition("->")
        texts = given.split(",")
        if len(texts) != len(inputs) or not all(re.fullmatch(_TERM, text) for text in (*texts, wanted)):
            raise ArgumentError(f"'{equation}' is not an equation for {len(inputs)} operand(s).")
        spare = [x.rank - len(text.replace("...", "")) for text, x in zip(texts, inputs, strict=True)]
        if any(count < 0 or (count and "..." not in text) for text, count in zip(texts, spare, strict=True)):
            raise ShapeError(f"'{equation}' does not name the axes of {', '.join(map(str, inputs))}.")

        def names(text: str, count: int) -> tuple[str, ...]:
            before, dots, after = text.partition("...")
            return (*before, *(f"b{i}" for i in reversed(range(count if dots else 0))), *after)

        counts = Counter(filter(str.isalpha, given))
        if not arrow:
            wanted = "..." + "".join(sorted(name for name in counts if counts[name] == 1))
        result = names(wanted, max(spare))
        if len(set(result)) < len(result) or not counts.keys() >= set(wanted) - {"."}:
            raise ArgumentError(f"the result of '{equation}' must name distinct axes of the operands.")
        return list(map(names, texts, spare)), result


def _keeping(x: Value, axes: tuple[str, ...], needed: set[str]) -> tuple[Value, tuple[str, ...]]:
    """x with one axis for each needed name: its diagonal, summed over the other names."""
    distinct = tuple(dict.fromkeys(axes))
    x = x if distinct == axes else Diagonal(axes, distinct)(x)
    summed = tuple(axis for axis, name in enumerate(distinct) if name not in needed)
    if summed:
        x = Reduction(Op.ADD, summed)(converted(x, x.dtype.arithmetic))
    return x, tuple(name for name in distinct if name in needed)
