"""The protocol that operators follow.

An operator is a frozen, hashable dataclass of attributes. What it computes depends only on those and
on its inputs' types, never on their contents, so one definition serves every node that looks the same.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from ynncore.ir.stage import Array
from ynncore.text import snake_case

if TYPE_CHECKING:
    from ynncore.graph.node import TensorType, Value
    from ynncore.graph.quantization import Quantization


@dataclass(frozen=True)
class Operator:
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
        from ynncore.graph.node import Node

        return Node(self, inputs, name).outputs[0]


@dataclass(frozen=True)
class Primitive(Operator, ABC):
    """An operator defined by index expressions."""

    @abstractmethod
    def define(self, *inputs: Array) -> Array | Sequence[Array]:
        """The stages that give the outputs. Primitives see quantized inputs as plain integers."""

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        """What an output's integers stand for."""
        return None


@dataclass(frozen=True)
class Composite(Operator, ABC):
    """An operator defined by other operators. It stays one node in the user's graph."""

    @abstractmethod
    def decompose(self, *inputs: Value) -> Value | Sequence[Value]:
        """The outputs, built on placeholders that have the inputs' types."""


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

    @property
    def label(self) -> str:
        return self.kind

    @property
    def attributes(self) -> dict[str, Any]:
        return {}
