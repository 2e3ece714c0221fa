"""The functions by which the ONNX specification defines some operators in terms of others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs

from ynncore.graph.node import Value
from ynnviz.formats.onnx.steps import FlatNode
from ynnviz.formats.onnx.tensors import type_proto


def defining_function(step: FlatNode, operands: Sequence[Value | None]) -> FunctionProto | None:
    """The node as a function of its operands, with its attributes filled in. None if ONNX gives none."""
    if not defs.has(step.kind, step.opset, step.domain):
        return None
    schema = defs.get_schema(step.kind, step.opset, step.domain)
    # These members of the schema are missing from onnx's type stubs.
    fixed = schema.function_opset_versions  # type: ignore[attr-defined]
    contextual = schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
    if not fixed and not contextual:
        return None
    versions = [*fixed, *contextual]
    version = max((each for each in versions if each <= step.opset), default=min(versions))
    if version in fixed:
        content = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [TypeProto() if value is None else type_proto(value.type) for value in operands]
        content = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, step.as_proto().SerializeToString(), [each.SerializeToString() for each in types]
        )
    function: FunctionProto = FunctionProto.FromString(content)
    if not function.node:
        return None
    defaults = {name: each.default_value for name, each in schema.attributes.items()}
    given = {name: default for name, default in defaults.items() if default.name} | dict(step.attributes)
    _fill_in_attributes(function.node, given)
    return function


def _fill_in_attributes(nodes: Iterable[NodeProto], given: Mapping[str, AttributeProto]) -> None:
    """Replace each reference to an attribute of the function by its value, inside subgraphs too."""
    for node in nodes:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if not reference:
                _fill_in_attributes(attribute.g.node, given)
            elif reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            else:
                node.attribute.remove(attribute)
