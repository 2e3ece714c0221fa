"""Values and the nodes that produce them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from ynncore.errors import Error
from ynncore.graph.checks import Check, collecting, require
from ynncore.graph.limits import check_shape
from ynncore.graph.operator import Composite, Operator, Primitive, Unknown
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol
from ynncore.ir.stage import Array, stages_of
from ynncore.ir.types import Data, DType
from ynncore.ordering import topological


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: tuple[Dim, ...]
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        vars(self)["shape"] = tuple(map(build.dim, self.shape))

    def __str__(self) -> str:
        return f"{'q' * (self.quantization is not None)}{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A tensor: a node's output, a constant (it has `data`) or an input (it has neither).

    An input's `example_shape` is the shape that it was traced with, which gives its symbols likely values.
    """

    __match_args__ = ("producer",)

    type: TensorType
    name: str | None = None
    producer: Node | None = None
    data: Data | None = None
    example_shape: tuple[int, ...] | None = None

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def is_input(self) -> bool:
        return self.producer is None and self.data is None

    def __repr__(self) -> str:
        return str(self.type)


def constant(data: Data, name: str | None = None, quantization: Quantization | None = None) -> Value:
    """A constant that keeps `data` without copying: the caller must not change it afterwards."""
    frozen = np.asarray(data).view()
    frozen.flags.writeable = False
    return Value(TensorType(DType.of(frozen.dtype), frozen.shape, quantization), name, data=frozen)


def scalar(number: float, dtype: DType) -> Value:
    return constant(np.array(number, dtype.numpy))


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operator applied to values. Creating one infers and checks its outputs' types.

    `origins` are the authored nodes that a rewritten node stands for; an authored node has none.
    """

    operator: Operator
    inputs: tuple[Value, ...]
    name: str | None = None
    output_names: Sequence[str | None] = ()
    origins: tuple[Node, ...] = ()
    signature: Signature = field(init=False)
    outputs: tuple[Value, ...] = field(init=False)

    def __post_init__(self) -> None:
        try:
            signature = signature_of(self.operator, tuple(value.type for value in self.inputs))
        except Error as error:
            # Inside a decomposition, the composite's own node names the failure.
            cause = getattr(error, "cause", str(error))
            failure = type(error)(f"{self}: {cause}")
            vars(failure)["cause"] = cause
            raise failure from None
        names = dict(enumerate(self.output_names))
        outputs = tuple(Value(type_, names.get(i), self) for i, type_ in enumerate(signature.outputs))
        vars(self).update(signature=signature, outputs=outputs)

    @property
    def authored(self) -> tuple[Node, ...]:
        return self.origins or (self,)

    def __repr__(self) -> str:
        return self.operator.label if self.name is None else f"{self.operator.label} '{self.name}'"


@dataclass(frozen=True, eq=False)
class Decomposition:
    """A composite's insides: `nodes` lead from the placeholders `inputs` to `outputs`."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    nodes: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Signature:
    """What an operator makes of inputs of given types. `numbers` are the symbols in its formulas."""

    outputs: tuple[TensorType, ...]
    checks: tuple[Check, ...] = ()
    decomposition: Decomposition | None = None
    numbers: frozenset[Expr] = frozenset()

    @cached_property
    def symbols(self) -> frozenset[str]:
        """The symbolic sizes that it needs, in shapes, in checks or as numbers."""
        used = [size for output in self.outputs for size in output.shape if isinstance(size, Expr)]
        used += (check.condition for check in self.checks)
        used += self.numbers
        parts = self.decomposition.nodes if self.decomposition else ()
        names = frozenset(free.name for expr in used for free in expr.free if isinstance(free, Symbol))
        return names.union(*(part.signature.symbols for part in parts))


def nodes_of(outputs: Sequence[Value]) -> list[Node]:
    """The nodes that `outputs` need, producers first."""

    def producers(values: Sequence[Value]) -> list[Node]:
        return [value.producer for value in values if value.producer is not None]

    return topological(producers(outputs), lambda node: producers(node.inputs))


@lru_cache(maxsize=4096)
def signature_of(operator: Operator, inputs: tuple[TensorType, ...]) -> Signature:
    if isinstance(operator, Unknown):
        return Signature(operator.output_types)
    decomposition = None
    stages: tuple[Array, ...] = ()
    with collecting() as checks:
        if isinstance(operator, Composite):
            placeholders = tuple(Value(type_, f"input{i}") for i, type_ in enumerate(inputs))
            values = operator.decompose(*placeholders)
            results = (values,) if isinstance(values, Value) else tuple(values)
            decomposition = Decomposition(placeholders, results, tuple(nodes_of(results)))
            checks.extend(check for node in decomposition.nodes for check in node.signature.checks)
            outputs = tuple(value.type for value in results)
        else:
            assert isinstance(operator, Primitive)
            arrays = operator.define(*(Array(f"input{i}", t.dtype, t.shape) for i, t in enumerate(inputs)))
            stages = (arrays,) if isinstance(arrays, Array) else tuple(arrays)
            outputs = tuple(
                TensorType(array.dtype, array.shape, operator.output_quantization(inputs, i))
                for i, array in enumerate(stages)
            )
            for output in outputs:
                _check_shape(output)
    numbers = frozenset(
        free for stage in stages_of(stages) for free in stage.body.free if isinstance(free, Symbol)
    )
    return Signature(outputs, tuple(dict.fromkeys(checks)), decomposition, numbers)


def _check_shape(output: TensorType) -> None:
    check_shape("the result", output.shape)
    for extent in output.shape:
        if not isinstance(extent, int) or extent < 0:
            require(extent >= 0, f"the result would be {output}, with a negative size.")
