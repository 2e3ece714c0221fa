"""What a converter sees of its operator, and the table of converters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ynncore.errors import FormatError
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.pointwise.elementwise import Clamp
from ynnviz.formats.converter import Arguments
from ynnviz.formats.folding import Folder
from ynnviz.formats.tflite.records import OperatorRecord

CLAMPS = {0: Clamp(), 1: Clamp(0.0, math.inf), 2: Clamp(-1.0, 1.0), 3: Clamp(0.0, 6.0)}
"""The fused activations, by their codes."""


class OperatorArguments(Arguments[int]):
    """One operator's operands, options and declared results.

    A converter is written for real numbers: in `operands`, a float32 stand-in takes the place of each
    quantized tensor, and the importer then runs what the converter made on the tensors themselves.
    """

    def __init__(
        self,
        record: OperatorRecord,
        stored: Sequence[Value | None],
        declared: Sequence[TensorType],
        name: str,
        folder: Folder,
        data_sizes: DataSizes,
    ) -> None:
        super().__init__(folder, data_sizes)
        self.kind, self.custom_options = record.kind, record.custom_options
        self.stored, self.declared, self.name = list(stored), declared, name
        self.originals: dict[Value, Value] = {}
        self.operands = [value and self.real(value) for value in stored]
        self._options = record.options

    def real(self, value: Value) -> Value:
        """The value as an operand: it stays outside the node that the converter's operators become."""
        operand = value if value.type.quantization is None else Value(TensorType(DType.F32, value.shape))
        self.originals[operand] = value
        return operand

    def __getitem__(self, position: int) -> Value:
        return self._required(self.operands, position)

    def raw(self, position: int) -> Value:
        """An operand as it is stored, quantized or not."""
        return self._required(self.stored, position)

    def _required(self, values: Sequence[Value | None], position: int) -> Value:
        value = values[position] if position < len(values) else None
        if value is None:
            raise FormatError(f"input {position} is missing.")
        return value

    def from_(self, position: int) -> list[Value]:
        """The operands that are given, from a position on."""
        return [value for value in self.operands[position:] if value is not None]

    def is_given(self, position: int) -> bool:
        return position < len(self.stored) and self.stored[position] is not None

    def option(self, name: str, default: Any = 0) -> Any:
        return self._options.get(name, default)

    def argument(self, key: int) -> Value:
        return self.raw(key)

    def pairs(self, position: int) -> tuple[tuple[Dim, Dim], ...]:
        sizes = self.sizes(position)
        return tuple(zip(sizes[::2], sizes[1::2], strict=True))


Convert: TypeAlias = Callable[[OperatorArguments], Value | Sequence[Value]]


@dataclass(frozen=True)
class Converter:
    """A `raw` converter deals with quantization itself.

    `states` are the positions of the operands that it updates. It gives their new values after its results.
    """

    convert: Convert
    raw: bool = False
    states: tuple[int, ...] = ()


CONVERTERS: dict[str, Converter] = {}


def converts(*kinds: str, raw: bool = False, states: tuple[int, ...] = ()) -> Callable[[Convert], Convert]:
    """Register a converter. However many operators it applies, they become one node."""

    def register(convert: Convert) -> Convert:
        CONVERTERS.update(dict.fromkeys(kinds, Converter(convert, raw, states)))
        return convert

    return register
