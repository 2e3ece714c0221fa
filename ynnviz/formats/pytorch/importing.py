"""From a module and its example, or from an exported program, to a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph.checks import Check
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value, constant
from ynncore.ir.expr import Dim, Symbol
from ynncore.ops.user.registry import Implementation
from ynncore.passes.kernels import swap_kernels
from ynnviz.formats.naming import pytorch as naming
from ynnviz.formats.naming.renaming import renamed
from ynnviz.formats.onnx.model import import_onnx
from ynnviz.formats.pytorch.exporting import ROOT, Flattened, evaluating, export, quietly
from ynnviz.formats.pytorch.failures import example_failure, export_failure
from ynnviz.formats.pytorch.layers import authored_layers
from ynnviz.formats.pytorch.nesting import ForwardCall, named_results
from ynnviz.formats.pytorch.sizes import TracedSizes, declared_shapes, example_size, trace_agrees
from ynnviz.formats.shapes import InputShapes

Shapes = dict[str, tuple[Dim, ...]]
_STEPS = 3
"""Tracing, translating to ONNX, and importing."""


@dataclass(frozen=True)
class _Export:
    """An `ONNXProgram`, and what it does not say itself. Inputs and outputs are in its order."""

    program: Any
    shapes: Shapes
    example_shapes: dict[str, tuple[int, ...]]
    output_names: list[str]
    checks: list[Check]


def import_torch(
    source: Any,
    example: object,
    shapes: InputShapes,
    kernels: Mapping[str, Implementation],
    progress: Callable[[int, int], None],
) -> Graph:
    progress(0, _STEPS)
    if isinstance(source, torch.export.ExportedProgram):
        if example is not None:
            raise ArgumentError("an exported program has its example already. Leave this one out.")
        exported = _export_program(source, shapes)
    else:
        module = _eager_module(source, example)
        with evaluating(module):
            exported = _export_module(module, example, shapes, partial(progress, 1, _STEPS))
    progress(2, _STEPS)
    graph = _imported(exported, kernels)
    if graph.blocked and example is not None:  # Tracing lets some mistakes pass, such as a wrong type.
        _require_working(module, ForwardCall.of(module, example))
    return graph


def _eager_module(module: Any, example: object) -> Any:
    if isinstance(module, torch.jit.ScriptModule):
        raise UnsupportedError(
            "a TorchScript module cannot be traced. Load the module that it was made from, or a file from "
            "torch.onnx.export(..., dynamo=False)."
        )
    if example is None:
        raise ArgumentError(
            f"a PyTorch module needs an example to trace {type(module).__name__}.forward with, "
            "as in yv.load(module, torch.randn(1, 3, 224, 224))."
        )
    if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise ArgumentError("the module has lazy layers, which have no weights yet. Call it once first.")
    return getattr(module, "_orig_mod", module)  # torch.compile wraps it.


def _export_module(module: Any, example: object, wanted: InputShapes, traced: Callable[[], None]) -> _Export:
    title, call = type(module).__name__, ForwardCall.of(module, example)
    tensors = call.tensors()
    if not tensors:
        raise ArgumentError(f"the example holds no tensor or array to trace {title}.forward with.")
    given = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    shapes = _shapes(wanted, given)
    _require_one_value_each(shapes, given)
    free_axes = [[axis for axis, n in enumerate(given[name]) if shapes[name][axis] != n] for name in given]
    widened = list(map(_with_two_items, tensors.values(), free_axes))
    try:
        program = export(Flattened(module, call, traced), widened, free_axes)
    except Exception as error:
        _require_working(module, call)
        raise export_failure(title, error) from None

    def works_at_one(symbol: Symbol) -> bool:
        cut = {name: _first_along(tensor, shapes[name], symbol) for name, tensor in tensors.items()}
        try:
            expected = list(named_results(_run(module, call, cut)).values())
            with torch.no_grad(), quietly():
                return trace_agrees(program.exported_program, list(cut.values()), expected)
        except Exception:  # The module may refuse that size in any way.
            return False

    inputs = dict(zip(tensors, _placeholders(program.exported_program).values(), strict=True))
    checks = TracedSizes(inputs, shapes).checks(works_at_one)
    return _Export(program, shapes, given, _output_names(program.exported_program, inputs), checks)


def _export_program(exported: Any, wanted: InputShapes) -> _Export:
    # PyTorch writes its inputs' names in lower case.
    parameters = exported.module_call_graph[0].signature.forward_arg_names or ()
    spellings = {name.lower(): name for name in parameters}
    inputs = {spellings.get(name, name): tensor for name, tensor in _placeholders(exported).items()}
    shapes = _shapes(wanted, declared_shapes(inputs))
    # PyTorch itself runs a program at size 1, whatever it assumed while tracing.
    checks = TracedSizes(inputs, shapes).checks(lambda symbol: True)
    try:
        program = export(exported)
    except Exception as error:
        raise export_failure("the program to ONNX", error) from None
    examples = {name: tuple(map(example_size, tensor.shape)) for name, tensor in inputs.items()}
    return _Export(program, shapes, examples, _output_names(exported, inputs), checks)


def _require_working(module: Any, call: ForwardCall) -> None:
    try:
        _run(module, call, call.tensors())
    except Exception as mistake:
        raise example_failure(type(module).__name__, call.arguments, mistake) from None


def _run(module: Any, call: ForwardCall, tensors: Mapping[str, Any]) -> Any:
    with torch.no_grad(), torch.random.fork_rng([]), quietly(), evaluating(module):
        return call.run(module, {name: tensor.clone() for name, tensor in tensors.items()})


def _shapes(wanted: InputShapes, declared: Mapping[str, tuple[Dim, ...]]) -> Shapes:
    shapes = {name: wanted.of(name, shape) or () for name, shape in declared.items()}
    wanted.require_all_used()
    return shapes


def _require_one_value_each(shapes: Shapes, given: Mapping[str, Sequence[int]]) -> None:
    seen: dict[Dim, int] = {}
    for name, shape in shapes.items():
        for size, extent in zip(shape, given[name], strict=True):
            if isinstance(size, Symbol) and seen.setdefault(size, extent) != extent:
                raise ArgumentError(
                    f"shapes: {size} is both {seen[size]} and {extent} in the example. "
                    f"Give that size of input '{name}' another name."
                )


def _with_two_items(tensor: Any, free_axes: Sequence[int]) -> Any:
    """Traced on a batch of one, PyTorch may take the batch for an axis that is always 1."""
    return torch.cat([tensor, tensor]) if 0 in free_axes and len(tensor) == 1 else tensor


def _first_along(tensor: Any, shape: Sequence[Dim], symbol: Symbol) -> Any:
    return tensor[tuple(slice(1) if size is symbol else slice(None) for size in shape)].contiguous()


def _placeholders(exported: Any) -> dict[str, Any]:
    """The tensors that a program's user gives, as PyTorch traced them."""
    given = set(filter(lambda name: isinstance(name, str), exported.graph_signature.user_inputs))
    traced = {node.name: node.meta.get("val") for node in exported.graph.nodes if node.name in given}
    for name, value in traced.items():
        if isinstance(value, torch.SymInt):
            raise UnsupportedError(f"input '{name}' is a number that varies. Export it as a tensor.")
    return {name: value for name, value in traced.items() if isinstance(value, torch.Tensor)}


def _output_names(exported: Any, inputs: Mapping[str, Any]) -> list[str]:
    specs = [spec for spec in exported.graph_signature.output_specs if spec.kind.name == "USER_OUTPUT"]
    is_constant = (isinstance(spec.arg, torch.export.graph_signature.ConstantArgument) for spec in specs)
    leaves = [None if constant else torch.empty(0) for constant in is_constant]
    named = named_results(pytree.tree_unflatten(leaves, exported.call_spec.out_spec), inputs)
    if not named:
        raise ArgumentError("the model returns no tensor, so there is nothing to compute.")
    names = {id(leaf): name for name, leaf in named.items()}
    return [names.get(id(leaf), f"output_{place}") for place, leaf in enumerate(leaves) if leaf is not None]


def _imported(exported: _Export, kernels: Mapping[str, Implementation]) -> Graph:
    weights = _taken_weights(exported.program.model.graph)
    model = exported.program.model_proto
    traces = {
        name: replace(trace, module=_inside_root(trace.module))
        for name, trace in naming.traces_in(model).items()
    }
    for node in model.graph.node:  # The importer's errors quote these names.
        if (trace := traces.get(node.output[0])) is not None:
            node.name = f"{trace.module or 'the model'}, at {trace.line}" if trace.line else trace.module
    ports = dict(zip(exported.shapes, (declared.name for declared in model.graph.input), strict=True))
    for declared in model.graph.input:  # Otherwise the importer would adapt reshapes to the new sizes.
        declared.type.tensor_type.ClearField("shape")
    traced = zip(ports, _placeholders(exported.program.exported_program).values(), strict=True)
    parts = {name: (2,) if tensor.is_complex() else () for name, tensor in traced}
    shapes = InputShapes({ports[name]: shape + parts[name] for name, shape in exported.shapes.items()})
    graph = import_onnx(model, None, kernels, shapes, weights)
    inputs = {
        graph.inputs[port]: replace(
            graph.inputs[port], name=name, example_shape=exported.example_shapes[name] + parts[name]
        )
        for name, port in ports.items()
    }
    new = authored_layers(graph, traces, inputs)
    results = (graph.outputs[declared.name] for declared in model.graph.output)
    outputs = {name: new.get(y, y) for name, y in zip(exported.output_names, results, strict=True)}
    checks = (*exported.checks, *graph.checks)
    graph = Graph(outputs, list(inputs.values()))
    graph.keep_checks(checks, ())
    return swap_kernels(renamed(graph, naming.proposals(graph, traces), keep_file_names=False), kernels)


def _taken_weights(graph: Any) -> dict[str, Value]:
    """Copies of the weights, which leave the exporter's graph: a ModelProto holds no more than 2 GB."""
    for name, value in graph.initializers.items():
        if getattr(value.const_value.raw, "is_meta", False):
            raise ArgumentError(
                f"'{_inside_root(name)}' is on the meta device, so it has no values. Load the weights first."
            )
    weights = {
        name: constant(value.const_value.numpy().copy(), _inside_root(name))
        for name, value in graph.initializers.items()
    }
    graph.initializers.clear()
    return weights


def _inside_root(path: str) -> str:
    return path.removeprefix(ROOT).removeprefix(".")
