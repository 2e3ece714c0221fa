"""What a schedule says about itself, as plain data for views."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any, Literal

from ynncore.graph.node import Node
from ynncore.ir.expr import Expr
from ynncore.stages.size_text import size_text
from ynncore.text import snake_case

LineKind = Literal[
    "kernel", "stage", "allocate", "serial", "parallel", "vector", "unrolled", "branch", "store", "other"
]


@dataclass(frozen=True)
class Line:
    """One line of a loop nest, with the authored operators that run inside it."""

    depth: int
    kind: LineKind
    text: str
    note: str
    nodes: tuple[Node, ...]


@dataclass(frozen=True)
class Decision:
    """A choice of the scheduler about some authored nodes, in one sentence with its reason.

    `fused` says whether they were merged or kept apart, and is None for any other choice.
    """

    nodes: tuple[Node, ...]
    stage: str
    text: str
    fused: bool | None = None
    cost_ns: float | None = None


@dataclass(frozen=True)
class Directive:
    """One call that derives a schedule from another. It prints as Python."""

    name: str
    arguments: tuple[Any, ...]

    @staticmethod
    def of(algorithm: Any) -> Directive:
        """An algorithm's directive has its class's name in snake case, and its fields as arguments."""
        return Directive(snake_case(type(algorithm).__name__), astuple(algorithm))

    @property
    def texts(self) -> list[str]:
        arguments = list(self.arguments)
        while arguments and arguments[-1] is None:
            arguments.pop()
        return [repr(size_text(each) if isinstance(each, Expr) else each) for each in arguments]

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self.texts)})"
