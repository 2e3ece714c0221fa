"""What a converter sees of its node, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from onnx import AttributeProto, defs, helper

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Operator
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.types import Data
from ynnviz.formats.onnx.folding import Folder, as_size
from ynnviz.formats.onnx.steps import FlatNode
from ynnviz.formats.onnx.tensors import read_tensor


@dataclass(frozen=True)
class Schema:
    """What one opset says of an operator."""

    operands: tuple[str, ...]
    required_operands: int
    most_operands: int
    attribute_types: dict[str, int]
    required_attributes: frozenset[str]
    defaults: dict[str, AttributeProto]


@cache
def schema_of(kind: str, opset: int, domain: str = "") -> Schema:
    """An operator used before its first opset, as some optimizers write it, has its newest meaning."""
    found = (
        defs.get_schema(kind, opset, domain)
        if defs.has(kind, opset, domain)
        else defs.get_schema(kind, domain)
    )
    attributes = found.attributes.items()
    return Schema(
        tuple(operand.name for operand in found.inputs),
        found.min_input,
        found.max_input,
        {name: attribute.type.value for name, attribute in attributes},  # type: ignore[attr-defined]
        frozenset(name for name, attribute in attributes if attribute.required),
        {name: attribute.default_value for name, attribute in attributes if attribute.default_value.name},
    )


class NodeArguments:
    """One node's operands and attributes. Both go by their names in the ONNX specification.

    `sizes`, `integers` and `numbers` look among both, since opsets move arguments from one to the other.
    """

    def __init__(
        self, step: FlatNode, operands: Sequence[Value | None], folder: Folder, model_path: Path | None
    ) -> None:
        self.kind, self.opset, self.output_count = step.kind, step.opset, len(step.outputs)
        self.inputs = [value for value in operands if value is not None]
        self.input_shapes = folder.input_shapes
        self._step, self._folder, self._model_path = step, folder, model_path
        self._schema = schema = schema_of(step.kind, min(step.opset, defs.onnx_opset_version()), step.domain)
        self._operands = dict(zip(schema.operands, operands, strict=False))
        least, most = schema.required_operands, schema.most_operands
        if not least <= len(operands) <= most or None in operands[:least]:
            raise FormatError(f"it has {len(self.inputs)} inputs, but takes {', '.join(schema.operands)}.")
        for name in schema.required_attributes - step.attributes.keys():
            raise FormatError(f"attribute '{name}' is missing.")
        for name, attribute in step.attributes.items():
            if name not in schema.attribute_types:
                raise UnsupportedError(f"opset {step.opset} gives it no attribute '{name}'.")
            if attribute.type != schema.attribute_types[name]:
                raise FormatError(f"attribute '{name}' has the wrong type.")

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @property
    def output_names(self) -> Sequence[str]:
        return self._step.outputs

    def operand(self, name: str) -> Value | None:
        return self._operands.get(name)

    def wants(self, output: int) -> bool:
        return any(self._step.outputs[output : output + 1])

    def attribute(self, name: str, default: Any = None) -> Any:
        """The attribute, else this opset's default for it, else `default`."""
        attribute = self._step.attributes.get(name, self._schema.defaults.get(name))
        if attribute is None:
            return default
        value = helper.get_attribute_value(attribute)
        if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            return read_tensor(value, self._model_path)
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return tuple(value) if isinstance(value, list) else value

    def choice(self, name: str, *options: str) -> Any:
        """An attribute that must be one of `options`. The first is the default."""
        if (value := self.attribute(name, options[0])) not in options:
            raise UnsupportedError(f"{name} '{value}' is not one of: {', '.join(options)}.")
        return value

    def contents(self, value: Value) -> Data | None:
        """An operand's numbers, if they are known before the run."""
        return self._folder.contents(value)

    def scalar(self, value: Value) -> Any:
        """An operand's only number, if it is known before the run."""
        data = self.contents(value) if set(value.shape) <= {1} else None
        return None if data is None else data.astype(value.dtype.arithmetic.numpy).item()

    def numbers(self, name: str) -> tuple[Any, ...]:
        """An argument that must be constant. It is empty if omitted."""
        if (value := self.operand(name)) is None:
            given = self.attribute(name, ())
            return given if isinstance(given, tuple) else (given,)
        if (data := self.contents(value)) is None:
            raise UnsupportedError(f"'{name}' must be a constant, but it is only known at run time.")
        return tuple(data.astype(value.dtype.arithmetic.numpy).ravel().tolist())

    def integers(self, name: str) -> tuple[int, ...]:
        return tuple(map(int, self.numbers(name)))

    def sizes(self, name: str) -> tuple[Dim, ...]:
        """An argument that may follow from the inputs' shapes."""
        value = self.operand(name)
        if value is None or self.contents(value) is not None:
            return self.integers(name)
        return tuple(map(as_size, self.elements(name)))

    def elements(self, name: str) -> list[Expr]:
        """An operand that follows from constants and the inputs' shapes, as expressions."""
        value = self._operands[name]
        if value is None or (elements := self._folder.elements(value)) is None:
            raise UnsupportedError(
                f"'{name}' depends on the data, but sizes must follow from constants and input shapes."
            )
        return list(elements.flat)


Converter: TypeAlias = Callable[[NodeArguments], Value | Sequence[Value]]
CONVERTERS: dict[str, Converter] = {}


def converts(*kinds: str) -> Callable[[Converter], Converter]:
    """Register a converter. However many operators it applies, they become one node."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(kinds, converter))
        return converter

    return register


def outputs(operator: Operator, *inputs: Value) -> tuple[Value, ...]:
    return Node(operator, inputs).outputs
