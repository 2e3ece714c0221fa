"""Walking one subgraph's operators, in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ynncore.errors import DTypeError, Error, FormatError, UnsupportedError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.limits import MAX_NESTING
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Symbol
from ynncore.ir.types import DType
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ordering import topological
from ynnviz.formats.folding import Folder
from ynnviz.formats.shapes import InputShapes
from ynnviz.formats.tflite import converters as converters
from ynnviz.formats.tflite.call import CONVERTERS, Converter, OperatorArguments
from ynnviz.formats.tflite.control import ControlImporter, Operand
from ynnviz.formats.tflite.nodes import as_litert_reads, make_node
from ynnviz.formats.tflite.records import OperatorRecord, Subgraph, check_size, corrupt, pick
from ynnviz.formats.tflite.tensors import TensorTable
from ynnviz.formats.tflite.variables import SUBGRAPH_OPTIONS, Handle, Variables, Written


class ImportContext:
    """What the subgraphs share."""

    def __init__(self, subgraphs: Sequence[Subgraph], shapes: InputShapes | None) -> None:
        self.subgraphs = subgraphs
        self.folder = Folder(shapes)
        self.size = 0
        self.guessed: dict[Value, str | None] = {}
        """The values whose types rest on a node that cannot run, or on the named input of unknown rank."""
        self._tables: dict[Subgraph, TensorTable] = {}

    def table(self, subgraph: Subgraph) -> TensorTable:
        if subgraph not in self._tables:
            self._tables[subgraph] = TensorTable(subgraph)
        return self._tables[subgraph]


class SubgraphImporter:
    def __init__(
        self,
        context: ImportContext,
        subgraph: Subgraph,
        variables: Variables,
        sizes: DataSizes,
        depth: int = 0,
    ) -> None:
        self.context, self.subgraph, self.depth = context, subgraph, depth
        self.variables, self.sizes, self.table = variables, sizes, context.table(subgraph)
        self.values: dict[int, Value] = {}
        self.handles: dict[int, Handle] = {}

    def declare_input(self, index: int, name: str, alias: str) -> Value:
        """A file does not tell a scalar from a tensor of unknown rank unless it sets `has_rank`."""
        record = self.subgraph.tensors[index]
        try:
            declared = self.table.declared(index)
        except UnsupportedError as error:
            return self._unknown("input", (), [index], str(error))[0]
        is_ranked = record.has_rank or bool(record.shape)
        shape = self.context.folder.input_shapes.of(name, declared.shape if is_ranked else None, [alias])
        value = Value(replace(declared, shape=shape or ()), name)
        if shape is None:
            self.context.guessed[value] = name
        return value

    def run(self, inputs: Sequence[Operand]) -> list[Operand]:
        self._define(self.subgraph.inputs, inputs)
        self.context.size += len(self.subgraph.operators) + len(self.subgraph.tensors)
        check_size(self.context.size)
        for step in self._ordered():
            self._define(step.outputs, self._import(step))
        return [self._operand(index) for index in self.subgraph.outputs]

    def value(self, index: int) -> Value:
        if self.subgraph.tensors[index].is_variable and index not in self.values:
            with suppress(UnsupportedError):
                return self.variables.read(Handle.of_state(self.subgraph, index), self.table.declared(index))
        if index not in self.values:
            try:
                self.values[index] = self.table.constant(index)
            except UnsupportedError as error:
                self.values[index] = self._unknown("constant", (), [index], str(error))[0]
        return self.values[index]

    def _operand(self, index: int) -> Operand:
        return self.handles.get(index) or self.value(index)

    def _define(self, indices: Sequence[int], operands: Sequence[Operand]) -> None:
        if len(indices) != len(operands):
            raise FormatError(
                f"a subgraph takes or gives {len(operands)} tensors where {len(indices)} belong."
            )
        for index, operand in zip(indices, operands, strict=True):
            if isinstance(operand, Handle):
                self.handles[index] = operand
            else:
                self.values[index] = operand

    def _describe(self, step: OperatorRecord) -> str:
        return f"{step.kind} '{self.table.names[step.outputs[0]]}'" if step.outputs else step.kind

    def _ordered(self) -> list[OperatorRecord]:
        """The file's order, on which variables depend, unless that has a reader before a writer."""
        producers: dict[int, OperatorRecord] = {}
        for step in self.subgraph.operators:
            for index in step.outputs:
                if index in producers or index in self.values:
                    raise corrupt(f"tensor '{self.table.names[index]}' is defined twice")
                producers[index] = step

        def needs(step: OperatorRecord) -> Iterator[OperatorRecord]:
            return (producers[index] for index in step.inputs if index in producers)

        order = topological(self.subgraph.operators, needs)
        position = {step: place for place, step in enumerate(order)}
        for step in order:
            if any(position[producer] >= position[step] for producer in needs(step)):
                raise FormatError(f"the graph is cyclic: {self._describe(step)} depends on its own output.")
        return order

    def _import(self, step: OperatorRecord) -> Sequence[Operand]:
        if not step.is_custom and step.kind in (
            "VAR_HANDLE",
            "READ_VARIABLE",
            "ASSIGN_VARIABLE",
            "CALL_ONCE",
        ):
            return self._access_variable(step)
        written = self.variables.written_by(step, self.subgraph, self.handles)
        if not step.outputs and not written:
            return ()  # such as an assertion, which changes no result
        converter = CONVERTERS.get(f"custom:{step.kind}" if step.is_custom else step.kind)
        if converter is not None and converter.states:
            self._declare_states(step, converter)
        stored = [self.value(index) if self._is_given(step, index) else None for index in step.inputs]
        given = tuple(value for value in stored if value is not None)
        guesses = [self.context.guessed[value] for value in given if value in self.context.guessed]
        if None in guesses and step.kind in ("SHAPE", "RANK", "ZEROS_LIKE"):
            # Its result would not depend on the node that cannot run, and so would run on a guess.
            reason = "it needs the type of a node that cannot run."
            return self._unknown(step.kind, given, step.outputs, reason, rests_on_guess=True, written=written)
        try:
            results = self._convert(step, converter, stored, written)
        except (Error, ValueError, IndexError, TypeError, ArithmeticError) as error:
            cause = getattr(error, "cause", str(error))
            if isinstance(error, UnsupportedError) or (isinstance(error, DTypeError) and not guesses):
                options = {"options": step.custom_options} if step.custom_options else step.options
                present = tuple(value is not None for value in stored)
                return self._unknown(step.kind, given, step.outputs, cause, options, present, written=written)
            if guesses and None not in guesses:
                reason = f"the file does not give the rank of input '{guesses[0]}'. Pass shapes= to yv.load."
                return self._unknown(step.kind, given, step.outputs, reason, written=written)
            if guesses:
                reason = f"it follows a node that cannot run, and {cause}"
                return self._unknown(
                    step.kind, given, step.outputs, reason, rests_on_guess=True, written=written
                )
            if not isinstance(error, Error):
                cause = f"its options and outputs do not fit {', '.join(map(str, given))} ({error})."
            failure = FormatError(f"{self._describe(step)} is malformed: {cause}")
            vars(failure)["cause"] = cause  # only the outermost of nested subgraphs is named
            raise failure from None
        if guesses:
            source = None if None in guesses else guesses[0]
            self.context.guessed.update((value, source) for value in results if isinstance(value, Value))
        return results

    def _is_given(self, step: OperatorRecord, index: int) -> bool:
        """Whether an operand holds data. An NPU's custom operator also lists empty scratch memory."""
        if index < 0 or index in self.handles:
            return False
        return index in self.values or not step.is_custom or self.subgraph.tensors[index].has_content

    def _convert(
        self,
        step: OperatorRecord,
        converter: Converter | None,
        stored: Sequence[Value | None],
        written: Written,
    ) -> Sequence[Operand]:
        if step.kind in SUBGRAPH_OPTIONS and not step.is_custom:
            return self._enter_subgraphs(step, written)
        if converter is None:
            kind = "custom operator" if step.is_custom else "operator"
            raise UnsupportedError(f"the TFLite {kind} {step.kind} is not supported.")
        names = [self.table.names[index] for index in step.outputs]
        declared = [self.table.declared(index) for index in step.outputs]
        states = [step.inputs[place] for place in converter.states]
        names += (f"{self.table.names[index]}:next" for index in states)
        declared += map(self.table.declared, states)
        operands = as_litert_reads(step.kind, stored, declared[0])
        call = OperatorArguments(step, operands, declared, names[0], self.context.folder, self.sizes)
        results = make_node(converter, call, names, self.context.folder)
        self.sizes.note(results)
        for index, value in zip(states, results[len(step.outputs) :], strict=True):
            if self.subgraph.tensors[index].is_variable:
                self.variables.assigned[Handle.of_state(self.subgraph, index)] = value
        return results[: len(step.outputs)]

    def _enter_subgraphs(self, step: OperatorRecord, written: Written) -> Sequence[Operand]:
        inner = [
            pick(self.context.subgraphs, step.options.get(option, 0), "subgraph")
            for option in SUBGRAPH_OPTIONS[step.kind]
        ]
        operands = [self._operand(index) for index in step.inputs if index >= 0]
        if step.kind == "STABLEHLO_COMPOSITE":
            return self._run_inner(inner[0], operands, self.variables, self.sizes)
        condition = operands[0] if step.kind == "IF" else None
        if isinstance(condition, Value) and (known := self.context.folder.contents(condition)) is not None:
            return self._run_inner(inner[0 if known.item() else 1], operands[1:], self.variables, self.sizes)
        before = {handle: self.variables.read(handle, self._type_of(written[handle])) for handle in written}
        control = ControlImporter(self._run_inner, operands, self.variables, before, self.sizes)
        names = [self.table.names[index] for index in step.outputs]
        return (control.if_ if step.kind == "IF" else control.while_)(inner[0], inner[1], names)

    def _run_inner(
        self, subgraph: Subgraph, operands: Sequence[Operand], variables: Variables, sizes: DataSizes
    ) -> list[Operand]:
        if self.depth >= MAX_NESTING:
            raise FormatError(f"its subgraphs are cyclic, or nested more than {MAX_NESTING} deep.")
        return SubgraphImporter(self.context, subgraph, variables, sizes, self.depth + 1).run(operands)

    def _type_of(self, tensor: tuple[Subgraph, int] | None) -> TensorType:
        return (
            TensorType(DType.F32, ()) if tensor is None else self.context.table(tensor[0]).guessed(tensor[1])
        )

    def _declare_states(self, step: OperatorRecord, converter: Converter) -> None:
        """A file fixes the batch size of a recurrent layer's states, which here follows that of its input."""
        if len(step.inputs) <= max(converter.states) or step.inputs[0] < 0:
            return
        x = self.value(step.inputs[0])
        if x.rank < 2:
            return
        batch = x.shape[1 if x.rank == 3 and step.options.get("TimeMajor") else 0]
        for index in (step.inputs[place] for place in converter.states):
            declared = self.table.guessed(index)
            if (
                self.subgraph.tensors[index].is_variable
                and len(declared.shape) == 2
                and isinstance(batch, int | Symbol)
            ):
                state = replace(declared, shape=(batch, self.subgraph.tensors[index].shape[1]))
                self.variables.read(Handle.of_state(self.subgraph, index), state)

    def _access_variable(self, step: OperatorRecord) -> Sequence[Operand]:
        if step.kind == "CALL_ONCE":
            self._initialize(
                pick(self.context.subgraphs, step.options.get("InitSubgraphIndex", 0), "subgraph")
            )
            return ()
        if step.kind == "VAR_HANDLE":
            return [Handle.of_operator(step)] * len(step.outputs)
        if not step.inputs or len(step.inputs) + len(step.outputs) != 2 or -1 in step.inputs:
            raise corrupt(f"{self._describe(step)} lacks its variable or its value")
        if (handle := self.handles.get(step.inputs[0])) is None:
            given = tuple(map(self.value, step.inputs))
            return self._unknown(
                step.kind, given, step.outputs, "which variable it means is known only at run time."
            )
        if step.kind == "ASSIGN_VARIABLE":
            self.variables.assigned[handle] = self.value(step.inputs[-1])
            return ()
        return [self.variables.read(handle, self.table.guessed(step.outputs[0]))]

    def _initialize(self, subgraph: Subgraph) -> None:
        """Runs the initializer now. A variable that it cannot give a value to has to be fed."""
        own, sizes = Variables(self.context.subgraphs, ()), DataSizes()
        self._run_inner(subgraph, (), own, sizes)
        for handle, value in own.assigned.items():
            graph = Graph({"": sizes.attach([value])[0]})
            if not graph.inputs and not graph.blocked:
                data = evaluate(graph, {})[""] if value.data is None else value.data
                self.variables.initial[handle] = constant(data, quantization=value.type.quantization)

    def _unknown(
        self,
        kind: str,
        inputs: tuple[Value, ...],
        outputs: Sequence[int],
        reason: str,
        settings: Mapping[str, object] | None = None,
        present: tuple[bool, ...] = (),
        rests_on_guess: bool = False,
        written: Written | None = None,
    ) -> Sequence[Value]:
        """A node that draws but cannot run, with the types that the file declares for its results.

        It also gives the variables that it may write, so that nothing reads their old values after it.
        """

        def guess(index: int) -> TensorType:
            declared = self.table.guessed(index)
            # A dynamic size most likely is the one that the first input has in the same place.
            like = dict(enumerate(inputs[0].shape if inputs else ()))
            shape = (
                size if isinstance(size, int) or isinstance(like.get(axis, 0), int) else like[axis]
                for axis, size in enumerate(declared.shape)
            )
            return replace(declared, shape=tuple(shape))

        written = written or {}
        names = [self.table.names[index] for index in outputs]
        types = (*map(guess, outputs), *map(self._type_of, written.values()))
        operator = Unknown(kind, types, reason, settings, present, rests_on_guess)
        results = Node(operator, inputs, next(iter(names), None), names).outputs
        self.context.guessed.update(dict.fromkeys(results))
        self.variables.assigned.update(zip(written, results[len(names) :], strict=True))
        return results[: len(names)]
