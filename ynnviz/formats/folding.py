"""Shape arithmetic: small tensors whose elements are known, as expressions, before any run.

No operator needs a rule here. Its own definition is evaluated element by element on expressions.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from ynncore.errors import RunError, ShapeError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.instantiate import arrays_for, instantiate
from ynncore.graph.node import Node, Value, constant
from ynncore.ir import algebra, build, traverse
from ynncore.ir import expr as ir
from ynncore.ir.expr import Const, Dim, Expr, Op
from ynncore.ir.named_sizes import shortened
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.types import INDEX, Data, DType
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.movement.indexing import Copy, Gather
from ynncore.ops.movement.layout import Concatenate, Reshape, Slice
from ynncore.ops.movement.shaping import ExpandDims, Squeeze, Stack
from ynncore.ops.movement.sources import Sizes
from ynncore.ops.pointwise.elementwise import Convert
from ynnviz.formats.shapes import InputShapes

MAX_ELEMENTS = 64
"""The largest tensor that shape arithmetic is followed through."""
MAX_COMPUTED = 1 << 20
"""The largest tensor that is computed from constants at import, should an argument need it."""
_DEEPEST = 4
"""How many operators back the known elements of a partly computed tensor are looked for."""


class Folder:
    """Tracks which values are known at import."""

    def __init__(self, input_shapes: InputShapes | None = None) -> None:
        self.input_shapes = input_shapes or InputShapes()
        self._elements: dict[Value, Data] = {}
        self._contents: dict[Value, Data | None] = {}

    def contents(self, value: Value) -> Data | None:
        """The numbers in a constant, or in a value computed from constants alone."""
        if value.data is not None or value not in self._contents:
            return value.data
        if self._contents[value] is None:
            self._contents[value] = evaluate(Graph({"": value}), {})[""]
        return self._contents[value]

    def elements(self, value: Value) -> Data | None:
        """The value as an array of expressions."""
        if value in self._elements or not _is_small(value):
            return self._elements.get(value)
        if (data := self.contents(value)) is None:
            return None
        numbers = data.astype(value.dtype.arithmetic.numpy).ravel().tolist()
        return _array([build.const(number, value.dtype) for number in numbers], data.shape)

    def formulas(self, value: Value, sizes: DataSizes, depth: int = _DEEPEST) -> Data:
        """As `elements`, with a variable from `sizes` for each element that only a run can tell."""
        if (elements := self.elements(value)) is not None:
            return elements
        node = value.producer
        if node is not None and depth and _only_arranges(node):
            inputs = [self.formulas(each, sizes, depth - 1) for each in node.inputs]
            if (results := _evaluated(node, inputs)) is not None:
                return results[node.outputs.index(value)]
        variables = [build.cast(variable, value.dtype) for variable in sizes.elements(value)]
        return _array(variables, tuple(traverse.resolve(size, {}) for size in value.shape))

    def fold(self, node: Node, operands: Sequence[Value] = ()) -> Sequence[Value]:
        """The node's outputs, or for shape arithmetic their results, which no longer read its inputs.

        `operands` are those of the file's node, if some of them have become attributes.
        """
        operands = operands or node.inputs
        if isinstance(node.operator, Sizes) or any(value in self._elements for value in operands):
            results = self._evaluate(node)
            if results is not None:
                return [self._replace(*pair) for pair in zip(node.outputs, results, strict=True)]
        is_foldable = node.signature.is_foldable and not node.signature.symbols
        if (
            is_foldable
            and operands
            and all(value.data is not None or value in self._contents for value in operands)
        ):
            for value in node.outputs:
                if _is_small(value, MAX_COMPUTED):
                    self._contents[value] = None
        return node.outputs

    def _evaluate(self, node: Node) -> list[Data] | None:
        if not all(map(_is_small, (*node.inputs, *node.outputs))) or node.signature.checks:
            return None
        inputs = [elements for value in node.inputs if (elements := self.elements(value)) is not None]
        return _evaluated(node, inputs) if len(inputs) == len(node.inputs) else None

    def _replace(self, value: Value, elements: Data) -> Value:
        flat, node = elements.ravel().tolist(), value.producer
        assert node is not None
        if all(isinstance(element, Const) for element in flat):
            numbers = np.array([element.value for element in flat], value.dtype.numpy)
            value = constant(numbers.reshape(elements.shape), value.name)
        elif node.inputs and value.dtype in (DType.I32, DType.I64) and value.rank <= 1:
            sizes = Sizes(tuple(map(as_size, flat)), value.dtype, scalar=value.rank == 0)
            value = Node(sizes, (), node.name, [value.name]).outputs[0]
        self._elements[value] = elements
        return value


def _only_arranges(node: Node) -> bool:
    """Whether it joins small tensors or converts among integers, so that what is known of them survives."""
    if not all(map(_is_small, (*node.inputs, *node.outputs))) or node.signature.checks:
        return False
    if isinstance(node.operator, Convert):
        return node.inputs[0].dtype.is_integer and node.operator.dtype is DType.I64
    return isinstance(
        node.operator, Concatenate | Stack | Reshape | Slice | Gather | ExpandDims | Squeeze | Copy
    )


def _evaluated(node: Node, inputs: Sequence[Data]) -> list[Data] | None:
    """The node's outputs as arrays of expressions, if they have a closed form."""
    if not node.signature.is_foldable:
        return None
    arrays = arrays_for(node)
    known = dict(zip(arrays, inputs, strict=True))
    try:
        return [
            _array([_element(array, place, known) for place in np.ndindex(shape)], shape)
            for array in instantiate(node, arrays)
            for shape in [tuple(traverse.resolve(size, {}) for size in array.shape)]
        ]
    except _NotClosed:
        return None
    except RunError as error:
        raise ShapeError(str(error)) from None


class _NotClosed(Exception):
    """An element has no closed form in the symbols."""


def _is_small(value: Value, limit: int = MAX_ELEMENTS) -> bool:
    count = build.product(value.shape)
    return all(isinstance(n, int) for n in value.shape) and bool(count <= limit)


def _array(elements: Sequence[Expr], shape: tuple[int, ...]) -> Data:
    array = np.empty(len(elements), object)
    array[:] = elements
    return array.reshape(shape)


def _element(array: Array, place: Sequence[int], known: Mapping[Array, Data]) -> Expr:
    if isinstance(array, Constant):
        return build.const(array.data[tuple(place)].item(), array.dtype)
    if isinstance(array, Opaque):
        raise _NotClosed
    if not isinstance(array, Stage):
        element: Expr = known[array][tuple(place)]
        return element

    @cache
    def visit(expr: Expr) -> Expr:
        match expr:
            case ir.Select(condition, then, otherwise) if isinstance(verdict := visit(condition), Const):
                return visit(then if verdict.value else otherwise)
            case ir.Read(source, indices):
                return _element(source, [_number(visit(index)) for index in indices], known)
            case ir.Checked(index, extent, message):
                if not 0 <= _number(visit(index)) < _number(extent):
                    raise RunError(message)
                return visit(index)
            case ir.Reduce(reducer, axes, sources, component):
                state = reducer.identities
                for point in np.ndindex(*(_number(build.const(axis.size)) for axis in axes)):
                    at = dict(zip(axes, map(build.const, point), strict=True))
                    parts = (*state, *(visit(traverse.substitute(source, at)) for source in sources))
                    operands = dict(zip(reducer.left + reducer.right, parts, strict=True))
                    state = tuple(visit(traverse.substitute(r, operands)) for r in reducer.results)
                return state[component]
            case ir.Previous():
                raise _NotClosed
        return _simplify(traverse.map_children(expr, visit))

    return visit(traverse.substitute(array.body, dict(zip(array.axes, map(build.const, place), strict=True))))


def _number(expr: Expr) -> int:
    if not isinstance(expr, Const):
        raise _NotClosed
    return int(expr.value)


def _simplify(expr: Expr) -> Expr:
    """Integer arithmetic on sizes as index arithmetic, in which equal sizes are one object."""
    wide = (DType.I32, DType.I64)
    match expr:
        case ir.Apply(op, (left, right)) if left.dtype in wide:
            a, b = (build.const(as_size(operand)) for operand in (left, right))
            if op in (Op.DIV, Op.REM) and b.limits[0] >= 0:
                op = Op.FLOORDIV if op is Op.DIV else Op.MOD
                result = build.select(a >= 0, build.apply(op, a, b), -build.apply(op, -a, b))
                return build.cast(result, expr.dtype)
            if op in (Op.ADD, Op.SUB, Op.MUL, Op.FLOORDIV, Op.MOD, Op.MIN, Op.MAX, *ir.COMPARISONS):
                return build.cast(build.apply(op, a, b), expr.dtype)
        case ir.Apply(Op.NEG | Op.ABS as op, (operand,)) if operand.dtype in wide:
            return build.cast(build.apply(op, as_size(operand)), expr.dtype)
        case ir.Cast(value, dtype) if value.dtype in wide:
            return build.cast(build.const(as_size(value)), dtype)
        case ir.Cast(value, dtype) if dtype in wide and value.dtype.is_float and (ratio := _ratio(value)):
            top, bottom = ratio
            return build.cast(build.select(top >= 0, top // bottom, -(-top // bottom)), dtype)
    return expr


def as_size(element: Expr) -> Dim:
    """An element as a size. A float is truncated."""
    match element:
        case ir.Cast(value) if value.dtype is INDEX:
            return shortened(value)
        case ir.Select(condition, then, otherwise):
            return shortened(build.select(condition, as_size(then), as_size(otherwise)))
    if element.dtype.is_float:
        return as_size(_simplify(build.cast(element, DType.I64)))
    return shortened(build.cast(element, INDEX))


def _ratio(expr: Expr) -> tuple[Expr, int] | None:
    """Float arithmetic on sizes as (numerator, denominator), where floats get it exactly right."""
    match expr:
        case Const(number) if math.isfinite(number) and Fraction(number).denominator <= 256:
            return algebra.number(Fraction(number).numerator), Fraction(number).denominator
        case ir.Cast(value) if value.dtype is INDEX:
            return value, 1
        case ir.Cast(value, DType.F64) if (ratio := _ratio(value)) and ratio[1].bit_count() == 1:
            return ratio
        case ir.Apply(Op.FLOOR | Op.CEIL as op, (operand,)) if ratio := _ratio(operand):
            top, bottom = ratio
            return (top + bottom - 1 if op is Op.CEIL else top) // bottom, 1
        case ir.Apply(op, (left, right)) if (a := _ratio(left)) and (b := _ratio(right)):
            if a[1].bit_count() > 1 or b[1].bit_count() > 1:
                return None  # an operand has been rounded
            if op in (Op.ADD, Op.SUB):
                return build.apply(op, a[0] * b[1], b[0] * a[1]), a[1] * b[1]
            if op is Op.MUL:
                return a[0] * b[0], a[1] * b[1]
            if op is Op.DIV and isinstance(b[0], Const) and b[0].value > 0:
                return a[0] * b[1], a[1] * b[0].value
    return None
