"""Branches and loops as ONNX's If and Loop. A body is saved as a graph of its own, and then fitted in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnx import AttributeProto, GraphProto, helper

from ynncore.graph.body import body_graph
from ynncore.graph.graph import Graph
from ynncore.graph.node import Body, Node, TensorType, Value
from ynncore.ir.expr import Symbol
from ynncore.ir.types import DType
from ynncore.ops.control.operators import If, Loop
from ynnviz.formats.export import shapes
from ynnviz.formats.export.formulas import size
from ynnviz.formats.export.rules import exports
from ynnviz.formats.export.wires import Wire, apply_for_results, type_code

_CONDITION = "condition"


@dataclass(frozen=True, eq=False)
class SavedBody:
    """An attribute of a wire. The last `captured` inputs of the wire are those of `graph`, which reads them
    from around it, and its operator does not list them."""

    graph: Graph
    captured: int
    sizes: dict[str, str]
    """For each symbol that is given from around it, the input that has its value."""
    loop: Loop | None = None

    def fitted(self, proto: GraphProto, scope: str, around: Sequence[str]) -> GraphProto:
        """The proto as a subgraph, with its names inside `scope`. It captures the tensors `around`."""
        own = len(proto.input) - self.captured
        outer = dict(zip((port.name for port in proto.input[own:]), around, strict=True))
        del proto.input[own:]
        if self.loop is not None:
            _as_loop_body(proto, self.loop)
        _rename(proto, scope, outer)
        proto.name = scope
        return proto


def _saved(
    bodies: Sequence[Body], captured: int, loop: Loop | None = None
) -> tuple[list[SavedBody], list[Wire]]:
    """The bodies, which all take the same sizes from around them, and wires for those sizes."""
    shown = {size for value in bodies[0].inputs for size in value.shape}
    names = sorted({n for body in bodies for n in body.symbols - body.binds if Symbol(n) not in shown})
    inputs = {name: Value(TensorType(DType.I64, ()), f"size{place}") for place, name in enumerate(names)}
    sizes = {name: str(value.name) for name, value in inputs.items()}
    graphs = (body_graph(body, {}) for body in bodies)
    widened = (Graph(graph.outputs, (*graph.inputs.values(), *inputs.values())) for graph in graphs)
    return [SavedBody(g, captured + len(names), sizes, loop) for g in widened], [
        size(Symbol(n)) for n in names
    ]


@exports(If, with_empty_inputs=True)
def _branches(operator: If, node: Node, *inputs: Wire) -> list[Wire]:
    (then, otherwise), sizes = _saved([operator.then, operator.otherwise], operator.captured)
    operands = (*inputs[: 1 + operator.captured], *sizes)
    types = [(value.dtype, value.shape) for value in node.outputs]
    return apply_for_results("If", operands, types, then_branch=then, else_branch=otherwise)


@exports(Loop, with_empty_inputs=True)
def saved_loop(operator: Loop, node: Node, *inputs: Wire) -> list[Wire]:
    """ONNX only stacks. What is joined along an axis is gathered in a sequence, which the loop carries."""
    (body,), sizes = _saved([operator.body], operator.captured, operator)
    own, carried = operator.own_inputs, operator.carried
    joined = {carried + i: axis for i, axis in enumerate(operator.joins) if axis is not None}
    order = [*range(carried), *joined, *(p for p in range(carried, len(node.outputs)) if p not in joined)]
    dtypes = (node.outputs[place].dtype for place in joined)
    empty = [Wire("SequenceEmpty", dtype, (), (), {"dtype": type_code(dtype)}) for dtype in dtypes]
    limits = (shapes.reshape(x, ()) for x in inputs[:2])
    operands = (*limits, *inputs[2:own], *empty, *inputs[own : own + operator.captured], *sizes)
    types = [(node.outputs[place].dtype, node.outputs[place].shape) for place in order]
    results = dict(zip(order, apply_for_results("Loop", operands, types, body=body), strict=True))
    for place, axis in joined.items():
        sequence = results[place]
        results[place] = Wire(
            "ConcatFromSequence", sequence.dtype, sequence.shape, (sequence,), {"axis": axis}
        )
    return [results[place] for place in sorted(results)]


def _as_loop_body(proto: GraphProto, loop: Loop) -> None:
    """ONNX's body takes the condition too, and its outputs are the state and then what is stacked."""
    proto.input.insert(1, helper.make_tensor_value_info(_CONDITION, type_code(DType.BOOL), ()))
    condition, *results = proto.output
    state, stacked = results[: loop.carried], []
    for item, axis in zip(results[loop.carried :], loop.joins, strict=True):
        if axis is None:
            stacked.append(item)
            continue
        before, after = (
            helper.make_tensor_sequence_value_info(
                f"{item.name} {when}", item.type.tensor_type.elem_type, None
            )
            for when in ("before", "after")
        )
        proto.input.append(before)
        proto.node.append(helper.make_node("SequenceInsert", [before.name, item.name], [after.name]))
        state.append(after)
    ordered = GraphProto(output=[condition, *state, *stacked])
    del proto.output[:]
    proto.output.extend(ordered.output)


def _rename(proto: GraphProto, scope: str, outer: dict[str, str]) -> None:
    """No name in a subgraph may be one of the graphs around it."""

    def renamed(name: str) -> str:
        return outer.get(name, name and f"{scope}/{name}")

    for named in (*proto.input, *proto.output, *proto.initializer):
        named.name = renamed(named.name)
    for node in proto.node:
        node.input[:], node.output[:] = list(map(renamed, node.input)), list(map(renamed, node.output))
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                _rename(attribute.g, scope, outer)
