"""What a converter sees of its node, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from onnx import AttributeProto, GraphProto, helper

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Operator
from ynncore.ops.dynamic.sizes import DataSizes
from ynnviz.formats.converter import Arguments
from ynnviz.formats.folding import Folder
from ynnviz.formats.onnx.schemas import schema_of, unsupported
from ynnviz.formats.onnx.sequences import Sequences
from ynnviz.formats.onnx.steps import FlatNode
from ynnviz.formats.onnx.tensors import read_tensor


class ImportScope(Protocol):
    """The graph or subgraph that a node is imported into."""

    folder: Folder
    sequences: Sequences
    data_sizes: DataSizes
    path: Path | None

    def subgraph(
        self, owner: FlatNode, graph: GraphProto, inputs: Sequence[Value], sizes: DataSizes
    ) -> list[Value]:
        """The outputs of one of a node's subgraphs, built on `inputs` and the values that it captures."""

    def visible(self) -> set[Value]:
        """The values made so far, here and in the graphs around."""

    def readers(self, name: str) -> list[FlatNode | None]:
        """The nodes that read a tensor, and None if it is an output."""

    def declared_rank(self, name: str) -> int | None: ...


class NodeArguments(Arguments[str]):
    """One node's operands and attributes. Both go by their names in the ONNX specification.

    `sizes`, `integers` and `numbers` look among both, since opsets move arguments from one to the other.
    """

    def __init__(self, step: FlatNode, operands: Sequence[Value | None], scope: ImportScope) -> None:
        super().__init__(scope.folder, scope.data_sizes)
        self.kind, self.opset, self.output_count = step.kind, step.opset, len(step.outputs)
        self.inputs = [value for value in operands if value is not None]
        self.name, self.sequences = step.name or None, scope.sequences
        self.visible, self.declared_rank = scope.visible, scope.declared_rank
        self._step, self._scope, self._model_path = step, scope, scope.path
        self._listed = operands
        self._schema = schema_of(step)
        self._schema.check(step)
        self._operands = dict(zip(self._schema.operands, operands, strict=False))

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @property
    def output_names(self) -> Sequence[str]:
        return self._step.outputs

    def operand(self, name: str) -> Value | None:
        return self._operands.get(name)

    def required(self, name: str) -> Value:
        """An operand that is optional in general, but not for this node."""
        if (value := self.operand(name)) is None:
            raise FormatError(f"input '{name}' is missing.")
        return value

    def refuse(self, *names: str) -> None:
        """Insist that these operands are omitted, and these attributes are 0."""
        for name in names:
            if self.operand(name) is not None or self.attribute(name):
                raise UnsupportedError(f"its '{name}' is not supported.")

    def standard(self, kind: str, *operands: Value | None, opset: int = 21, **attributes: Any) -> list[Value]:
        """The results of a standard operator, which has this node's attributes where the names agree.

        `attributes` replace those, and None leaves one to its default.
        """
        inputs = tuple("" if value is None else f"operand{i}" for i, value in enumerate(operands))
        step = replace(self._step, kind=kind, domain="", opset=opset, inputs=inputs)
        if kind not in CONVERTERS:
            raise unsupported(step)
        own = {**self._schema.defaults, **self._step.attributes}
        shared = {
            name: own[name]
            for name in schema_of(step).attribute_types.keys() & own.keys() - attributes.keys()
        }
        shared |= {name: helper.make_attribute(name, x) for name, x in attributes.items() if x is not None}
        made = CONVERTERS[kind](NodeArguments(replace(step, attributes=shared), operands, self._scope))
        return [made] if isinstance(made, Value) else list(made)

    def operands_from(self, first: int) -> list[Value]:
        """The operands from that position on, of which none may be omitted."""
        if None in self._listed[first:]:
            raise FormatError(f"only its first {first} inputs may be omitted.")
        return [value for value in self._listed[first:] if value is not None]

    def with_operands(self, *operands: Value | None) -> NodeArguments:
        return NodeArguments(self._step, operands, self._scope)

    def subgraph(self, graph: GraphProto, inputs: Sequence[Value], sizes: DataSizes) -> list[Value]:
        return self._scope.subgraph(self._step, graph, inputs, sizes)

    def readers(self, output: int) -> list[FlatNode | None]:
        return self._scope.readers(self._step.outputs[output]) if self.wants(output) else []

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

    def argument(self, key: str) -> Value | tuple[Any, ...]:
        """It is empty if omitted."""
        if (value := self.operand(key)) is not None:
            return value
        given = self.attribute(key, ())
        return given if isinstance(given, tuple) else (given,)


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
