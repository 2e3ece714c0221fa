"""An operator that a Python function computes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ynncore.graph.node import TensorType
from ynncore.graph.operator import Primitive
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array


@dataclass(frozen=True)
class PythonFunction(Primitive):
    """`function` on the inputs' contents. It must use nothing else, since it may be folded or shared."""

    kind: str
    function: Callable[..., Any]
    output_types: tuple[TensorType, ...]

    @property
    def label(self) -> str:
        return self.kind

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        types = tuple((output.dtype, output.shape) for output in self.output_types)
        return PythonCall(self.kind, self.function, inputs, types).results
