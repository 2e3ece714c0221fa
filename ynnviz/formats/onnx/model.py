"""From a `ModelProto` to a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count, islice
from pathlib import Path

from onnx import GraphProto, ModelProto, SparseTensorProto, TensorProto, TypeProto, ValueInfoProto

from ynncore.errors import DTypeError, Error, FormatError, UnsupportedError
from ynncore.graph.checks import Check, collecting
from ynncore.graph.graph import Graph
from ynncore.graph.limits import check_shape
from ynncore.graph.node import Node, TensorType, Value, constant, nodes_of, symbols_in
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynncore.ops.composing.bundle import Bundle, as_one_node
from ynncore.ops.dynamic.reading import Assuming
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.user.calls import Subgraph
from ynncore.ops.user.registry import Implementation
from ynnviz.formats.folding import Folder
from ynnviz.formats.onnx.call import NodeArguments
from ynnviz.formats.onnx.contrib import CONTRIBUTED
from ynnviz.formats.onnx.converters import CONVERTERS
from ynnviz.formats.onnx.converters.computed import converter_for
from ynnviz.formats.onnx.definitions import defining_function
from ynnviz.formats.onnx.metadata import read_metadata
from ynnviz.formats.onnx.schemas import unsupported
from ynnviz.formats.onnx.sequences import Sequences
from ynnviz.formats.onnx.steps import (
    MAX_STEPS,
    SIZE_GUARD,
    FlatNode,
    function_steps,
    inline_functions,
    needed_steps,
    subgraph_names,
    subgraph_steps,
)
from ynnviz.formats.onnx.tensors import element_type, read_tensor
from ynnviz.formats.onnx.unknown import guess_output_types, input_shapes, stand_in, supplied
from ynnviz.formats.shapes import InputShapes

_READS_ONLY_A_TYPE = ("Shape", "Size", "CastLike", "EyeLike", "RandomNormalLike", "RandomUniformLike")


def import_onnx(
    model: ModelProto,
    path: Path | None = None,
    kernels: Mapping[str, Implementation] | None = None,
    shapes: InputShapes | None = None,
    constants: dict[str, Value] | None = None,
) -> Graph:
    """The model's graph. External weights are looked for beside `path`.

    `constants` has the weights that an earlier import of the model read, and gets those that this one reads.
    """
    if not model.graph.output:
        raise FormatError("the model has no graph, or its graph has no outputs.")
    shapes, constants = shapes or InputShapes(), {} if constants is None else constants
    importer = _OnnxImporter(model, path, kernels or {}, trust_guesses=True)
    known = dict(constants)
    graph = importer.graph(shapes, known)
    runnable = (value.name for value in graph.values if value.producer not in graph.blocked)
    if importer.stand_ins.issubset(graph.nodes) and importer.guessed.isdisjoint(runnable):
        constants.update(known)
        return graph
    # Only the type of some node that cannot run was used, so part of the graph would run on a guess.
    return _OnnxImporter(model, path, kernels or {}, trust_guesses=False).graph(shapes, constants)


class _OnnxImporter:
    def __init__(
        self, model: ModelProto, path: Path | None, kernels: Mapping[str, Implementation], trust_guesses: bool
    ) -> None:
        self.kernels = kernels
        self.model = model
        self.path = path
        self.trust_guesses = trust_guesses
        self.stand_ins: set[Node] = set()
        self.folder = Folder()
        self.values: dict[str, Value] = {}
        self.guessed: set[str] = set()
        """The tensors whose types rest on a guess about a node that cannot run."""
        self.checks: list[Check] = []
        """What converters have assumed of symbolic sizes."""
        self.sequences, self.data_sizes = Sequences(), DataSizes()
        self._tensors: set[Value] = set()
        self._gathered = 0
        """How many of `values`, which only grows, have their tensors in `_tensors`."""
        self._around: _OnnxImporter | None = None
        self._readers: dict[str, list[FlatNode | None]] = {}
        self._inner_steps = count()

    def graph(self, shapes: InputShapes, constants: dict[str, Value]) -> Graph:
        graph, self.folder = self.model.graph, Folder(shapes)
        weights: dict[str, TensorProto | SparseTensorProto] = {t.name: t for t in graph.initializer}
        weights |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        fed = {info.name: info for info in graph.input if info.name not in weights}
        outputs = [info.name for info in graph.output]
        steps = inline_functions(self.model)
        is_guarded = self.model.producer_name == "ynnviz" and any(
            SIZE_GUARD in step.outputs for step in steps
        )
        steps = needed_steps(
            steps, {*constants, *weights, *fed}, [*outputs, SIZE_GUARD] if is_guarded else outputs
        )
        used = {name for step in steps for name in step.inputs + step.captured}.union(outputs)
        self.values.update(constants)
        for name, shape in input_shapes(fed.values()).items():
            self.values[name] = self._source(name, fed[name], shapes.of(name, shape))
        for name in [name for name in weights if name in used]:
            self.values[name] = constants[name] = self._source(name, weights[name])
        self.data_sizes = DataSizes(
            symbols_in(size for value in self.values.values() for size in value.shape)
        )
        self._note_readers(steps, outputs)
        for step in steps:
            with collecting() as checks:
                self.values.update(zip(filter(None, step.outputs), self._import(step), strict=True))
            if self.guessed.isdisjoint(step.outputs):
                self.checks += (Check(check.condition, f"{step}: {check.message}") for check in checks)
        literals = {name for node in graph.node if node.op_type == "Constant" for name in node.output}
        constants.update((name, self.values[name]) for name in literals & used)
        inputs = [self.values[name] for name in fed if self.values[name].is_input]
        results = self.sequences.as_outputs({name: self.values[name] for name in outputs})
        imported = Graph(
            dict(zip(results, self.data_sizes.attach(list(results.values())), strict=True)), inputs
        )
        # Where only a node's shape is read, the node is gone, but that shape still rests on its checks.
        sound = (value for name, value in self.values.items() if name not in self.guessed)
        imported.keep_checks(self.checks, [value.producer for value in sound if value.producer])
        imported.metadata = read_metadata(self.model)
        return imported

    def _source(
        self,
        name: str,
        source: ValueInfoProto | TensorProto | SparseTensorProto,
        shape: tuple[Dim, ...] | None = None,
    ) -> Value:
        try:
            if not isinstance(source, ValueInfoProto):
                return constant(read_tensor(source, self.path), name)
            if shape is None:
                raise UnsupportedError(
                    "an input must be a tensor with a declared number of dimensions. "
                    "Give its shape to yv.load as shapes=."
                )
            check_shape(f"input '{name}'", shape)
            return Value(TensorType(element_type(source.type.tensor_type.elem_type), shape), name)
        except UnsupportedError as error:
            self.guessed.add(name)
            kind = "Input" if isinstance(source, ValueInfoProto) else "Constant"
            node = Node(Unknown(kind, (TensorType(DType.F32, ()),), str(error)), (), name, [name])
            self.stand_ins.add(node)
            return node.outputs[0]

    def _import(self, step: FlatNode) -> Sequence[Value]:
        """A value for each output that has a name."""
        guessed = not self.guessed.isdisjoint(step.inputs + step.captured)
        if guessed:
            self.guessed.update(filter(None, step.outputs))
        try:
            if (results := supplied(step, self.values, self.kernels, self.path)) is not None:
                return results
        except Error as error:
            if not guessed:
                raise
            return self._unknown(step, f"it follows a node that cannot run, and {error}", rests_on_guess=True)
        if guessed and not self.trust_guesses and step.kind in _READS_ONLY_A_TYPE:
            return self._unknown(step, "it needs the type of a node that cannot run.", rests_on_guess=True)
        try:
            return self._convert(step)
        except (Error, ValueError, IndexError, TypeError, ArithmeticError) as error:
            cause = getattr(error, "cause", str(error))
            if guessed and not isinstance(error, UnsupportedError):
                reason = f"it follows a node that cannot run, and {cause}"
                return self._unknown(step, reason, rests_on_guess=True)
            if isinstance(error, UnsupportedError | DTypeError):
                return self._unknown(step, cause)
            if isinstance(error, Error):
                raise type(error)(f"{step}: {cause}") from None
            given = ", ".join(str(self.values[name]) for name in step.inputs if name)
            raise FormatError(f"{step} is malformed: its attributes do not fit {given} ({error}).") from error

    def _convert(self, step: FlatNode) -> Sequence[Value]:
        operands = [self.values[name] if name else None for name in step.inputs]
        contributed = CONTRIBUTED.get((step.domain, step.kind))
        convert = contributed or (None if step.domain else CONVERTERS.get(step.kind))
        if convert is None and step.captured:
            raise unsupported(step)
        call = NodeArguments(step, operands, self)
        made = converter_for(call, convert)(call) if convert else self._expand(step, operands)
        results = [made] if isinstance(made, Value) else made
        if any(step.outputs[len(results) :]):
            raise UnsupportedError(f"only {len(results)} of its {len(step.outputs)} outputs are supported.")
        named = {name: value for name, value in zip(step.outputs, results, strict=False) if name}
        if step.has_subgraphs or any(map(self.sequences.get, named.values())):
            return list(named.values())
        if all(value.data is not None for value in named.values()):
            return [replace(value, name=name) for name, value in named.items()]
        inputs = list(self.sequences.tensors(call.inputs))
        if inputs != call.inputs and any(isinstance(n.operator, Unknown) for n in nodes_of(results, inputs)):
            raise FormatError("it is given a sequence or an optional where it takes a tensor.")
        node = as_one_node(step.kind, named, inputs, step.name or None, Subgraph if contributed else Bundle)
        self.data_sizes.note(node.outputs)
        folded = {value.name: value for value in self.folder.fold(node, inputs)}
        return [folded[name] for name in named]

    def _expand(self, step: FlatNode, operands: Sequence[Value | None]) -> list[Value]:
        """The results of the function by which ONNX defines the operator."""
        if (function := defining_function(step, operands)) is None:
            raise unsupported(step)
        inner = self._inner({}, self.data_sizes)
        inner.values = {name: value for name, value in zip(function.input, operands, strict=False) if value}
        outputs = list(function.output)[: len(step.outputs)]
        wanted = [own for own, name in zip(outputs, step.outputs, strict=False) if name]
        for part in needed_steps(function_steps(function, step), inner.values.keys(), wanted):
            try:
                inner.values.update(zip(filter(None, part.outputs), inner._convert(part), strict=True))
            except UnsupportedError as error:
                raise UnsupportedError(f"ONNX defines it with {part.kind}, and {error}") from None
        # The caller drops whatever stands in the place of an output that has no name.
        return [inner.values[own if own in wanted else wanted[0]] for own in outputs]

    def _inner(self, kernels: Mapping[str, Implementation], sizes: DataSizes) -> _OnnxImporter:
        inner = _OnnxImporter(self.model, self.path, kernels, self.trust_guesses)
        inner.folder, inner.sequences, inner.data_sizes = self.folder, self.sequences, sizes
        inner._around, inner._inner_steps = self, self._inner_steps
        return inner

    def subgraph(
        self, owner: FlatNode, graph: GraphProto, inputs: Sequence[Value], sizes: DataSizes
    ) -> list[Value]:
        if len(graph.input) != len(inputs):
            raise FormatError(f"its subgraph takes {len(graph.input)} inputs, but is given {len(inputs)}.")
        inner = self._inner(self.kernels, sizes)
        inner.values = {name: self.values[name] for name in owner.captured}
        inner.values.update(
            zip(subgraph_names(owner, (port.name for port in graph.input)), inputs, strict=True)
        )
        for name, tensor in zip(
            subgraph_names(owner, (t.name for t in graph.initializer)), graph.initializer, strict=True
        ):
            inner.values.setdefault(name, constant(read_tensor(tensor, self.path), name))
        outputs = subgraph_names(owner, (port.name for port in graph.output))
        steps = subgraph_steps(self.model, owner, graph)
        # A name that the subgraph defines hides one that a sibling captures.
        sources = inner.values.keys() - {name for step in steps for name in step.outputs}
        steps = needed_steps(steps, sources, outputs)
        inner._note_readers(steps, outputs)
        for step in steps:
            if next(self._inner_steps) > MAX_STEPS:
                raise FormatError(f"its subgraphs come to more than {MAX_STEPS} nodes, which is the limit.")
            inner.values.update(zip(filter(None, step.outputs), inner._import_inside(step), strict=True))
        return [inner.values[name] for name in outputs]

    def _import_inside(self, step: FlatNode) -> Sequence[Value]:
        """In a subgraph, a node that cannot run keeps the whole of it from running."""
        try:
            with collecting() as checks:
                results = supplied(step, self.values, self.kernels, self.path) or self._convert(step)
        except Error as error:
            raise type(error)(f"{step}, inside it: {getattr(error, 'cause', error)}") from None
        # What the converter assumed must hold only in the runs that get here.
        for check in checks:
            assuming = Assuming(check.condition, f"{step}: {check.message}")
            results = [value if self.sequences.get(value) else assuming(value) for value in results]
        return results

    def _note_readers(self, steps: Sequence[FlatNode], outputs: Sequence[str]) -> None:
        self._readers = {name: [None] for name in outputs}
        for step in steps:
            for name in step.inputs + step.captured:
                self._readers.setdefault(name, []).append(step)

    def readers(self, name: str) -> list[FlatNode | None]:
        return self._readers.get(name, [])

    def visible(self) -> set[Value]:
        newest = islice(reversed(self.values.values()), len(self.values) - self._gathered)
        self._tensors.update(self.sequences.tensors(newest))
        self._gathered = len(self.values)
        return self._tensors if self._around is None else self._tensors | self._around.visible()

    def declared_rank(self, name: str) -> int | None:
        declared = self._declared.get(name)
        if declared is None or not declared.tensor_type.HasField("shape"):
            return None
        return len(declared.tensor_type.shape.dim)

    def _unknown(self, step: FlatNode, reason: str, rests_on_guess: bool = False) -> Sequence[Value]:
        names = [name for name in step.outputs if name]
        self.guessed.update(names)
        operator = stand_in(step, guess_output_types(step, self.values, self._declared), reason, self.path)
        read = (self.values[name] for name in step.inputs + step.captured if name)
        inputs = tuple(self.sequences.tensors(read))
        node = Node(replace(operator, rests_on_guess=rests_on_guess), inputs, step.name or None, names)
        self.stand_ins.add(node)
        return node.outputs

    @cached_property
    def _declared(self) -> dict[str, TypeProto]:
        return {info.name: info.type for info in (*self.model.graph.value_info, *self.model.graph.output)}
