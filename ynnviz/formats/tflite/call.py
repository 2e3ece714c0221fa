"""What a converter sees of its operator, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynnviz.formats.onnx.folding import Folder, as_size
from ynnviz.formats.tflite.records import OperatorRecord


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
    ) -> None:
        self.kind, self.custom_options = record.kind, record.custom_options
        self.stored, self.declared, self.name = list(stored), declared, name
        self.originals: dict[Value, Value] = {}
        self.operands = [value and self.real(value) for value in stored]
        self.input_shapes = folder.input_shapes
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

    def option(self, name: str, default: Any = 0) -> Any:
        return self._options.get(name, default)

    def numbers(self, position: int) -> tuple[Any, ...]:
        """An operand that must be constant."""
        if (data := self._folder.contents(self.raw(position))) is None:
            raise UnsupportedError(f"input {position} must be a constant, but it is only known at run time.")
        return tuple(data.ravel().tolist())

    def integers(self, position: int) -> tuple[int, ...]:
        return tuple(map(int, self.numbers(position)))

    def sizes(self, position: int) -> tuple[Dim, ...]:
        """An operand that may follow from the inputs' shapes."""
        if self._folder.contents(self.raw(position)) is not None:
            return self.integers(position)
        if (elements := self._folder.elements(self.raw(position))) is None:
            raise UnsupportedError(
                f"input {position} depends on the data, but sizes must follow from constants and shapes."
            )
        return tuple(map(as_size, elements.flat))

    def pairs(self, position: int) -> tuple[tuple[Dim, Dim], ...]:
        sizes = self.sizes(position)
        return tuple(zip(sizes[::2], sizes[1::2], strict=True))


Convert: TypeAlias = Callable[[OperatorArguments], Value | Sequence[Value]]


@dataclass(frozen=True)
class Converter:
    """A `raw` converter deals with quantization itself."""

    convert: Convert
    raw: bool = False


CONVERTERS: dict[str, Converter] = {}


def converts(*kinds: str, raw: bool = False) -> Callable[[Convert], Convert]:
    """Register a converter. However many operators it applies, they become one node."""

    def register(convert: Convert) -> Convert:
        CONVERTERS.update(dict.fromkeys(kinds, Converter(convert, raw)))
        return convert

    return register
