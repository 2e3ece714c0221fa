"""What a schedule says about itself, as plain data for views."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ynncore.graph.node import Node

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
