"""Post-training quantization. The result takes and gives the same floats, under the same names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ynncore.errors import UnsupportedError
from ynncore.graph.graph import Graph, NarrowedGraph
from ynncore.graph.node import Node, Value
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import DType
from ynncore.ops.control.operators import Control
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Pad
from ynncore.ops.pointwise.elementwise import Clamp, Convert
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.convert import Quantize, quantization_of
from ynncore.ops.quantized.parameters import choose_quantization
from ynncore.ops.quantized.products import summed_terms
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.driver import optimize
from ynncore.passes.functions import inline_function
from ynncore.passes.quantize.calibration import Calibration, Tensors, calibrate, evaluated
from ynncore.passes.quantize.choice import (
    RANGE_KEEPING,
    Choice,
    has_float_weights,
    reads_tokens,
    tolerates_integers,
)
from ynncore.passes.quantize.embeddings import Embeddings, is_lookup
from ynncore.passes.quantize.weights import WeightQuantizer
from ynncore.passes.rebuild import Rebuilder
from ynncore.passes.rules import clamps, constants, weights
from ynncore.passes.stored_weights import contents, unpacking

_PREPARATION = (
    inline_function,
    constants.fold_constants,
    clamps.extremum_to_clamp,
    clamps.merge_clamps,
    weights.fold_batch_norm,
    weights.fold_channel_constant,
)
"""The rewrites that cannot be made once the weights are integers."""
_WIDEST_SPREAD = 16
"""Of a layer's input that is to have one range. Beyond it, typical numbers are left with under 5 bits."""
_SMALL_TABLE = 1 / 20
"""The share of all weights below which a table keeps 8 bits. Positions and token types are among these."""
_KEPT = "it is named in keep="
DEFAULT_BLOCK = 32


@dataclass(frozen=True)
class Selection:
    """The authored nodes to leave in float, and unless it is None, the only ones to quantize."""

    keep: Collection[Node] = ()
    only: Collection[Node] | None = None


def calibrated(
    graph: Graph,
    samples: Iterable[Mapping[str, Any]],
    percentile: float | None = None,
    runner: Callable[[Graph], Tensors] = evaluated,
    expected: Selection | None = None,
) -> Callable[[Selection], NarrowedGraph]:
    """A function from a selection to the graph with int8 weights and activations. The samples run only once.

    With a `percentile`, every activation gets one range. Without, ranges are from the least to the greatest
    number, and a layer whose tokens hold outliers finds each token's range as it runs. If the `expected`
    selection leaves nothing to quantize, that is refused before any sample is run.
    """
    prepared = _prepared(graph)
    _kept(prepared, expected or Selection())
    calibration = calibrate(prepared, samples, percentile or 100, runner)
    by_row = [
        node
        for node in prepared.nodes
        if percentile is None
        and has_float_weights(node)
        and reads_tokens(node)
        and calibration.spreads.get(node.inputs[0], 0) > _WIDEST_SPREAD
    ]
    return lambda selection: _in_integers(_Rewriter(prepared, selection, calibration), set(by_row))


def _in_integers(rewriter: _Rewriter, by_row: set[Node]) -> NarrowedGraph:
    graph, kept = rewriter.graph, rewriter.kept
    by_row = by_row.union(rewriter.embeddings.tied) - kept
    choice = Choice(graph, kept | by_row, rewriter.calibration.ranges)
    if not (choice.layers or by_row or rewriter.lookups):
        raise UnsupportedError(
            "quantize: every layer reads constants, reads or gives NaN, infinity or a fill on these samples, "
            'or follows an unknown operator, so none has a range. Use other samples, or mode="dynamic".'
        )
    merged: set[Node | None] = set()
    for node in graph.nodes:
        if node in by_row:
            rewriter.quantize_layer(node, _Scheme(dynamic=True))
            rewriter.explain(node, "no one range fits all its tokens")
        elif node in choice.nodes and node not in merged:
            activation = choice.activation_of(node, kept)
            merged.add(activation)
            rewriter.quantize(node, activation, choice)
        elif node not in merged:
            rewriter.carry_over(node, _Scheme())
    return rewriter.finish()


def quantize_weights(
    graph: Graph, selection: Selection, bits: int, dynamic: bool, block: int | None = None
) -> NarrowedGraph:
    """Weights of 8 or 4 bits, on activations that are float or, if `dynamic`, quantized as the graph runs.

    4-bit weights have a scale for each `block` inputs, and so do the activations that meet them. At 8 bits,
    both are in blocks if `block` is given, or in a language model, where outliers are the rule.
    """
    rewriter = _Rewriter(_prepared(graph), selection, Calibration({}, {}, {}))
    if block is None and (bits == 4 or rewriter.embeddings.predicts_tokens):
        block = DEFAULT_BLOCK
    scheme = _Scheme(bits, dynamic, block)
    for node in rewriter.graph.nodes:
        if node in rewriter.kept or not has_float_weights(node):
            rewriter.carry_over(node, scheme)
        else:
            rewriter.quantize_layer(node, scheme)
    return rewriter.finish()


@dataclass(frozen=True)
class _Scheme:
    """How a layer that reads floats is quantized."""

    bits: int = 8
    dynamic: bool = False
    block: int | None = None


def _prepared(graph: Graph) -> Graph:
    """The graph with batch norm and the like folded."""
    return optimize(graph, rules=_PREPARATION).graph


def _kept(folded: Graph, selection: Selection) -> dict[Node, str]:
    """The prepared graph's nodes that the user leaves in float, and how. Some layer must remain."""
    keep, only = set(selection.keep), None if selection.only is None else set(selection.only)
    kept = {}
    for node in folded.nodes:
        if not keep.isdisjoint(node.origins):
            kept[node] = _KEPT
        elif only is not None and only.isdisjoint(node.origins):
            kept[node] = "it is not named in only="
    if not any((has_float_weights(node) or is_lookup(node)) and node not in kept for node in folded.nodes):
        where = (" in only=" if only is not None else "") + (" outside keep=" if keep else "")
        raise UnsupportedError(
            "quantize: there is no convolution, matrix product or embedding with constant float weights"
            f"{where}, so there is nothing to quantize. Start from the float model."
        )
    return kept


def _splits(layer: Node, block: int) -> bool:
    """Whether the layer is a product with a matrix whose inputs make whole blocks."""
    operator, matrix = layer.operator, layer.inputs[1]
    if not isinstance(operator, Matmul) or operator.transpose_a or matrix.rank != 2:
        return False
    return summed_terms(operator, matrix) % block == 0


class _Rewriter:
    def __init__(self, graph: Graph, selection: Selection, calibration: Calibration) -> None:
        self.graph, self.calibration = graph, calibration
        self.rebuilder, self.weights = Rebuilder(graph), WeightQuantizer(graph)
        self._choices = _kept(graph, selection)
        self.kept, self.embeddings = set(self._choices), Embeddings(graph)
        self._obstacles = {
            node: self.embeddings.obstacle(node, self.kept) for node in self.embeddings.lookups
        }
        self.lookups = {node for node, obstacle in self._obstacles.items() if obstacle is None}
        self._weight_count = sum(value.data.size for value in graph.values if value.data is not None)
        self._converted: dict[tuple[Value, DType], Value] = {}
        self._reasons: dict[str, str] = {}

    def explain(self, node: Node, reason: str) -> None:
        self._reasons[self.graph.node_names[node]] = reason

    def finish(self) -> NarrowedGraph:
        return NarrowedGraph(self.rebuilder.finish(), self._reasons)

    def carry_over(self, node: Node, scheme: _Scheme) -> None:
        """Any node but an integer layer: an embedding is quantized, and the rest stay as they are."""
        if node not in self.lookups:
            self.rebuilder.keep(node)
            if reason := self._why_float(node):
                self.explain(node, reason)
            return
        table, indices = node.inputs
        bits, block = scheme.bits, scheme.block
        if bits == 4 and block is not None and (reason := self._why_8_bit_table(table, block)):
            self.explain(node, reason)
            bits = 8
        self.emit(Quantized(Gather()), [self._table(table, bits, scheme), self.rebuilder[indices]], node)

    def _table(self, table: Value, bits: int, scheme: _Scheme) -> Value:
        has_blocks = scheme.block and table.shape[1] % scheme.block == 0 and (bits == 4 or scheme.dynamic)
        return self.weights.table(table, bits, scheme.block if has_blocks else None)

    def _why_8_bit_table(self, table: Value, block: int) -> str | None:
        if table in self.embeddings.tied.values():
            return "its table also scores the outputs, so it keeps 8 bits"
        if table.shape[1] % block:
            return f"its rows do not split into blocks of {block}"
        is_small = table.shape[0] * table.shape[1] < _SMALL_TABLE * self._weight_count
        return "its table is small, so it keeps 8 bits" if is_small else None

    def _why_float(self, node: Node) -> str | None:
        """The reason, for a node that has weights or whose place between integer nodes was spoilt."""
        has_weights = any(v.dtype.is_float and v.rank and unpacking(v) for v in node.inputs)
        is_product = isinstance(node.operator, Conv | Matmul)
        if unpacking(node.outputs[0]) or not any(v.dtype.is_float for v in (*node.inputs, *node.outputs)):
            return None
        if node in self.kept:
            return self._choices[node] if has_weights or is_product or self._choices[node] == _KEPT else None
        if reason := self._obstacles.get(node):
            return reason
        if isinstance(node.operator, Control) and has_weights:
            return "layers inside branches and loops are not quantized"
        if is_product and not has_float_weights(node):
            return "it has no constant float weights"
        for value in (*node.inputs, *node.outputs):
            if value in self.calibration.unfit and (has_weights or tolerates_integers(node)):
                return f"'{self.graph.value_names[value]}' {self.calibration.unfit[value]}"
        if is_product:
            return "it reads only constants"
        return (
            "only convolutions, matrix products and embeddings have integer weights" if has_weights else None
        )

    def quantize_layer(self, node: Node, scheme: _Scheme) -> None:
        """A layer that reads and gives floats."""
        operator, (x, _, *biases) = node.operator, node.inputs
        block = scheme.block if scheme.block and _splits(node, scheme.block) else None
        if (table := self.embeddings.tied.get(node)) is not None and np.isfinite(contents(table)).all():
            assert isinstance(operator, Matmul)
            operator, stored = replace(operator, transpose_b=True), [self._table(table, 8, scheme)]
            why_8_bits = "it shares an embedding's table"
        elif scheme.bits == 4 and scheme.block and not scheme.dynamic:
            stored, why_8_bits = self.weights.int4(node, scheme.block), "it has too few inputs for blocks"
        elif block:
            stored, why_8_bits = self.weights.in_blocks(node, scheme.bits, block), ""
        else:
            stored = self.weights.int8(node)
            why_8_bits = f"only a matrix whose inputs split into blocks of {scheme.block} takes 4 bits"
        if stored[0].dtype.bits > scheme.bits:
            self.explain(node, why_8_bits)
        inputs = [self.floats(x, node), *stored, *(self.floats(bias, node) for bias in biases)]
        self.emit(
            Quantized(operator, dynamic=scheme.dynamic, block=block if scheme.dynamic else None), inputs, node
        )

    def integers(self, value: Value, reader: Node) -> Value:
        if self.rebuilder[value].type.quantization is not None:
            return self.rebuilder[value]
        return self._convert(value, Quantize(choose_quantization(*self.calibration.ranges[value])), reader)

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
        return choose_quantization(*self.calibration.ranges[node.outputs[0]])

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
