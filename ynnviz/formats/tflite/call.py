"""What a converter sees of its operator, and the table of converters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.pointwise.elementwise import Clamp
from ynnviz.formats.onnx.folding import Folder, as_size
from ynnviz.formats.tflite.records import OperatorRecord

CLAMPS = {0: Clamp(), 1: Clamp(0.0, math.inf), 2: Clamp(-1.0, 1.0), 3: Clamp(0.0, 6.0)}
"""The fused activations, by their codes."""


class OperatorArguments:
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
        self.kind, self.custom_options = record.kind, record.custom_options
        self.stored, self.declared, self.name = list(stored), declared, name
        self.originals: dict[Value, Value] = {}
        self.operands = [value and self.real(value) for value in stored]
        self.input_shapes, self.data_sizes = folder.input_shapes, data_sizes
        self._options, self._folder = record.options, folder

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

    def numbers(self, position: int) -> tuple[Any, ...]:
        """An operand that must be constant."""
        if (data := self._folder.contents(self.raw(position))) is None:
            raise UnsupportedError(f"input {position} must be a constant, but it is only known at run time.")
        return tuple(data.ravel().tolist())

    def integers(self, position: int) -> tuple[int, ...]:
        return tuple(map(int, self.numbers(position)))

    def is_from_data(self, position: int) -> bool:
        value = self.raw(position)
        return self._folder.contents(value) is None and self._folder.elements(value) is None

    def formulas(self, position: int) -> tuple[Dim, ...]:
        """An operand's elements. Those that come from data are variables, until `data_sizes` binds them."""
        if self._folder.contents(self.raw(position)) is not None:
            return self.integers(position)
        return tuple(map(as_size, self._folder.formulas(self.raw(position), self.data_sizes).flat))

    def sizes(self, position: int) -> tuple[Dim, ...]:
        """An operand that may follow from the inputs' shapes, or from data. Then none may be negative."""
        return self.data_sizes.bind("size", self.formulas(position))

    def offsets(self, position: int) -> tuple[Dim, ...]:
        """As `sizes`, for numbers of either sign."""
        formulas = self.formulas(position)
        return self.data_sizes.bind_signed("offset", formulas) if self.is_from_data(position) else formulas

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
