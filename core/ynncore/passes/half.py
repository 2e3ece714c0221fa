"""The fp16 rewrite: values and weights are stored in fp16, and arithmetic stays in fp32."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ynncore.errors import Error, UnsupportedError
from ynncore.graph.body import changed
from ynncore.graph.graph import Graph, NarrowedGraph, listing
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.operator import Composite, Operator, Primitive, placeholders
from ynncore.ir.types import Data, DType
from ynncore.ops.composing.bundle import Bundle
from ynncore.ops.composing.precision import converted
from ynncore.ops.control.operators import Control
from ynncore.ops.movement.layout import Pad
from ynncore.ops.pointwise.elementwise import Convert
from ynncore.ops.quantized.convert import Dequantize
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.passes.growth import WideChains, wide_chains
from ynncore.passes.rebuild import Rebuilder

F16, F32 = DType.F16, DType.F32
_MOST_LISTED = 8


def to_fp16(graph: Graph, keep: Collection[Node] = (), force: bool = False) -> NarrowedGraph:
    """The graph with fp16 inside and the same inputs and outputs.

    Nodes in `keep` stay as they are. Unless `force` is set, so do the chains that fp16 cannot be trusted
    with. If another node cannot use fp16, `UnsupportedError` lists those that stand in the way.
    """
    in_fp32 = [node for node in graph.nodes if any(v.dtype is F32 for v in (*node.inputs, *node.outputs))]
    kept = set(keep)
    if kept.issuperset(in_fp32):
        raise UnsupportedError(f"no operator {'that is not kept ' if kept else ''}computes in fp32.")
    chains = WideChains({}, set()) if force else wide_chains(graph)
    with_bodies = [node for node in in_fp32 if isinstance(node.operator, Control)]
    reasons = chains.reasons | dict.fromkeys(with_bodies, "branches and loops are not narrowed")
    reasons |= dict.fromkeys(kept, "it is named in keep=")
    chosen = set(in_fp32).difference(reasons)
    narrowing = _Narrowing(graph)
    problems = []
    for node in graph.nodes:
        if node in chosen:
            try:
                narrowing.narrow(node)
                continue
            except Error as error:
                problems.append(f"{graph.describe(node)}: {getattr(error, 'cause', error)}")
        narrowing.keep(node, halve_weights=node in chains.last_layers and node not in kept)
    if problems:
        heading = f"{len(problems)} node(s) cannot use fp16. Name them in keep= to leave them in fp32:"
        if len(problems) > _MOST_LISTED:
            problems[_MOST_LISTED:] = [f"and {len(problems) - _MOST_LISTED} more"]
        raise UnsupportedError(listing(heading, problems))
    outputs = {name: narrowing.stored_as(value.dtype, value) for name, value in graph.outputs.items()}
    by_name = {graph.node_names[node]: reasons[node] for node in in_fp32 if node in reasons}
    return NarrowedGraph(narrowing.rebuilder.finish(outputs), by_name)


class _Narrowing:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.rebuilder = Rebuilder(graph)
        self.twins: dict[Value, Value] = {}

    def stored_as(self, dtype: DType, value: Value) -> Value:
        """What stands for an old value, in `dtype`. All readers share one convert."""
        current = self.rebuilder[value]
        if current.dtype is dtype:
            return current
        if value not in self.twins:
            name = self.graph.value_names[value]
            if current.data is not None:
                self.twins[value] = constant(_halved(current.data, f"'{name}' {value}"), value.name)
            else:
                convert = Convert(dtype)(current, name=f"{name}_to_{dtype}")
                self.twins[value] = self.rebuilder.add(
                    convert, value.producer or self.graph.consumers[value][0]
                )
        return self.twins[value]

    def keep(self, node: Node, halve_weights: bool) -> None:
        inputs = [self.stored_as(value.dtype, value) for value in node.inputs]
        if halve_weights and inputs[1].data is not None and inputs[1].dtype is F32:
            with suppress(UnsupportedError):  # Weights that do not fit stay in fp32, as their layer does.
                inputs[1] = Convert(F32)(self.stored_as(F16, node.inputs[1]))
        self.rebuilder.replace(node, *Node(node.operator, tuple(inputs)).outputs)

    def narrow(self, node: Node) -> None:
        _check(node)
        inputs = [self.stored_as(_narrow(value.dtype), value) for value in node.inputs]
        operator = _narrowed(node.operator, inputs)
        if isinstance(operator, Convert) and inputs[0].dtype is operator.dtype:
            self.rebuilder.replace(node, inputs[0])
            return
        results = zip(node.outputs, Node(operator, tuple(inputs)).outputs, strict=True)
        self.rebuilder.replace(node, *(converted(new, _narrow(old.dtype)) for old, new in results))


def _narrow(dtype: DType) -> DType:
    return F16 if dtype is F32 else dtype


def _check(node: Node) -> None:
    operator = node.operator
    if not isinstance(operator, Primitive | Composite):
        raise UnsupportedError("it has no definition to give other types to.")
    if isinstance(operator, Pad):
        _halved(np.array(operator.value, np.float32), "its fill")
    if isinstance(operator, Dequantize) and (q := node.inputs[0]).data is not None:
        assert q.type.quantization is not None
        _halved(q.type.quantization.scale.max() * np.abs(q.data.astype(np.float32)).max(initial=0), f"{q}")
    elif isinstance(operator, DequantizeLinear) or any(
        value.type.quantization for value in (*node.inputs, *node.outputs)
    ):
        raise UnsupportedError("it computes on quantized integers, not in fp32.")


def _narrowed(operator: Operator, inputs: Sequence[Value]) -> Operator:
    """The operator, giving fp16 where one of its attributes asked for fp32."""
    if isinstance(operator, Bundle):

        def narrow(node: Node, operands: tuple[Value, ...]) -> Sequence[Value]:
            return Node(_narrowed(node.operator, operands), operands, node.name, node.output_names).outputs

        return replace(operator, body=changed(operator.body, placeholders(x.type for x in inputs), narrow))
    changes = {name: F16 for name, value in vars(operator).items() if value is F32}
    return replace(operator, **changes) if changes else operator


def _halved(data: Data, what: str) -> Data:
    """fp32 numbers as fp16, unless one would become infinite or all would vanish."""
    try:
        with np.errstate(all="ignore", over="raise"):
            halved = np.asarray(data).astype(np.float16)
    except FloatingPointError:
        largest = np.abs(data[np.isfinite(data)]).max()
        raise UnsupportedError(f"{what} reaches {largest:.4g}, and fp16 ends at 65504.") from None
    if not halved.any() and data.any():
        raise UnsupportedError(f"{what} is at most {np.abs(data).max():.4g}, which is 0 in fp16.")
    return halved
