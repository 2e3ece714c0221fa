"""The protocol that operators follow.

An operator is a frozen, hashable dataclass of attributes. What it computes depends only on those and
on its inputs' types, never on their contents, so one definition serves every node that looks the same.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ynncore.graph.checks import collecting, require
from ynncore.graph.limits import check_shape
from ynncore.graph.node import Body, Operator, Signature, TensorType, Value
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Symbol
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, stages_of

__all__ = ["Composite", "Operator", "Primitive", "Unknown", "placeholder_arrays", "placeholders"]


def placeholders(types: Iterable[TensorType]) -> tuple[Value, ...]:
    return tuple(Value(type_, f"input{position}") for position, type_ in enumerate(types))


def placeholder_arrays(types: Iterable[TensorType]) -> list[Array]:
    return [Array(f"input{position}", type_.dtype, type_.shape) for position, type_ in enumerate(types)]


@dataclass(frozen=True)
class Primitive(Operator, ABC):
    """An operator defined by index expressions."""

    @abstractmethod
    def define(self, *inputs: Array) -> Array | Sequence[Array]:
        """The stages that give the outputs. Primitives see quantized inputs as plain integers."""

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        """What an output's integers stand for."""
        return None

    def infer(self, inputs: tuple[TensorType, ...]) -> Signature:
        with collecting() as checks:
            defined = self.define(*placeholder_arrays(inputs))
            arrays = (defined,) if isinstance(defined, Array) else tuple(defined)
            outputs = tuple(
                TensorType(array.dtype, array.shape, self.output_quantization(inputs, position))
                for position, array in enumerate(arrays)
            )
            for output in outputs:
                _check_shape(output)
        stages = stages_of(arrays)
        calls = {stage.call for stage in stages if isinstance(stage, Opaque)}
        numbers = {free for stage in stages for free in stage.body.free if isinstance(free, Symbol)}
        return Signature(
            outputs,
            tuple(dict.fromkeys(checks)),
            numbers=frozenset(numbers.union(*(call.needs for call in calls))),
            binds=frozenset(symbol.name for call in calls for symbol in call.binds),
            is_foldable=all(call.is_foldable for call in calls),
        )


def _check_shape(output: TensorType) -> None:
    check_shape("the result", output.shape)
    for extent in output.shape:
        if not isinstance(extent, int) or extent < 0:
            require(extent >= 0, f"the result would be {output}, with a negative size.")


@dataclass(frozen=True)
class Composite(Operator, ABC):
    """An operator defined by other operators. It stays one node in the user's graph."""

    @abstractmethod
    def decompose(self, *inputs: Value) -> Value | Sequence[Value]:
        """The outputs, built on placeholders that have the inputs' types."""

    def infer(self, inputs: tuple[TensorType, ...]) -> Signature:
        with collecting() as checks:
            operands = placeholders(inputs)
            results = self.decompose(*operands)
            body = Body.of(operands, (results,) if isinstance(results, Value) else results)
        checks += (check for node in body.nodes for check in node.signature.checks)
        return Signature(
            tuple(value.type for value in body.outputs),
            tuple(dict.fromkeys(checks)),
            body,
            binds=body.binds,
            is_foldable=all(node.signature.is_foldable for node in body.nodes),
        )


@dataclass(frozen=True)
class Unknown(Operator):
    """An operator from a file that has no definition here. It draws, but does not run.

    With `settings`, its attributes in the file, a user's kernel can take its place. `present` then says
    for each of its operands whether the file gives it, and is empty if the file gives all.
    """

    kind: str
    output_types: tuple[TensorType, ...]
    reason: str
    settings: Mapping[str, Any] | None = field(default=None, compare=False)
    present: tuple[bool, ...] = ()
    rests_on_guess: bool = False
    """Whether it failed only on the guessed type of another unknown node's result, so may well be sound."""

    def infer(self, inputs: tuple[TensorType, ...]) -> Signature:
        return Signature(self.output_types)

    @property
    def label(self) -> str:
        return self.kind

    @property
    def attributes(self) -> dict[str, Any]:
        return {}
