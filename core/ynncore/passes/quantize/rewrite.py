"""Post-training quantization. The result takes and gives the same floats, under the same names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import DType
from ynncore.ops.movement.layout import Pad
from ynncore.ops.pointwise.elementwise import Clamp, Convert
from ynncore.ops.quantized.convert import Quantize, quantization_of
from ynncore.ops.quantized.parameters import choose_quantization
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.driver import optimize
from ynncore.passes.quantize.calibration import Range, calibrate
from ynncore.passes.quantize.choice import RANGE_KEEPING, Choice, has_float_weights
from ynncore.passes.quantize.weights import WeightQuantizer
from ynncore.passes.rebuild import Rebuilder
from ynncore.passes.rules import clamps, constants, weights

_PREPARATION = (
    constants.fold_constants,
    clamps.extremum_to_clamp,
    clamps.merge_clamps,
    weights.fold_batch_norm,
    weights.fold_channel_constant,
)
"""The rewrites that cannot be made once the weights are integers."""


def quantize_static(
    graph: Graph, samples: Iterable[Mapping[str, Any]], percentile: float = 100, keep: Collection[Node] = ()
) -> Graph:
    """int8 weights and activations, whose ranges are those seen on the samples."""
    graph = _prepared(graph)
    kept = _kept(graph, keep)
    return _in_integers(graph, calibrate(graph, samples, percentile), kept)


def calibrated(
    graph: Graph, samples: Iterable[Mapping[str, Any]], percentile: float = 100
) -> Callable[[Collection[Node]], Graph]:
    """A function from the nodes to keep in float to the int8 graph. The samples are evaluated only once."""
    prepared = _prepared(graph)
    _kept(prepared, ())  # refuses a graph without layers before any sample is evaluated
    ranges = calibrate(prepared, samples, percentile)
    return lambda keep: _in_integers(prepared, ranges, _kept(prepared, keep))


def _in_integers(graph: Graph, ranges: Mapping[Value, Range], kept: set[Node]) -> Graph:
    choice = Choice(graph, kept, ranges)
    if not choice.layers:
        raise UnsupportedError(
            "quantize: every layer reads constants, or reads or gives NaN or infinity on these samples, "
            "so none has a range. Use samples on which the graph stays finite."
        )
    rewriter = _Rewriter(graph, ranges)
    merged: set[Node | None] = set()
    for node in graph.nodes:
        if node in merged:
            continue
        if node not in choice.nodes:
            rewriter.rebuilder.keep(node)
            continue
        activation = choice.activation_of(node, kept)
        merged.add(activation)
        rewriter.quantize(node, activation, choice)
    return rewriter.rebuilder.finish()


def quantize_weights(graph: Graph, block: int | None, keep: Collection[Node] = ()) -> Graph:
    """4-bit weights in blocks of `block`, on float activations.

    With no block, the weights are int8 and each layer quantizes its input as it runs.
    """
    graph = _prepared(graph)
    kept = _kept(graph, keep)
    rewriter = _Rewriter(graph, {})
    for node in graph.nodes:
        if node in kept or not has_float_weights(node):
            rewriter.rebuilder.keep(node)
            continue
        x, _, *biases = node.inputs
        stored = rewriter.weights.int8(node) if block is None else rewriter.weights.int4(node, block)
        inputs = [rewriter.floats(x, node), *stored, *(rewriter.floats(bias, node) for bias in biases)]
        rewriter.emit(Quantized(node.operator, dynamic=block is None), inputs, node)
    return rewriter.rebuilder.finish()


def _prepared(graph: Graph) -> Graph:
    """The graph with batch norm and the like folded."""
    graph.require_known_operators()
    return optimize(graph, rules=_PREPARATION).graph


def _kept(folded: Graph, keep: Collection[Node]) -> set[Node]:
    """The prepared graph's nodes that stand for those in `keep`. Some layer must remain."""
    wanted = set(keep)
    kept = {node for node in folded.nodes if not wanted.isdisjoint(node.origins)}
    if not any(has_float_weights(node) and node not in kept for node in folded.nodes):
        raise UnsupportedError(
            f"quantize: there is no convolution or matrix product with constant float weights"
            f"{' outside keep=' * bool(kept)}, so there is nothing to quantize. Start from the float model."
        )
    return kept


class _Rewriter:
    def __init__(self, graph: Graph, ranges: Mapping[Value, Range]) -> None:
        self.graph, self.ranges = graph, ranges
        self.rebuilder, self.weights = Rebuilder(graph), WeightQuantizer(graph)
        self._converted: dict[tuple[Value, DType], Value] = {}

    def integers(self, value: Value, reader: Node) -> Value:
        if self.rebuilder[value].type.quantization is not None:
            return self.rebuilder[value]
        return self._convert(value, Quantize(choose_quantization(*self.ranges[value])), reader)

    def floats(self, value: Value, reader: Node) -> Value:
        """An operand that is not quantized. Quantized operators compute in fp32."""
        if value.dtype is DType.F32 or not value.dtype.is_float:
            return self.rebuilder[value]
        return self._convert(value, Convert(DType.F32), reader)

    def _convert(self, value: Value, operator: Quantize | Convert, reader: Node) -> Value:
        if (value, operator.dtype) not in self._converted:
            name = f"{self.graph.value_names[value]}.{operator.dtype}"
            node = Node(operator, (self.rebuilder[value],), name, (name,), reader.authored)
            self._converted[value, operator.dtype] = node.outputs[0]
        return self._converted[value, operator.dtype]

    def quantize(self, node: Node, activation: Node | None, choice: Choice) -> None:
        if node in choice.layers:
            x = self.integers(node.inputs[0], node)
            inputs = [x, *self.weights.int8(node, quantization_of(x).scale.item())]
            inputs += [self.floats(bias, node) for bias in node.inputs[len(inputs) :]]
        else:
            operands = set(choice.operands(node))
            inputs = [(self.integers if v in operands else self.floats)(v, node) for v in node.inputs]
        operator, last = Quantized(node.operator), activation or node
        if activation and isinstance(activation.operator, Clamp):
            operator = replace(operator, low=activation.operator.low, high=activation.operator.high)
        if choice.gives_integers(last):
            operator = replace(operator, output=self._result_parameters(last, inputs[0]))
        self.emit(operator, inputs, node, activation)

    def _result_parameters(self, node: Node, first_operand: Value) -> Quantization:
        operator = node.operator
        pads_zeros = isinstance(operator, Pad) and operator.value == 0 and len(node.inputs) == 1
        if pads_zeros or isinstance(operator, RANGE_KEEPING):
            return quantization_of(first_operand)
        return choose_quantization(*self.ranges[node.outputs[0]])

    def emit(
        self, operator: Quantized, inputs: Sequence[Value], node: Node, activation: Node | None = None
    ) -> None:
        """One node under the name of `node`. With an activation, its tensor takes that one's name."""
        results = (activation or node).outputs
        origins = node.authored + (activation.authored if activation else ())
        names = [self.graph.value_names[value] for value in results]
        is_final = operator.output is not None or results[0].dtype is DType.F32
        made = Node(operator, tuple(inputs), self.graph.node_names[node], names if is_final else (), origins)
        for old, new, name in zip(results, made.outputs, names, strict=True):
            if not is_final:
                (new,) = Node(Convert(old.dtype), (new,), f"{name}.{old.dtype}", (name,), origins).outputs
            self.rebuilder[old] = new
