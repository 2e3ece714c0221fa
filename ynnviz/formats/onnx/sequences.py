"""Sequences and optionals, which exist only while a model is imported. The graph has just their tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ynncore.graph.node import Node, TensorType, Value
from ynncore.graph.operator import Unknown
from ynncore.ir.types import DType


@dataclass(frozen=True)
class Listed:
    """A sequence of fixed length."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class Pieces:
    """`whole` cut along `axis` into a number of pieces that is not fixed.

    They have the `lengths` in a vector, or all the one length in a scalar. Without any, each is one slice.
    """

    whole: Value
    axis: int
    lengths: Value | None
    keeps_axis: bool


@dataclass(frozen=True)
class Growing:
    """Inside a loop's body, a sequence that the loop carries, with what this iteration has appended."""

    position: int
    items: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Collected:
    """After a loop: the `items` that it started with, and all that it appended, already joined."""

    items: tuple[Value, ...]
    joined: Value


@dataclass(frozen=True)
class Absent:
    """An optional with no element. One that has an element is just that element."""


Contents: TypeAlias = Listed | Pieces | Growing | Collected | Absent


class Sequences:
    """Each is passed around as a token: a value that cannot run, so nothing can take it for a tensor."""

    def __init__(self) -> None:
        self._contents: dict[Value, Contents] = {}

    def token(self, contents: Contents) -> Value:
        kind = "Optional" if isinstance(contents, Absent) else "Sequence"
        reason = "it is used where only a tensor, or a sequence of fixed length, is supported."
        (token,) = Node(Unknown(kind, (TensorType(DType.F32, ()),), reason), ()).outputs
        self._contents[token] = contents
        return token

    def get(self, value: Value | None) -> Contents | None:
        """None for a tensor."""
        return None if value is None else self._contents.get(value)

    def tensors(self, values: Iterable[Value]) -> Iterator[Value]:
        """The values, with the tensors of each sequence in place of its token."""
        for value in values:
            match self.get(value):
                case None:
                    yield value
                case Listed(items) | Growing(_, items):
                    yield from items
                case Collected(items, joined):
                    yield from (*items, joined)
                case Pieces(whole, _, lengths, _):
                    yield from (whole,) if lengths is None else (whole, lengths)

    def as_outputs(self, outputs: Mapping[str, Value]) -> dict[str, Value]:
        """A sequence "y" of fixed length becomes the outputs "y.0", "y.1" and so on."""
        found: dict[str, Value] = {}
        for name, value in outputs.items():
            if isinstance(contents := self.get(value), Listed):
                found |= {f"{name}.{position}": item for position, item in enumerate(contents.items)}
            else:
                found[name] = value
        return found
