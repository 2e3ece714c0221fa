"""Values, and the nodes that produce them.

These classes refer to one another: a node applies an operator to values, and what an operator makes of its
inputs may be a body of further nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar, TypeVar

import numpy as np

from ynncore.errors import Error
from ynncore.graph.checks import Check
from ynncore.graph.quantization import Quantization
from ynncore.graph.site import Site
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol
from ynncore.ir.types import Data, DType
from ynncore.ordering import topological
from ynncore.text import snake_case

T = TypeVar("T")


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
    Its `default`, broadcast to its shape, is what it holds if it is not fed.
    """

    __match_args__ = ("producer",)

    type: TensorType
    name: str | None = None
    producer: Node | None = None
    data: Data | None = None
    example_shape: tuple[int, ...] | None = None
    default: Data | None = None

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


@dataclass(frozen=True)
class Operator:
    """What a node computes. `ynncore.graph.operator` has the kinds to derive from."""

    ignores_more_inputs: ClassVar[bool] = False
    """Whether a node may have inputs after those that it reads, only to run after their producers."""

    def infer(self, inputs: tuple[TensorType, ...]) -> Signature:
        raise NotImplementedError

    @property
    def label(self) -> str:
        """The name that users see, such as "max_pool"."""
        return snake_case(type(self).__name__)

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes worth showing: those that differ from their defaults."""
        values = ((each, getattr(self, each.name)) for each in fields(self) if each.repr)
        return {each.name: value for each, value in values if value != each.default}

    def __call__(self, *inputs: Value, name: str | None = None) -> Value:
        """The first output of a new node."""
        return Node(self, inputs, name).outputs[0]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operator applied to values. Creating one infers and checks its outputs' types.

    `origins` are the authored nodes that a rewritten node stands for; an authored node has none. It has a
    `site` instead, which says where it was written.
    """

    operator: Operator
    inputs: tuple[Value, ...]
    name: str | None = None
    output_names: Sequence[str | None] = ()
    origins: tuple[Node, ...] = ()
    site: Site | None = None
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

    @property
    def source(self) -> Site:
        """Where it was written, or else where the node that it was rewritten from was."""
        node = self
        while node.site is None and node.origins:
            node = node.origins[0]
        return node.site or Site()

    def __repr__(self) -> str:
        return self.operator.label if self.name is None else f"{self.operator.label} '{self.name}'"


@dataclass(frozen=True, eq=False, repr=False)
class Body:
    """A closed subgraph, the inside of a composite, function, branch or loop.

    `nodes` lead from the placeholders `inputs` to `outputs`. Bodies of the same structure are equal, so the
    operators that hold them can be. `ynncore.graph.body` makes bodies and puts them back.
    """

    nodes: tuple[Node, ...]  # First, so that pickle never recurses down a long chain.
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    @staticmethod
    def of(inputs: Sequence[Value], outputs: Sequence[Value]) -> Body:
        return Body(tuple(nodes_of(outputs)), tuple(inputs), tuple(outputs))

    def replay(
        self,
        inputs: Sequence[T],
        apply: Callable[[Node, list[T]], Sequence[T]],
        constant: Callable[[Value], T],
    ) -> list[T]:
        """What the outputs become when each node is `apply`, on arrays, stages or any other stand-ins."""
        known = dict(zip(self.inputs, inputs, strict=True))

        def look_up(values: Sequence[Value]) -> list[T]:
            for value in values:
                if value not in known:
                    known[value] = constant(value)
            return [known[value] for value in values]

        for node in self.nodes:
            known.update(zip(node.outputs, apply(node, look_up(node.inputs)), strict=True))
        return look_up(self.outputs)

    @cached_property
    def symbols(self) -> frozenset[str]:
        """The symbolic sizes that its inputs and nodes use."""
        given = symbols_in(size for value in self.inputs for size in value.shape)
        return given.union(*(node.signature.symbols for node in self.nodes))

    @cached_property
    def binds(self) -> frozenset[str]:
        """The symbols that its nodes give values to."""
        return frozenset(name for node in self.nodes for name in node.signature.binds)

    @cached_property
    def _structure(self) -> Hashable:
        made = (value for node in self.nodes for value in node.outputs)
        positions = {value: position for position, value in enumerate((*self.inputs, *made))}

        def places(values: Sequence[Value]) -> tuple[int | Value, ...]:
            return tuple(positions.get(value, value) for value in values)

        steps = tuple((n.operator, places(n.inputs), n.name, tuple(n.output_names)) for n in self.nodes)
        return tuple(value.type for value in self.inputs), steps, places(self.outputs)

    @cached_property
    def _hash(self) -> int:
        return hash(self._structure)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Body) and self._structure == other._structure)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the hash, which holds in one process only."""
        return Body, (self.nodes, self.inputs, self.outputs)

    def __repr__(self) -> str:
        return f"Body({', '.join(node.operator.label for node in self.nodes)})"


@dataclass(frozen=True, eq=False)
class Signature:
    """What an operator makes of inputs of given types."""

    outputs: tuple[TensorType, ...]
    checks: tuple[Check, ...] = ()
    decomposition: Body | None = None
    numbers: frozenset[Expr] = frozenset()
    """The symbols in its formulas."""
    binds: frozenset[str] = frozenset()
    """The sizes that come from data: symbols that have no value until it has run."""
    is_foldable: bool = True
    """Whether it may run ahead of time on constants. Not so if it binds a size, or may never end."""

    @cached_property
    def symbols(self) -> frozenset[str]:
        """The symbolic sizes that it needs or binds: in shapes, in checks or as numbers."""
        used = [size for output in self.outputs for size in output.shape]
        used += (check.condition for check in self.checks)
        used += self.numbers
        parts = self.decomposition.nodes if self.decomposition else ()
        return symbols_in(used).union(self.binds, *(part.signature.symbols for part in parts))


def symbols_in(sizes: Iterable[Dim]) -> frozenset[str]:
    exprs = (size for size in sizes if isinstance(size, Expr))
    return frozenset(free.name for expr in exprs for free in expr.free if isinstance(free, Symbol))


def nodes_of(outputs: Iterable[Value], stop: Container[Value] = ()) -> list[Node]:
    """The nodes that `outputs` need, producers first, given the values in `stop`."""

    def producers(values: Iterable[Value]) -> list[Node]:
        return [value.producer for value in values if value.producer is not None and value not in stop]

    return topological(producers(outputs), lambda node: producers(node.inputs))


@lru_cache(maxsize=4096)
def signature_of(operator: Operator, inputs: tuple[TensorType, ...]) -> Signature:
    return operator.infer(inputs)
