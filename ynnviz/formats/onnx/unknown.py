"""Stand-ins for nodes that cannot run, typed well enough for the rest of the graph to load and draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from onnx import TypeProto, checker, defs, helper, numpy_helper, shape_inference

from ynncore.errors import UnsupportedError
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.types import DType
from ynnviz.formats.onnx.folding import MAX_ELEMENTS
from ynnviz.formats.onnx.steps import Step, require_text
from ynnviz.formats.onnx.tensors import element_type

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


def guess_output_types(
    step: Step, values: Mapping[str, Value], declared: Mapping[str, TypeProto]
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


def _infer(step: Step, inputs: Mapping[str, Value]) -> dict[str, TypeProto]:
    opset = min(step.opset, defs.onnx_opset_version())
    if step.captured or not defs.has(step.kind, opset, step.domain):
        return {}
    node = helper.make_node(step.kind, step.inputs, step.outputs, domain=step.domain)
    for name, attribute in step.attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    types = {
        name: helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(value.dtype.numpy),
            [size if isinstance(size, int) else str(size) for size in value.shape],
        )
        for name, value in inputs.items()
    }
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
