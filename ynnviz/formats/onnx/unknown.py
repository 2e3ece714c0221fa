"""Stand-ins for nodes that cannot run, typed well enough for the rest of the graph to load and draw."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

from onnx import (
    SparseTensorProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    checker,
    defs,
    helper,
    numpy_helper,
    shape_inference,
)

from ynncore.errors import UnsupportedError
from ynncore.graph.node import TensorType, Value
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.types import DType
from ynncore.ops.user.registry import Implementation
from ynnviz.formats.folding import MAX_ELEMENTS
from ynnviz.formats.onnx.steps import FlatNode, require_text
from ynnviz.formats.onnx.tensors import element_type, read_tensor, type_proto

_ANONYMOUS = ("", "?", "None", "-1")


def declared_shape(name: str, declared: TypeProto) -> tuple[Dim, ...] | None:
    """The shape of tensor `name`. Each size that is neither fixed nor named gets a symbol of its own."""
    if not declared.tensor_type.HasField("shape"):
        return None
    require_text((name, *(size.dim_param for size in declared.tensor_type.shape.dim)))
    return tuple(
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else Symbol(f"{name}_{axis}" if size.dim_param in _ANONYMOUS else size.dim_param)
        for axis, size in enumerate(declared.tensor_type.shape.dim)
    )


def input_shapes(inputs: Iterable[ValueInfoProto]) -> dict[str, tuple[Dim, ...] | None]:
    """Some exporters call every size that varies by one name, as in [unk,3,unk,unk].

    No batch size is also a picture's side, so such a name is taken to mean nothing, and is numbered by axis.
    """
    shapes = {info.name: declared_shape(info.name, info.type) for info in inputs}
    vague = {shape[0] for shape in shapes.values() if shape and len(shape) > 2 and shape[0] in shape[1:]}

    def separated(axis: int, size: Dim) -> Dim:
        return Symbol(f"{size.name}_{axis}") if axis and isinstance(size, Symbol) and size in vague else size

    return {name: shape and tuple(starmap(separated, enumerate(shape))) for name, shape in shapes.items()}


def attributes_of(step: FlatNode, path: Path | None) -> dict[str, Any]:
    """The node's attributes as numbers, strings, arrays and tuples of those. Other kinds stay protobufs."""

    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto | SparseTensorProto):
            with suppress(UnsupportedError):
                return read_tensor(value, path)
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return tuple(map(plain, value)) if isinstance(value, list) else value

    typed = {name: each for name, each in step.attributes.items() if each.type and not each.ref_attr_name}
    return {name: plain(helper.get_attribute_value(each)) for name, each in typed.items()}


def supplied(
    step: FlatNode, values: Mapping[str, Value], kernels: Mapping[str, Implementation], path: Path | None
) -> list[Value] | None:
    """The node's named outputs from a user's kernel, if there is one for its kind."""
    if step.kind not in kernels or step.captured:
        return None
    operands = [values[name] if name else None for name in step.inputs]
    names = [name or None for name in step.outputs]
    while names and names[-1] is None:
        names.pop()
    node = kernels[step.kind].node(operands, attributes_of(step, path), step.name or None, names, str(step))
    return [value for name, value in zip(names, node.outputs, strict=False) if name]


def stand_in(step: FlatNode, types: Sequence[TensorType], reason: str, path: Path | None) -> Unknown:
    """An operator that draws, and that a kernel can replace later unless the node has gaps in its outputs."""
    named = tuple(type_ for name, type_ in zip(step.outputs, types, strict=True) if name)
    if step.captured or not all(step.outputs[: len(named)]):
        return Unknown(step.kind, named, reason)
    return Unknown(step.kind, named, reason, attributes_of(step, path), tuple(map(bool, step.inputs)))


def guess_output_types(
    step: FlatNode, values: Mapping[str, Value], declared: Mapping[str, TypeProto]
) -> tuple[TensorType, ...]:
    """What ONNX infers for the node or the file declares, or failing both, its first input's type."""
    inputs = {name: values[name] for name in step.inputs if name}
    like = next((value.type for value in inputs.values()), TensorType(DType.F32, ()))
    inferred = _infer(step, inputs)
    sizes = {str(size): size for value in inputs.values() for size in value.shape}

    def guess(name: str) -> TensorType:
        sources = [source[name] for source in (inferred, declared) if name in source]
        shapes = [shape for source in sources if (shape := declared_shape(name, source)) is not None]
        shape = min(
            shapes,
            key=lambda shape: sum(str(size) not in sizes for size in _symbols(shape)),
            default=like.shape,
        )
        dtype = like.dtype
        for source in sources:
            with suppress(UnsupportedError):
                dtype = element_type(source.tensor_type.elem_type)
        return TensorType(dtype, tuple(sizes.get(str(size), size) for size in shape))

    return tuple(map(guess, step.outputs))


def _symbols(shape: Sequence[Dim]) -> list[Dim]:
    return [size for size in shape if not isinstance(size, int)]


def _infer(step: FlatNode, inputs: Mapping[str, Value]) -> dict[str, TypeProto]:
    opset = min(step.opset, defs.onnx_opset_version())
    if step.captured or not defs.has(step.kind, opset, step.domain):
        return {}
    node = step.as_proto()
    types = {name: type_proto(value.type) for name, value in inputs.items()}
    small = {
        name: numpy_helper.from_array(value.data, name)
        for name, value in inputs.items()
        if value.data is not None and value.data.size <= MAX_ELEMENTS
    }
    schema, imports = (
        defs.get_schema(step.kind, opset, step.domain),
        [helper.make_opsetid(step.domain, opset)],
    )
    try:
        return shape_inference.infer_node_outputs(schema, node, types, small, opset_imports=imports)
    except (checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError):
        return {}
