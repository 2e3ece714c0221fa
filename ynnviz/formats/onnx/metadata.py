"""What a model says about itself: its description, licence, class names and the like."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from onnx import ModelProto, ValueInfoProto


def read_metadata(model: ModelProto) -> bytes:
    """A serialized model that holds nothing else, which a graph carries until it is saved."""
    header = ModelProto()
    header.graph.input.extend(ValueInfoProto(name=port.name) for port in model.graph.input)
    header.graph.output.extend(ValueInfoProto(name=port.name) for port in model.graph.output)
    _copy(model, header)
    content: bytes = header.SerializeToString()
    return content


def write_metadata(metadata: bytes, model: ModelProto) -> None:
    _copy(ModelProto.FromString(metadata), model)


def metadata_of(properties: Mapping[str, str]) -> bytes:
    """What a graph that comes from no file is to say about itself."""
    header = ModelProto()
    for key, value in properties.items():
        header.metadata_props.add(key=key, value=value)
    content: bytes = header.SerializeToString()
    return content


def properties_in(metadata: bytes) -> dict[str, str]:
    return {entry.key: entry.value for entry in ModelProto.FromString(metadata).metadata_props}


def _copy(source: ModelProto, target: ModelProto) -> None:
    _copy_fields(source, target, "doc_string", "domain", "model_version", "metadata_props")
    _copy_fields(source.graph, target.graph, "name", "doc_string", "metadata_props")
    _copy_ports(source.graph.input, target.graph.input)
    _copy_ports(source.graph.output, target.graph.output)


def _copy_ports(sources: Iterable[ValueInfoProto], targets: Iterable[ValueInfoProto]) -> None:
    by_name = {port.name: port for port in sources}
    for target in targets:
        if (source := by_name.get(target.name)) is not None:
            note = target.doc_string
            _copy_fields(source, target, "doc_string", "metadata_props")
            _copy_fields(source.type, target.type, "denotation")
            if note not in target.doc_string:
                target.doc_string += f"\n{note}"


def _copy_fields(source: Any, target: Any, *names: str) -> None:
    for name in names:
        value = getattr(source, name)
        if name == "metadata_props":
            del target.metadata_props[:]
            target.metadata_props.extend(value)
        elif value:
            # Protobuf hands over as bytes a text that is not valid UTF-8, and would not take it back.
            setattr(target, name, value.decode(errors="replace") if isinstance(value, bytes) else value)
