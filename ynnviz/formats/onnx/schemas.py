"""Which operands and attributes an operator takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import onnx
from onnx import AttributeProto, defs

from ynncore.errors import FormatError, UnsupportedError
from ynnviz.formats.onnx.steps import FlatNode
from ynnviz.formats.onnx.versions import upgrade_for_opset


@dataclass(frozen=True)
class Schema:
    """What one opset says of an operator. `required_operands` are positions."""

    operands: tuple[str, ...]
    required_operands: frozenset[int]
    most_operands: int
    attribute_types: dict[str, int]
    required_attributes: frozenset[str]
    defaults: dict[str, AttributeProto]

    def check(self, step: FlatNode) -> None:
        given = {position for position, name in enumerate(step.inputs) if name}
        takes = f"it has {len(given)} inputs, but takes {', '.join(self.operands)}."
        advice = "" if step.domain else upgrade_for_opset(step.opset)
        if max(given, default=-1) >= self.most_operands:
            # Both ONNX and ONNX Runtime add optional operands over time.
            raise UnsupportedError(takes + advice) if advice or step.domain else FormatError(takes)
        if not given >= self.required_operands:
            raise FormatError(takes)
        for name in self.required_attributes - step.attributes.keys():
            raise FormatError(f"attribute '{name}' is missing.")
        for name, attribute in step.attributes.items():
            if name not in self.attribute_types:
                raise UnsupportedError(f"opset {step.opset} gives it no attribute '{name}'.{advice}")
            if attribute.type != self.attribute_types[name]:
                raise FormatError(f"attribute '{name}' has the wrong type.")


DECLARED: dict[tuple[str, str], Schema] = {}
"""By domain and name, those of the operators that the onnx package does not know."""


def schema_of(step: FlatNode) -> Schema:
    """An operator used before its first opset, as some optimizers write it, has its newest meaning."""
    schema = DECLARED.get((step.domain, step.kind)) or _standard(step.kind, step.opset, step.domain)
    if schema is None:
        raise unsupported(step)
    return schema


def unsupported(step: FlatNode) -> UnsupportedError:
    if step.domain:
        return UnsupportedError(f"the ONNX operator {step.kind} of domain '{step.domain}' is not supported.")
    if not defs.has(step.kind) and (advice := upgrade_for_opset(step.opset)):
        return UnsupportedError(f"onnx {onnx.__version__} lacks the operator {step.kind}.{advice}")
    return UnsupportedError(f"the ONNX operator {step.kind} is not supported.")


@cache
def _standard(kind: str, opset: int, domain: str) -> Schema | None:
    if not defs.has(kind, domain):
        return None
    opset = min(opset, defs.onnx_opset_version())
    found = (
        defs.get_schema(kind, opset, domain)
        if defs.has(kind, opset, domain)
        else defs.get_schema(kind, domain)
    )
    attributes = found.attributes.items()
    return Schema(
        tuple(operand.name for operand in found.inputs),
        frozenset(p for p in range(found.min_input) if not _is_optional(found, p)),
        found.max_input,
        {name: attribute.type.value for name, attribute in attributes},  # type: ignore[attr-defined]
        frozenset(name for name, attribute in attributes if attribute.required),
        {name: attribute.default_value for name, attribute in attributes if attribute.default_value.name},
    )


def _is_optional(schema: defs.OpSchema, position: int) -> bool:
    operand = schema.inputs[min(position, len(schema.inputs) - 1)]
    return bool(operand.option == defs.OpSchema.FormalParameterOption.Optional)
