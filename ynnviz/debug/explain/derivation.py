"""One element as a list of arithmetic steps, read from its operator's definition."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ynncore.graph.node import Value
from ynncore.ir import build, scalars
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Op
from ynncore.ir.opaque import Opaque
from ynncore.ir.printer import show
from ynncore.ir.stage import Array, Constant, Stage, stages_of
from ynncore.ir.traverse import reads_in, rewrite, walk
from ynncore.ir.types import Data, DType
from ynncore.ops.control.operators import ControlCall
from ynncore.passes.stored_weights import unpacking
from ynnviz.debug.explain.probe import Places, Probe, is_padding
from ynnviz.debug.run.storage import Encoding

ACCUMULATOR, BEFORE_ROUNDING, SATURATED = "int32 accumulator", "before rounding", "saturated"
MULTIPLIER, WEIGHTS_ONLY = "multiplier", "weights only"
_SHOWN_TERMS, _SHOWN_CELLS = 12, 4
_LONGEST_SHOWN_WHOLE = 27


def number_text(number: Any) -> str:
    number = np.asarray(number)
    dtype = DType.of(number.dtype)
    wide = number.astype(dtype.arithmetic.numpy).item()
    return f"{wide + 0.0:.6g}" if dtype.is_float else str(wide)


def cell_text(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name


@dataclass(frozen=True)
class StepOperand:
    """A number in a step: a tensor's cell if it has an `index`, or the value of an earlier `step`.

    One that is computed with no step of its own lists the `cells` that went into it.
    """

    value: Any
    name: str = ""
    index: tuple[int, ...] | None = None
    padding: bool = False
    constant: bool = True
    step: int | None = None
    cells: tuple[StepOperand, ...] = ()

    @property
    def source(self) -> str:
        return "padding" if self.padding else cell_text(self.name, self.index or ())


@dataclass(frozen=True)
class Term:
    """One term of a reduction. `running` is the result up to and including it.

    `weight` is its size once zero points are taken off.
    """

    position: int
    factors: tuple[StepOperand, ...]
    value: Any
    running: Any
    weight: float


@dataclass(frozen=True)
class DerivationStep:
    """`formula` gives `value`. A reduction of `count` terms lists the largest ones in their own order."""

    formula: str
    value: Any
    note: str = ""
    operands: tuple[StepOperand, ...] = ()
    terms: tuple[Term, ...] = ()
    count: int = 0

    def __repr__(self) -> str:
        text = f"{self.formula} = {number_text(self.value)}"
        return f"{text}  ({self.note})" if self.note else text


class Derivation:
    def __init__(self, probe: Probe, output: Value, index: tuple[int, ...]) -> None:
        self._probe, self._output = probe, output
        self._known: dict[Any, StepOperand] = {}
        self._scans: set[Array] = set()
        self._constants = {array for array, value in probe.operands.items() if unpacking(value)}
        for stage in probe.stages:
            if all(isinstance(source, Constant) or source in self._constants for source in stage.sources):
                self._constants.add(stage)
        self.steps: list[DerivationStep] = []
        result = self._cell(probe.outputs[output], index, True)
        self.value = output.dtype.numpy.type(result.value)
        if not self.steps:
            self.steps.append(
                DerivationStep(result.source or number_text(self.value), self.value, "copied", (result,))
            )

    def _cell(self, array: Array, index: tuple[int, ...], record: bool) -> StepOperand:
        """An element. Stages that only move data are seen through, and others add steps if `record`."""
        constant = isinstance(array, Constant) or array in self._constants
        if isinstance(array, Opaque):
            value = self._probe[array][index]
            step = DerivationStep(
                f"{array.call.name}(…)",
                value,
                "see inside(name)" if isinstance(array.call, ControlCall) else "a Python function",
            )
            return replace(self._add(step) if record else StepOperand(value, array.name), constant=False)
        if isinstance(array, Stage) and (record or _only_moves(array.body)):
            places = dict(zip(array.axes, map(np.array, index), strict=True))
            return self._derive(self._unrolled(array), places, record)
        value = self._probe[array][index]
        if array in self._probe.operands:
            return StepOperand(value, array.name, index, constant=constant)
        return StepOperand(value, "" if array.name == "constant" else array.name, constant=constant)

    def _derive(self, expr: Expr, places: Places, record: bool) -> StepOperand:
        key = (expr, record, *(int(places[v]) for v in places if v in expr.free))
        if key not in self._known:
            self._known[key] = self._compute(expr, places, record)
        return self._known[key]

    def _compute(self, expr: Expr, places: Places, record: bool) -> StepOperand:
        def at(part: Expr) -> Any:
            return self._probe.value(part, places)[()]

        if not expr.reads and (expr.dtype in (DType.INDEX, DType.BOOL) or not expr.children):
            return StepOperand(at(expr))
        match expr:
            case ir.Read(source, indices):
                index = tuple(int(at(position)) for position in indices)
                if source in self._scans:
                    return StepOperand(self._probe[source][index], "previous element", constant=False)
                return self._cell(source, index, record)
            case ir.Select(condition, then, otherwise):
                if condition.reads and record:
                    self._derive(condition, places, record)
                chosen = self._derive(then if at(condition) else otherwise, places, record)
                padded = isinstance(expr, ir.Guard) and is_padding(expr) and not at(condition)
                return replace(chosen, padding=True, constant=False) if padded else chosen
            case ir.Cast(inner, dtype):
                operand = self._derive(inner, places, record)
                with np.errstate(all="ignore"):
                    value = scalars.convert(np.asarray(operand.value), inner.dtype, dtype)[()]
                if record and inner.dtype is DType.I32 and dtype.is_float and self._has_integer_sum():
                    self._annotate(operand, ACCUMULATOR)
                if record and number_text(value) != number_text(operand.value) and not inner.dtype.is_integer:
                    return self._add(
                        DerivationStep(f"{dtype}({number_text(operand.value)})", value, "", (operand,))
                    )
                return replace(operand, value=value)
            case ir.Reduce() if record:
                return self._reduce(expr, places)
            case ir.Apply(op, children) if record:
                return self._apply(op, expr, tuple(self._derive(c, places, record) for c in children))
            case ir.Apply(_, children) if expr.reads:
                parts = [self._derive(child, places, record) for child in children]
                cells = (x for part in parts for x in part.cells or (part,) if x.index is not None)
                distinct = {x.source: x for x in cells}
                return StepOperand(at(expr), constant=False, cells=tuple(distinct.values())[:_SHOWN_CELLS])
        return StepOperand(at(expr), constant=not expr.reads)

    def _has_integer_sum(self) -> bool:
        return any(step.count and np.asarray(step.value).dtype == np.int32 for step in self.steps)

    def _add(self, step: DerivationStep) -> StepOperand:
        operands = (*step.operands, *(factor for term in step.terms for factor in term.factors))
        self.steps.append(step)
        return StepOperand(step.value, constant=all(x.constant for x in operands), step=len(self.steps) - 1)

    def _annotate(self, operand: StepOperand, note: str) -> None:
        """Add to the note of the step that gave `operand`, looking through clamps for the unrounded value."""
        if (place := operand.step) is None:
            return
        step = self.steps[place]
        if note == BEFORE_ROUNDING and step.note in ("clamp", "clamped"):
            self.steps[place] = replace(
                step, note=self._cut(step) if step.note == "clamped" else "within range"
            )
            self._annotate(step.operands[0], note)
        elif not operand.constant:
            self.steps[place] = replace(step, note=f"{step.note}, {note}".lstrip(", "))

    def _cut(self, step: DerivationStep) -> str:
        """Whether a clamp before rounding is an activation's, or the end of the levels."""
        value, bound = (float(operand.value) for operand in step.operands)
        is_lower = value < bound
        if is_lower and bound == 0:  # Quantizers drop a ReLU where the lowest level stands for zero.
            return "cut at zero, as by a ReLU"
        node, scale = self._output.producer, Encoding.of(self._probe.run.graph, self._output).step
        limit = getattr(node and node.operator, "low" if is_lower else "high", math.inf)
        return "cut by the activation" if scale and abs(limit / scale - bound) <= 1 else SATURATED

    def _apply(self, op: Op, expr: ir.Apply, operands: tuple[StepOperand, ...]) -> StepOperand:
        with np.errstate(all="ignore"):
            arrays = (
                np.asarray(x.value, c.dtype.numpy) for x, c in zip(operands, expr.operands, strict=True)
            )
            value = np.asarray(scalars.FUNCTIONS[op](*arrays), expr.dtype.numpy)[()]
        if not any(x.index is not None or x.step is not None or not x.constant for x in operands):
            return StepOperand(value)
        stand_ins = [ir.Var(f"operand{i}", None, child.dtype) for i, child in enumerate(expr.operands)]
        texts = [number_text(operand.value) for operand in operands]
        if not op.value[0].isalpha() or op is Op.NEG:
            first = op not in (Op.NEG, Op.NOT)
            texts = [f"({text})" if text[0] == "-" and i >= first else text for i, text in enumerate(texts)]
        formula = show(ir.Apply(op, tuple(stand_ins)), dict(zip(stand_ins, texts, strict=True)))
        if op is Op.ROUND:
            self._annotate(operands[0], BEFORE_ROUNDING)
        return self._add(
            DerivationStep(formula.replace(" * ", " × "), value, self._note(op, operands, value), operands)
        )

    def _note(self, op: Op, operands: tuple[StepOperand, ...], value: Any) -> str:
        first, last = operands[0], operands[-1]
        summed = [x for x in operands if x.step is not None and self.steps[x.step].count]
        is_integer = np.asarray(value).dtype == np.int32
        if op in (Op.MIN, Op.MAX) and last.constant and not first.constant:
            return "clamp" if value == first.value or value != value else "clamped"
        if op is Op.ROUND:
            return "ties to even"
        if op is Op.MUL and summed and is_integer:
            return "zero-point correction"
        reads_constant = any(x.constant and x.index is not None for x in operands)
        if op is Op.ADD and reads_constant and (summed or self._has_integer_sum()):
            return "bias"
        return last.name.replace("_", " ") if last.constant and last.index is None else ""

    def _reduce(self, expr: ir.Reduce, places: Places) -> StepOperand:
        value, name = self._probe.value(expr, places)[()], expr.reducer.name
        if (spread := self._probe.spread(expr, places)) is None:
            return self._add(DerivationStep(f"{name} of no terms", value))
        source = expr.sources[expr.component]
        shape = np.broadcast_shapes(*(spread[0][axis].shape for axis in expr.axes))
        values = np.broadcast_to(self._probe.value(source, spread[0]), shape).ravel()
        function = scalars.FUNCTIONS.get(expr.reducer.op or Op.DIV)
        with np.errstate(all="ignore"):
            wide = np.float64 if source.dtype.is_float else values.dtype
            running = function.accumulate(values, dtype=wide) if isinstance(function, np.ufunc) else None
        factors = source.operands if isinstance(source, ir.Apply) and source.op is Op.MUL else (source,)
        with np.errstate(all="ignore"):
            centred = math.prod(self._centred(factor, spread[0]) for factor in factors)
        weights = np.broadcast_to(centred, shape).ravel()
        terms = []
        for position in _largest(weights, expr.reducer.op):
            at = dict(zip(expr.axes, map(np.array, np.unravel_index(position, shape)), strict=True))
            operands = tuple(self._derive(factor, {**places, **at}, False) for factor in factors)
            terms.append(
                Term(
                    position,
                    operands,
                    values[position],
                    None if running is None else running[position],
                    abs(weights[position]),
                )
            )
        formula = f"{name} of {values.size:,} {'products' if len(factors) > 1 else 'terms'}"
        fixed = all(factor.constant for term in terms for factor in term.factors)
        return self._add(
            DerivationStep(formula, value, WEIGHTS_ONLY if fixed else "", (), tuple(terms), values.size)
        )

    def _centred(self, factor: Expr, places: Places) -> Data:
        """A factor's values, less the zero point if they are the levels of one quantized operand."""
        read = [access.source for access in reads_in(factor)]
        sources = {*read, *(source for stage in stages_of(read) for source in stage.sources)}
        found = [value.type.quantization for array, value in self._probe.operands.items() if array in sources]
        values = self._probe.value(factor, places).astype(np.float64)
        if factor.dtype.is_integer and len(found) == 1 and found[0] and found[0].axis is None:
            return np.asarray(values - found[0].zero_point)
        return values

    def _unrolled(self, stage: Stage) -> Expr:
        """The body, with a scan's previous element as a read that is looked up and not derived again."""
        if not any(isinstance(part, ir.Previous) for part in walk(stage.body)):
            return stage.body
        earlier = Array(stage.name, stage.dtype, stage.shape)
        self._probe[earlier] = self._probe[stage]
        self._scans.add(earlier)

        def read_back(expr: Expr) -> Expr:
            if not isinstance(expr, ir.Previous):
                return expr
            indices = list(expr.at or (axis for axis in stage.axes if axis is not expr.axis))
            indices.insert(stage.axes.index(expr.axis), expr.axis - 1)
            return build.select(expr.axis > 0, build.cast(earlier.stored(indices), expr.dtype), expr.initial)

        return rewrite(stage.body, read_back)


def _only_moves(expr: Expr) -> bool:
    match expr:
        case ir.Select(_, then, otherwise):
            return _only_moves(then) and _only_moves(otherwise)
        case ir.Cast(inner):
            return _only_moves(inner)
    return isinstance(expr, ir.Read | ir.Const)


def _largest(values: Data, op: Op | None) -> list[int]:
    """The positions of the terms that matter most. NaN comes before all others."""
    if values.size <= _LONGEST_SHOWN_WHOLE:
        return list(range(values.size))
    weight = values if op is Op.MAX else -values if op is Op.MIN else np.abs(values)
    order = np.argsort(-np.where(np.isnan(weight), np.inf, weight), kind="stable")
    return sorted(order[:_SHOWN_TERMS].tolist())
