"""Operators that decide which of their bodies run, and how often.

What they mean is written once, in `execute`. NumPy evaluation and the runtime each bring their own way to
run a body.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from ynncore.errors import DTypeError, RunError
from ynncore.graph.checks import require
from ynncore.graph.limits import check_memory
from ynncore.graph.node import Body, Node, TensorType, Value
from ynncore.graph.operator import Primitive
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data, DType
from ynncore.text import plural

T = TypeVar("T")
RunBody: TypeAlias = Callable[[Sequence[Data], dict[str, int]], Sequence[Data]]
"""Gives a body's outputs, from its inputs and the symbols' values. It may add to the second."""

_ARRAY_OVERHEAD = 128
"""About the bytes that NumPy spends on an array, besides its elements."""


@dataclass(frozen=True)
class Control(Primitive):
    """The last `captured` inputs of each body are values from around it, which follow the node's own inputs.

    Each of `binds` is a size in `output_types`, and takes its value from the result that has it.
    """

    output_types: tuple[TensorType, ...]
    binds: tuple[Symbol, ...]
    captured: int

    ignores_more_inputs: ClassVar[bool] = True
    deciding_inputs: ClassVar[int] = 1
    """How many of the node's first inputs decide what runs, and go to no body."""

    @property
    @abstractmethod
    def bodies(self) -> dict[str, Body]: ...

    @property
    @abstractmethod
    def own_inputs(self) -> int:
        """How many of the node's inputs come before the captured ones."""

    @abstractmethod
    def execute(
        self, arguments: Sequence[Data], sizes: Mapping[str, int], bodies: Mapping[str, RunBody]
    ) -> Sequence[Data]: ...

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: plural(len(body.nodes), "operator") for name, body in self.bodies.items()}

    @property
    def state_positions(self) -> range:
        """Where a body has an input that it may overwrite with the output at the same position."""
        return range(0)

    def entering(self, body: Body, inputs: Sequence[T]) -> dict[Value, T]:
        """Which of the node's inputs each of a body's is, when it first runs. A loop's counter is none."""
        given = inputs[: self.own_inputs + self.captured]
        return dict(zip(body.inputs[::-1], given[: self.deciding_inputs - 1 : -1], strict=False))

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        return self.output_types[output].quantization

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        arguments = inputs[: self.own_inputs + self.captured]
        for body in self.bodies.values():
            _require_types(arguments[self.own_inputs :], body.inputs[len(body.inputs) - self.captured :])
        types = tuple((output.dtype, output.shape) for output in self.output_types)
        return ControlCall(self.label, self.execute, arguments, types, self.binds, control=self).results


def bodies_of(node: Node) -> dict[str, Body]:
    """What a node opens into: a branch's or a loop's bodies by name, or a composite's under no name."""
    if isinstance(node.operator, Control):
        return node.operator.bodies
    return {} if node.signature.decomposition is None else {"": node.signature.decomposition}


def nodes_inside(nodes: Iterable[Node]) -> list[Node]:
    """The nodes in the bodies of these, at any depth."""
    found = [part for node in nodes for body in bodies_of(node).values() for part in body.nodes]
    return found + nodes_inside(dict.fromkeys(found)) if found else []


def _require_types(arrays: Sequence[Array], wanted: Sequence[Any], varying: Sequence[Dim] = ()) -> None:
    """A body is compiled for its own types, and would misread anything else."""
    for array, value in zip(arrays, wanted, strict=True):
        message = f"its body takes {value}, not {TensorType(array.dtype, array.shape)}."
        if array.dtype is not value.dtype:
            raise DTypeError(message)
        require(array.rank == value.rank, message)
        for size, expected in zip(array.shape, value.shape, strict=True):
            require(expected in varying or build.equal(size, expected), message)


def _require_single(array: Array, role: str, dtype: DType) -> None:
    if array.dtype is not dtype:
        raise DTypeError(f"{role} must be {dtype}, not {array.dtype}. Convert it first.")
    require(build.equal(build.product(array.shape), 1), f"{role} must be a single value.")


@dataclass(frozen=True, eq=False, repr=False)
class ControlCall(PythonCall):
    """One use of `control`. It runs only through `run_with`."""

    control: Control = field(kw_only=True)

    @property
    def needs(self) -> frozenset[Symbol]:
        names = (name for body in self.control.bodies.values() for name in body.symbols - body.binds)
        return frozenset(map(Symbol, names)).difference(self.binds)

    @property
    def is_foldable(self) -> bool:
        return False

    def run_with(
        self, bodies: Mapping[str, RunBody], arguments: Sequence[Data], sizes: MutableMapping[str, int]
    ) -> list[Data]:
        """The results as fresh arrays. The sizes that it binds are added to `sizes`."""
        results = [np.array(data, order="C") for data in self.control.execute(arguments, sizes, bodies)]
        for (_, shape), data in zip(self.types, results, strict=True):
            sizes.update(_sizes_shown(shape, data, self.binds))
        return results


def _sizes_shown(shape: Sequence[Dim], data: Data, symbols: Sequence[Symbol]) -> dict[str, int]:
    """The values that an array of this symbolic shape gives to those of `symbols` that are in it."""
    pairs = zip(shape, data.shape, strict=True)
    return {size.name: extent for size, extent in pairs if isinstance(size, Symbol) and size in symbols}


@dataclass(frozen=True)
class If(Control):
    """The results of `then` if the first input is true, and of `otherwise` if not"""

    then: Body
    otherwise: Body

    @property
    def bodies(self) -> dict[str, Body]:
        return {"then": self.then, "else": self.otherwise}

    @property
    def own_inputs(self) -> int:
        return 1

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        _require_single(inputs[0], "the condition", DType.BOOL)
        return super().define(*inputs)

    def execute(
        self, arguments: Sequence[Data], sizes: Mapping[str, int], bodies: Mapping[str, RunBody]
    ) -> Sequence[Data]:
        condition, *captured = arguments
        return bodies["then" if condition.item() else "else"](captured, dict(sizes))


@dataclass(frozen=True)
class Loop(Control):
    """`body` again and again, while a condition holds and at most a given number of times

    The node takes that number, the first condition and the first state, which is `carried` tensors. The body
    takes the iteration's number and the state. It gives the next condition, the next state, and tensors to
    collect. The node gives the last state, and then each collection: stacked along a new first axis, or
    joined along the axis that `joins` gives.
    """

    body: Body
    carried: int
    joins: tuple[int | None, ...]
    kind: str = "loop"

    deciding_inputs: ClassVar[int] = 2

    @property
    def label(self) -> str:
        return self.kind

    @property
    def bodies(self) -> dict[str, Body]:
        return {"body": self.body}

    @property
    def own_inputs(self) -> int:
        return self.deciding_inputs + self.carried

    @property
    def state_positions(self) -> range:
        return range(1, 1 + self.carried)

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        _require_single(inputs[0], "the number of iterations", DType.I64)
        _require_single(inputs[1], "the condition", DType.BOOL)
        _require_types(inputs[2 : self.own_inputs], self.body.inputs[1 : 1 + self.carried], self.binds)
        return super().define(*inputs)

    def execute(
        self, arguments: Sequence[Data], sizes: Mapping[str, int], bodies: Mapping[str, RunBody]
    ) -> Sequence[Data]:
        most, goes_on = arguments[0].item(), arguments[1].item()
        state: Sequence[Data] = [np.array(data, order="C") for data in arguments[2 : self.own_inputs]]
        captured = arguments[self.own_inputs :]
        shapes = [value.shape for value in self.body.inputs[1 : 1 + self.carried]]
        varying = [(i, shape) for i, shape in enumerate(shapes) if not set(self.binds).isdisjoint(shape)]
        collections: list[list[Data]] = [[] for _ in self.joins]
        iteration = collected_bytes = 0
        while goes_on and iteration < most:
            inner = dict(sizes)
            for position, shape in varying:
                inner.update(_sizes_shown(shape, state[position], self.binds))
            condition, *results = bodies["body"]([np.array(iteration, np.int64), *state, *captured], inner)
            goes_on, state, iteration = condition.item(), results[: self.carried], iteration + 1
            for collection, item in zip(collections, results[self.carried :], strict=True):
                collection.append(item)
                collected_bytes += item.nbytes + _ARRAY_OVERHEAD
            if collections:
                check_memory(2 * collected_bytes, "what the loop has collected, and then its results,")
        types = self.output_types[self.carried :]
        return [
            *state,
            *(self._joined(*each, sizes) for each in zip(collections, self.joins, types, strict=True)),
        ]

    def _joined(
        self, items: list[Data], axis: int | None, type_: TensorType, sizes: Mapping[str, int]
    ) -> Data:
        if not items:
            shape = [0 if size in self.binds else resolve(size, sizes) for size in type_.shape]
            assert not math.prod(shape), type_
            return np.empty(shape, type_.dtype.numpy)
        try:
            return np.stack(items) if axis is None else np.concatenate(items, axis)
        except ValueError:
            first, second, *_ = dict.fromkeys(item.shape for item in items)
            raise RunError(
                f"its iterations give shapes such as {first} and {second}, which do not make one tensor."
            ) from None
