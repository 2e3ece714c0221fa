"""Composites that round a narrow float once, at the end."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ynncore.errors import DTypeError
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Convert


def converted(x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else Convert(dtype)(x)


@dataclass(frozen=True)
class Widened(Composite):
    """Float inputs are computed in the first one's arithmetic type, and float outputs get its own."""

    floats_only: ClassVar[bool] = True

    @abstractmethod
    def steps(self, *inputs: Value) -> Value | Sequence[Value]:
        """The outputs, from inputs of which none is a narrow float."""

    def decompose(self, *inputs: Value) -> list[Value]:
        stored = inputs[0].dtype
        if self.floats_only and not stored.is_float:
            raise DTypeError(f"input {inputs[0]} must hold floats. Convert it first.")

        def floats_as(dtype: DType, values: Sequence[Value]) -> list[Value]:
            return [converted(x, dtype) if x.dtype.is_float and dtype.is_float else x for x in values]

        outputs = self.steps(*floats_as(stored.arithmetic, inputs))
        return floats_as(stored, [outputs] if isinstance(outputs, Value) else outputs)
