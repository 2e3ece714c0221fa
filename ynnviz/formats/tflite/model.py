"""From a TFLite file to a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ynncore.errors import DTypeError, Error, FormatError, UnsupportedError
from ynncore.graph.checks import collecting
from ynncore.graph.graph import Graph, Names
from ynncore.graph.limits import MAX_NESTING
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.types import DType
from ynncore.ops.movement.densify import Densify
from ynncore.ordering import topological
from ynnviz.formats.onnx.folding import Folder
from ynnviz.formats.shapes import InputShapes
from ynnviz.formats.tflite import converters as converters
from ynnviz.formats.tflite.call import CONVERTERS, OperatorArguments
from ynnviz.formats.tflite.nodes import make_node
from ynnviz.formats.tflite.records import OperatorRecord, Subgraph, check_size, corrupt, pick, read_subgraphs
from ynnviz.formats.tflite.tensors import element_type, quantization_of, read_constant


def import_tflite(data: bytes, shapes: InputShapes | None = None) -> Graph:
    """The file's main subgraph. Its constants are views of `data`."""
    if data[4:8] != b"TFL3":
        raise FormatError(f"this is not a TFLite file: it begins {data[:8]!r}.")
    model = _Model(read_subgraphs(data), shapes)
    main = _TfliteImporter(model, model.subgraphs[0], depth=0)
    if not main.subgraph.outputs:
        raise corrupt("its graph has no outputs")
    inputs = main.declare_inputs()
    with collecting() as checks:
        results = main.run(inputs)
    outputs = {main.names[index]: value for index, value in zip(main.subgraph.outputs, results, strict=True)}
    outputs |= {f"{name}:next": value for name, value in model.assigned.items()}
    graph = Graph(outputs, [value for value in (*inputs, *model.state.values()) if value.is_input])
    # Where only a node's shape is read, the node is gone, but that shape still rests on its checks.
    sound = (value for value in main.values.values() if value not in model.guessed)
    graph.keep_checks(checks, [value.producer for value in sound if value.producer])
    return graph


class _Model:
    """What the subgraphs share. A variable's first value is an input, and its last one an output."""

    def __init__(self, subgraphs: Sequence[Subgraph], shapes: InputShapes | None) -> None:
        self.subgraphs = subgraphs
        self.folder = Folder(shapes)
        self.size = 0
        self.state: dict[str, Value] = {}
        self.assigned: dict[str, Value] = {}
        self.guessed: set[Value] = set()
        """The values whose types rest on what the file declares for a node that cannot run."""


class _TfliteImporter:
    def __init__(self, model: _Model, subgraph: Subgraph, depth: int) -> None:
        self.model, self.subgraph, self.depth = model, subgraph, depth
        self.values: dict[int, Value] = {}
        self.handles: dict[int, str] = {}
        names: Names[int] = Names()
        for index in (*subgraph.inputs, *subgraph.outputs, *range(len(subgraph.tensors))):
            names.assign(index, subgraph.tensors[index].name or f"tensor_{index}")
        self.names = names.of

    def declare_inputs(self) -> list[Value]:
        for index in self.subgraph.inputs:
            try:
                declared, name = self._declared(index), self.names[index]
                shape = self.model.folder.input_shapes.of(name, declared.shape) or ()
                self.values[index] = Value(replace(declared, shape=shape), name)
            except UnsupportedError as error:
                self.values[index] = self._unknown("input", (), [index], str(error))[0]
        return [self.values[index] for index in self.subgraph.inputs]

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        self.values.update(zip(self.subgraph.inputs, inputs, strict=True))
        self.model.size += len(self.subgraph.operators) + len(self.subgraph.tensors)
        check_size(self.model.size)
        for step in self._ordered():
            self.values.update(zip(step.outputs, self._import(step), strict=False))
        return [self._value(index) for index in self.subgraph.outputs]

    def _describe(self, step: OperatorRecord) -> str:
        return f"{step.kind} '{self.names[step.outputs[0]]}'" if step.outputs else step.kind

    def _ordered(self) -> list[OperatorRecord]:
        producers: dict[int, OperatorRecord] = {}
        for step in self.subgraph.operators:
            for index in step.outputs:
                if index in producers or index in self.values:
                    raise corrupt(f"tensor '{self.names[index]}' is defined twice")
                producers[index] = step

        def needs(step: OperatorRecord) -> Iterator[OperatorRecord]:
            return (producers[index] for index in step.inputs if index in producers)

        order = topological(self.subgraph.operators, needs)
        position = {step: place for place, step in enumerate(order)}
        for step in order:
            if any(position[producer] >= position[step] for producer in needs(step)):
                raise FormatError(f"the graph is cyclic: {self._describe(step)} depends on its own output.")
        return order

    def _shape(self, index: int) -> tuple[Dim, ...]:
        """A lone input's dynamic sizes get short names. Other tensors' are named after the tensor."""
        signature = self.subgraph.tensors[index].signature
        letters = "NHWC" if len(signature) == 4 else "N"
        is_lone = self.subgraph.inputs == (index,)
        return tuple(
            size
            if size >= 0
            else Symbol(letters[axis] if is_lone and axis < len(letters) else f"{self.names[index]}_{axis}")
            for axis, size in enumerate(signature)
        )

    def _declared(self, index: int) -> TensorType:
        record = self.subgraph.tensors[index]
        return TensorType(
            element_type(record), self._shape(index), quantization_of(record, self.subgraph.tensors)
        )

    def _value(self, index: int) -> Value:
        if index not in self.values:
            try:
                self.values[index] = self._constant(index)
            except UnsupportedError as error:
                self.values[index] = self._unknown("constant", (), [index], str(error))[0]
        return self.values[index]

    def _constant(self, index: int) -> Value:
        record, name = self.subgraph.tensors[index], self.names[index]
        quantization = self._declared(index).quantization
        if record.is_variable:
            raise UnsupportedError(f"tensor '{name}' is a recurrent layer's state, which is not supported.")
        if not record.content.size and record.sparsity is None and 0 not in record.shape:
            raise corrupt(f"tensor '{name}' is read, but it is no input, constant or result")
        value = constant(read_constant(record), name, quantization)
        return value if record.sparsity is None else Densify()(value)

    def _import(self, step: OperatorRecord) -> Sequence[Value]:
        if not step.is_custom and step.kind in ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"):
            return self._access_variable(step)
        stored = [None if index < 0 else self._value(index) for index in step.inputs]
        given = tuple(value for value in stored if value is not None)
        is_guess = not self.model.guessed.isdisjoint(given)
        try:
            results = self._convert(step, stored) if step.outputs else ()
        except (Error, ValueError, IndexError, TypeError, ArithmeticError) as error:
            cause = getattr(error, "cause", str(error))
            if isinstance(error, UnsupportedError) or (isinstance(error, DTypeError) and not is_guess):
                options = {"options": step.custom_options} if step.custom_options else step.options
                present = tuple(value is not None for value in stored)
                return self._unknown(step.kind, given, step.outputs, cause, options, present)
            if is_guess:
                reason = f"it follows a node that cannot run, and {cause}"
                return self._unknown(step.kind, given, step.outputs, reason, rests_on_guess=True)
            if not isinstance(error, Error):
                cause = f"its options and outputs do not fit {', '.join(map(str, given))} ({error})."
            failure = FormatError(f"{self._describe(step)} is malformed: {cause}")
            vars(failure)["cause"] = cause  # only the outermost of nested composites is named
            raise failure from None
        if is_guess:
            self.model.guessed.update(results)
        return results

    def _convert(self, step: OperatorRecord, stored: Sequence[Value | None]) -> Sequence[Value]:
        if step.kind == "STABLEHLO_COMPOSITE" and not step.is_custom:
            if self.depth >= MAX_NESTING:
                raise FormatError(f"its subgraphs are cyclic, or nested more than {MAX_NESTING} deep.")
            inner = pick(self.model.subgraphs, step.options.get("DecompositionSubgraphIndex", 0), "subgraph")
            return _TfliteImporter(self.model, inner, self.depth + 1).run(
                [value for value in stored if value]
            )
        converter = CONVERTERS.get(f"custom:{step.kind}" if step.is_custom else step.kind)
        if converter is None:
            raise UnsupportedError(
                f"the TFLite {'custom ' * step.is_custom}operator {step.kind} is not supported."
            )
        names = [self.names[index] for index in step.outputs]
        call = OperatorArguments(
            step, stored, [self._declared(index) for index in step.outputs], names[0], self.model.folder
        )
        return make_node(converter, call, names, self.model.folder)

    def _access_variable(self, step: OperatorRecord) -> Sequence[Value]:
        if step.kind == "VAR_HANDLE":
            shared = step.options.get("SharedName") or b""
            self.handles |= {i: shared.decode(errors="replace") or self.names[i] for i in step.outputs}
            return ()
        name = self.handles.get(step.inputs[0]) if step.inputs else None
        if name is None or len(step.inputs) + len(step.outputs) != 2 or -1 in step.inputs:
            raise corrupt(f"{self._describe(step)} lacks its variable or its value")
        if step.kind == "ASSIGN_VARIABLE":
            self.model.assigned[name] = self._value(step.inputs[-1])
            return ()
        if name not in self.model.assigned and name not in self.model.state:
            self.model.state[name] = Value(self._declared(step.outputs[0]), name)
        return [self.model.assigned.get(name) or self.model.state[name]]

    def _unknown(
        self,
        kind: str,
        inputs: tuple[Value, ...],
        outputs: Sequence[int],
        reason: str,
        settings: Mapping[str, object] | None = None,
        present: tuple[bool, ...] = (),
        rests_on_guess: bool = False,
    ) -> Sequence[Value]:
        """A node that draws but cannot run, with the types that the file declares for its results."""

        def guess(index: int) -> TensorType:
            try:
                declared = self._declared(index)
            except UnsupportedError:
                declared = TensorType(DType.F32, self._shape(index))
            # A dynamic size most likely is the one that the first input has in the same place.
            like = dict(enumerate(inputs[0].shape if inputs else ()))
            shape = (
                size if isinstance(size, int) or isinstance(like.get(axis, 0), int) else like[axis]
                for axis, size in enumerate(declared.shape)
            )
            return replace(declared, shape=tuple(shape))

        names = [self.names[index] for index in outputs]
        node = Node(
            Unknown(kind, tuple(map(guess, outputs)), reason, settings, present, rests_on_guess),
            inputs,
            names[0],
            names,
        )
        self.model.guessed.update(node.outputs)
        return node.outputs
