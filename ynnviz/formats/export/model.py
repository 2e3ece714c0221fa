"""Wires as a ModelProto: repeated work is shared, and every node and tensor gets a name."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, ValueInfoProto, helper, numpy_helper

from ynncore.errors import FormatError
from ynncore.graph.graph import Graph, Names
from ynncore.graph.node import Value
from ynncore.ir.expr import Symbol
from ynncore.ir.types import Data, DType
from ynncore.ordering import topological
from ynnviz.formats.export.control import SavedBody
from ynnviz.formats.export.guards import size_guard
from ynnviz.formats.export.translate import WiredGraph, translate_graph
from ynnviz.formats.export.wires import (
    CONSTANT,
    INPUT,
    NAMED,
    RESULT,
    SYMBOL,
    Wire,
    cast,
    constant,
    type_code,
)
from ynnviz.formats.naming.saved import write_sites
from ynnviz.formats.onnx.metadata import write_metadata
from ynnviz.formats.onnx.versions import TWO_BIT_OPSET

MAX_BYTES = 2**31 - 2**24
"""The most constant data in one file: Protocol Buffers' limit, less room for the nodes."""
_LEAST_WEIGHTS = 65
"""Elements in a constant that is worth storing only once, whatever its layout."""
_PLUMBING = {
    "Transpose",
    "Reshape",
    "Cast",
    "Shape",
    "Range",
    "Expand",
    "Gather",
    "Concat",
    "Identity",
    RESULT,
}
_FIRST_OPSETS = {"BitCast": 26, "CumProd": 26, "DequantizePacked": 29}


def fits_one_file(weights: Mapping[str, Data]) -> bool:
    return sum(data.size * DType.of(data.dtype).bits // 8 for data in weights.values()) <= MAX_BYTES


def embed(model: ModelProto, weights: Mapping[str, Data]) -> ModelProto:
    if not fits_one_file(weights):
        raise FormatError(
            "the weights take over 2 GB, which one ONNX model cannot hold. "
            "Use Graph.save, which writes them to a second file."
        )
    for name, data in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(data, name))
    return model


def assemble(graph: Graph) -> tuple[ModelProto, dict[str, Data]]:
    """The model without its initializers, and what those hold."""
    graph.require_known_operators()
    _check_names(graph)
    model = ModelProto(producer_name="ynnviz")
    weights, opset = _write_graph(graph, {}, model.graph, is_main=True)
    model.opset_import.append(helper.make_opsetid("", opset))
    model.ir_version = helper.find_min_ir_version_for(model.opset_import)
    write_metadata(graph.metadata, model)
    write_sites(graph, model)
    return model, weights


def _write_graph(
    graph: Graph, size_inputs: Mapping[str, str], proto: GraphProto, is_main: bool = False
) -> tuple[dict[str, Data], int]:
    """Fills in all but the initializers, and gives what they hold and the opset that it needs."""
    translation = translate_graph(graph)
    translation.sizes.update(
        {symbol: translation.wires[graph.inputs[name]] for symbol, name in size_inputs.items()}
    )
    program = _Program(graph, translation, size_guard(graph, translation) if is_main else None)
    weights: dict[str, Data] = {}
    opset = program.opset
    proto.name = "graph"
    proto.input.extend(_declare(name, value) for name, value in graph.inputs.items())
    proto.output.extend(_declare(name, value) for name, value in graph.outputs.items())
    nodes = program.node_names()
    tensors = program.tensor_names(nodes)
    outputs = program.output_names(tensors)
    for wire in program.wires:
        if wire.data is not None:
            weights[tensors[wire]] = wire.data
        elif wire.kind not in (INPUT, RESULT):
            inputs = ["" if operand is None else tensors[operand] for operand in wire.inputs]
            attributes, listed = dict(wire.attributes), len(inputs)
            for name, body in wire.attributes.items():
                if isinstance(body, SavedBody):
                    listed = len(inputs) - body.captured
                    attributes[name], needed = _subgraph(body, f"{nodes[wire]}/{name}", inputs[listed:])
                    opset = max(opset, needed)
            proto.node.append(
                helper.make_node(wire.kind, inputs[:listed], outputs[wire], nodes[wire], **attributes)
            )
    return weights, opset


def _subgraph(body: SavedBody, scope: str, around: Sequence[str]) -> tuple[GraphProto, int]:
    proto = GraphProto()
    constants, opset = _write_graph(body.graph, body.sizes, proto)
    proto.initializer.extend(numpy_helper.from_array(data, name) for name, data in constants.items())
    return body.fitted(proto, scope, around), opset


def _first_opset(wire: Wire) -> int:
    """The oldest opset that will do, since more runtimes read an older one."""
    if wire.kind in _FIRST_OPSETS:
        return _FIRST_OPSETS[wire.kind]
    if wire.dtype.bits == 2:
        type_code(wire.dtype)  # It says which onnx is needed, should this one be too old.
        return TWO_BIT_OPSET
    is_tiny = wire.dtype.bits <= 8 and wire.dtype is not wire.dtype.arithmetic
    is_short = wire.kind.endswith("uantizeLinear") and wire.operands[-1].dtype in (DType.I16, DType.U16)
    return 21 if is_tiny or is_short or "block_size" in wire.attributes else 20


def _check_names(graph: Graph) -> None:
    if "" in graph.inputs or "" in graph.outputs:
        raise FormatError("ONNX takes an empty name for a missing tensor. Name every input and output.")
    for name, value in graph.outputs.items():
        if graph.inputs.get(name, value) is not value:
            raise FormatError(
                f"an input and an output are both named '{name}', which ONNX forbids. Rename one."
            )


def _declare(name: str, value: Value) -> ValueInfoProto:
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    quantization = value.type.quantization
    note = ""
    if quantization is not None and quantization.axis is None:
        note = f"real = {quantization.scale[()]} * (q - {quantization.zero_point[()]})"
    return helper.make_tensor_value_info(name, type_code(value.dtype), shape, note)


class _Program:
    """The distinct wires that the outputs need, producers first, with only real operators among them."""

    def __init__(self, graph: Graph, translation: WiredGraph, guard: Wire | None) -> None:
        self._inputs = [translation.wires[value] for value in graph.inputs.values()]
        self._distinct: dict[Hashable, Wire] = {}
        self._weights: dict[Hashable, list[Wire]] = {}
        self._given = {wire: wire.name for wire in self._inputs if wire.name}
        """The tensor names that are the graph's own."""
        self._owners: dict[Wire, str] = {}
        outputs = {name: translation.wires[value] for name, value in graph.outputs.items()}
        self._ports = {*graph.inputs, *outputs}
        final = {wire: wire for wire in self._inputs}
        sizes = translation.sizes

        def sources(wire: Wire) -> list[Wire]:
            return [sizes[wire.name]] if wire.kind == SYMBOL and wire.name in sizes else wire.operands

        needed = topological([*outputs.values(), *filter(None, [guard])], sources)
        self.opset = max(map(_first_opset, (*self._inputs, *needed)), default=20)
        for wire in needed:
            owner = translation.owners.get(wire, "constant")
            if wire.kind == NAMED:
                final[wire] = self._name(final[wire.operands[0]], wire.name or "", owner)
            elif wire.kind == SYMBOL:
                final[wire] = (
                    final[sources(wire)[0]] if wire.name in sizes else self._measure(wire.name or "")
                )
            elif wire.kind != INPUT:
                final[wire] = self._add(
                    replace(wire, inputs=tuple(x and final[x] for x in wire.inputs)), owner
                )
        for name, wire in outputs.items():
            self._name(final[wire], name, name)
        self.wires = [*self._inputs, *self._distinct.values()]

    def _add(self, wire: Wire, owner: str) -> Wire:
        if self.opset > 20 and wire.kind == "DequantizeLinear" and not wire.attributes:
            # From opset 21 on, ONNX Runtime's optimizer breaks the model when it moves an int8 one.
            wider = (
                self._add(cast(x, DType.I16), owner) if x.dtype is DType.I8 else x for x in wire.operands
            )
            wire = replace(wire, inputs=tuple(wider))
        if same := self._stored_before(wire, owner):
            return same
        key: Hashable = (wire.kind, wire.inputs, repr(wire.attributes), wire.name)
        if wire.data is not None:
            # ONNX Runtime fails to rewrite an int8 zero point that two products share.
            is_shared = wire.data.size <= 64 and wire.dtype is not DType.I8
            contents = wire.data.tobytes() if is_shared else wire
            key = (wire.name, wire.dtype, wire.shape, contents)
        wire = self._distinct.setdefault(key, wire)
        self._owners.setdefault(wire, owner)
        return wire

    def _stored_before(self, wire: Wire, owner: str) -> Wire | None:
        """These weights from an earlier constant of the same name, which may be laid out in another way."""
        if wire.data is None or wire.rank < 2 or wire.data.size < _LEAST_WEIGHTS:
            return None
        bits = wire.data.view(f"u{wire.data.itemsize}")
        alike = self._weights.setdefault(
            (wire.name, wire.dtype, bits.size, int(bits.sum(dtype=np.uint64))), []
        )
        for earlier in alike:
            assert earlier.data is not None
            known = earlier.data.view(bits.dtype)
            if np.array_equal(known, bits):
                return earlier
            if wire.dtype.bits < 8:
                continue  # Runtimes cannot move packed elements.
            if np.array_equal(known.T, bits):
                axes = {"perm": tuple(reversed(range(wire.rank)))}
                return self._add(Wire("Transpose", wire.dtype, wire.shape, (earlier,), axes), owner)
        alike.append(wire)
        return None

    def _name(self, wire: Wire, name: str, owner: str) -> Wire:
        """The wire under this name; a copy, if it has another."""
        if self._given.get(wire) != name:
            if wire in self._given or wire.kind == CONSTANT:
                wire = self._add(Wire("Identity", wire.dtype, wire.shape, (wire,), name=name), owner)
            self._given[wire] = name
        return wire

    def _measure(self, symbol: str) -> Wire:
        for source in self._inputs:
            if Symbol(symbol) in source.shape:
                wide = cast(source, source.dtype.arithmetic)
                measured = source if wide is source else self._add(wide, symbol)
                shape = self._add(Wire("Shape", DType.I64, (source.rank,), (measured,)), symbol)
                axis = self._add(constant(source.shape.index(Symbol(symbol))), symbol)
                return self._add(Wire("Gather", DType.I64, (), (shape, axis)), symbol)
        raise FormatError(
            f"no input has the size {symbol}, so the model could not know it. Give a fixed size."
        )

    def node_names(self) -> dict[Wire, str]:
        """A node's name goes to its first operator that does real work, and prefixes the others."""
        owned: dict[str, list[Wire]] = {}
        for wire, owner in self._owners.items():
            if wire.kind != CONSTANT:
                owned.setdefault(owner, []).append(wire)
        names: Names[Wire] = Names()
        for owner, wires in owned.items():
            names.assign(_principal(wires), owner)
        for wire, owner in self._owners.items():
            names.assign(wire, f"{owner}/{wire.kind}")
        return names.of

    def tensor_names(self, nodes: dict[Wire, str]) -> dict[Wire, str]:
        names: Names[Wire] = Names()
        for wire, name in sorted(self._given.items(), key=lambda item: item[1] not in self._ports):
            names.assign(wire, name)
        for wire in sorted(self._distinct.values(), key=lambda wire: wire.name is None):
            names.assign(wire, wire.name or nodes[wire])
        return names.of

    def output_names(self, tensors: dict[Wire, str]) -> dict[Wire, list[str]]:
        """Each operator's outputs. One that nothing reads is named too, since few may be left out."""
        names: Names[object] = Names()
        for wire, name in tensors.items():
            names.assign(wire, name)
        picked = {(w.operands[0], w.attributes["position"]): w for w in self.wires if w.kind == RESULT}

        def name_of(wire: Wire, position: int) -> str:
            return names.assign(picked.get((wire, position), (wire, position)), f"{tensors[wire]}/unused")

        return {w: [name_of(w, i) for i in range(w.result_count)] or [tensors[w]] for w in self.wires}


def _principal(wires: Sequence[Wire]) -> Wire:
    working = (wire for wire in wires if wire.kind not in _PLUMBING and wire.dtype is not DType.I64)
    return next(working, wires[-1])
