"""How a module's layers are set up otherwise than the graph's nodes, noted while the module is at hand."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ynncore.evaluate.graphs import evaluate_node
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value
from ynncore.graph.operator import Operator
from ynncore.ir.expr import Op
from ynncore.ir.types import Data, DType
from ynncore.ops.composing.windows import Windowed
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.statistics.normalization import BatchNorm
from ynncore.passes.stored_weights import contents
from ynnviz.debug.compare.pairs import distance
from ynnviz.debug.compare.references.pytorch.hooks import ModuleCall, as_array
from ynnviz.debug.compare.references.pytorch.pairing import SAME, ModulePairing
from ynnviz.debug.compare.weights import laid_out_like, rounding_slack, weights_of
from ynnviz.debug.run.storage import Encoding, core_operator

_ACTIVATIONS: tuple[Operator, ...] = (
    Copy(), Clamp(0), Clamp(0, 6), Clamp(-1, 1), activations.Gelu(), activations.Gelu(True),
    activations.Swish(), activations.Hardswish(), activations.HardSigmoid(), activations.Mish(),
    activations.Softplus(), activations.Elu(), activations.Selu(), Math(Op.SIGMOID), Math(Op.TANH),
)  # fmt: skip
_FOLDING_SLACK = 1e-5


@dataclass(frozen=True, eq=False)
class Difference:
    """The module at `path` is to blame. The other fields say how, by the graph's names, which edits keep."""

    path: str
    evidence: str
    is_training: bool = False
    node: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    weights: Mapping[int, Data] = field(default_factory=dict)
    """The real numbers that the node's operands should hold, by position."""
    activation: tuple[str, str, Operator] | None = None
    """The tensors between which the module computes this."""


def difference_behind(pairing: ModulePairing, value: Value) -> Difference | None:
    """The first that any layer behind a paired value shows. Weights are read only if the pair disagrees."""
    calls, nodes = pairing.layers_behind(value), pairing.behind(value)
    checks: list[Callable[..., Iterator[Difference]]] = [_settings]
    if pairing.gap(value, pairing.claims[value]) > SAME:
        checks = [_training, _settings, _weights, _activation]
    for check in checks:
        for place, call in enumerate(calls):
            own = [node for node in nodes if node in pairing.nodes_in.get(call.path, ())]
            for found in check(_Layer(pairing, value, call, calls[place + 1 :], own, nodes)):
                return found
    return None


@dataclass(frozen=True, eq=False)
class _Layer:
    """One call behind `value`, and the `later` ones. Of the `nodes` behind it, some may be its `own`."""

    pairing: ModulePairing
    value: Value
    call: ModuleCall
    later: Sequence[ModuleCall]
    own: Sequence[Node]
    nodes: Sequence[Node]

    @property
    def graph(self) -> Graph:
        return self.pairing.graph

    @property
    def title(self) -> str:
        return f"{type(self.call.module).__name__} '{self.call.path}'"


def _has_statistics(module: Any) -> bool:
    return getattr(module, "running_var", None) is not None


def _training(layer: _Layer) -> Iterator[Difference]:
    call = layer.call
    if not call.module.training:
        return
    if _has_statistics(call.module):
        yield Difference(
            call.path, f"{layer.title} is in training mode, so it uses the batch's own statistics.", True
        )
    is_random = re.search("drop|stochastic", type(call.module).__name__, re.IGNORECASE)
    if (
        is_random
        and call.inputs
        and call.outputs
        and not np.array_equal(call.inputs[0].data, call.outputs[0].data)
    ):
        yield Difference(call.path, f"{layer.title} is in training mode, so it drops values at random.", True)


def _settings(layer: _Layer) -> Iterator[Difference]:
    module = layer.call.module
    for node in layer.own:
        operator, wanted = core_operator(node), {}
        epsilon = getattr(module, "eps", None) or getattr(module, "variance_epsilon", None)
        if isinstance(epsilon, float) and hasattr(operator, "epsilon"):
            wanted["epsilon"] = float(np.float32(epsilon))
        if isinstance(operator, Windowed) and type(module).__module__.startswith("torch.nn."):
            wanted |= _window(module, operator, is_padded_apart=len(layer.own) > 1)
        if changes := {name: new for name, new in wanted.items() if _differs(getattr(operator, name), new)}:
            yield Difference(layer.call.path, "", node=layer.graph.node_names[node], settings=changes)


def _window(module: Any, operator: Windowed, is_padded_apart: bool) -> dict[str, Any]:
    def per_axis(setting: Any) -> tuple[int, ...]:
        return (setting,) * len(operator.strides) if isinstance(setting, int) else tuple(setting)

    names = {"strides": "stride", "dilations": "dilation"}
    wanted: dict[str, Any] = {
        ours: per_axis(getattr(module, theirs))
        for ours, theirs in names.items()
        if getattr(module, theirs, None)
    }
    padding = getattr(module, "padding", "")
    is_plain = getattr(module, "padding_mode", "zeros") == "zeros" and not getattr(module, "ceil_mode", False)
    if (
        is_plain
        and not is_padded_apart
        and not isinstance(padding, str)
        and not isinstance(operator.padding, str)
    ):
        wanted["padding"] = tuple((amount, amount) for amount in per_axis(padding))
    if hasattr(module, "count_include_pad") and hasattr(operator, "count_include_pad"):
        wanted["count_include_pad"] = module.count_include_pad
    return wanted


def _differs(ours: Any, theirs: Any) -> bool:
    return bool(np.float32(ours) != np.float32(theirs) if isinstance(theirs, float) else ours != theirs)


def _weights(layer: _Layer) -> Iterator[Difference]:
    """The layer's parameters against the node's, with the next layer folded in if the graph has done that."""
    module, graph = layer.call.module, layer.graph
    parameters = {name: _numbers(tensor) for name, tensor in module.state_dict(keep_vars=True).items()}
    norm = next((call for call in layer.later[:1] if _has_statistics(call.module)), None)
    is_folded = norm is not None and not any(isinstance(core_operator(n), BatchNorm) for n in layer.nodes)
    stored = list(weights_of(layer.own or layer.nodes))
    if norm is not None and is_folded and "weight" in parameters:
        yield from _folded_weights(layer, parameters, norm, stored)
        return
    for name, parameter in parameters.items():
        path = f"{layer.call.path}.{name}".lstrip(".")
        named = [(node, value) for node, value in stored if graph.lookup.file_names[value] == path]
        options = [
            (node, value, _wrong(graph, value, parameter))
            for node, value in named or stored
            if _fits(value, parameter)
        ]
        if (
            options
            and all(wanted is not None for _, _, wanted in options)
            and (named or layer.own or parameter.ndim > 1)
        ):
            node, value, wanted = min(options, key=lambda o: distance(_held(graph, o[1]), np.asarray(o[2])))
            assert wanted is not None
            evidence = (
                f"The graph's copy of '{path}' is {_apart(_held(graph, value), wanted)} from the module's."
            )
            yield Difference(
                path.rpartition(".")[0],
                evidence,
                node=graph.node_names[node],
                weights={node.inputs.index(value): wanted},
            )


def _folded_weights(
    layer: _Layer, parameters: Mapping[str, Data], norm: ModuleCall, stored: Sequence[tuple[Node, Value]]
) -> Iterator[Difference]:
    graph, part, weights = layer.graph, norm.module, parameters["weight"]
    gain = (
        1
        / np.sqrt(_numbers(part.running_var) + part.eps)
        * (1 if part.weight is None else _numbers(part.weight))
    )
    node = next((node for node, value in stored if _fits(value, weights)), None)
    if (
        node is None
        or len(node.inputs) != 3
        or gain.shape != weights.shape[:1]
        or node.inputs[1].shape != weights.shape
    ):
        return
    shift = 0 if part.bias is None else _numbers(part.bias)
    folded = weights * gain.reshape(-1, *(1,) * (weights.ndim - 1))
    bias = (parameters.get("bias", 0) - _numbers(part.running_mean)) * gain + shift
    wrong = {place: _wrong(graph, node.inputs[place], data) for place, data in ((1, folded), (2, bias))}
    if changes := {place: data for place, data in wrong.items() if data is not None}:
        # The norm moves the bias, and can only scale each filter as a whole.
        held, rows = (data.reshape(len(gain), -1) for data in (_held(graph, node.inputs[1]), folded))
        scaled = rows * (np.vecdot(rows, held) / np.maximum(np.vecdot(rows, rows), 1e-300))[:, None]
        only_scaled = _wrong(graph, node.inputs[1], scaled.reshape(weights.shape)) is None
        is_norms = only_scaled and (
            2 in changes
            or np.ptp(np.linalg.norm(held, axis=1) / np.maximum(np.linalg.norm(rows, axis=1), 1e-300)) > 1e-3
        )
        path = norm.path if is_norms else layer.call.path
        evidence = f"The graph's weights are not those of '{layer.call.path}' with '{norm.path}' folded in."
        yield Difference(path, evidence, node=graph.node_names[node], weights=changes)


def _numbers(tensor: Any) -> Data:
    return as_array(tensor).astype(np.float64) if hasattr(tensor, "detach") else np.zeros(0)


def _held(graph: Graph, value: Value) -> Data:
    return Encoding.of(graph, value).real(contents(value))


def _fits(value: Value, parameter: Data) -> bool:
    ours, theirs = ([size for size in shape if size != 1] for shape in (value.shape, parameter.shape))
    return bool(theirs) and sorted(map(str, ours)) == sorted(map(str, theirs))


def _wrong(graph: Graph, value: Value, parameter: Data) -> Data | None:
    """The parameter in the value's layout, if the value holds something else by more than rounding."""
    held = _held(graph, value)
    if (wanted := laid_out_like(parameter, held)) is None:
        return None
    slack = rounding_slack(graph, value, held) + _FOLDING_SLACK * np.abs(wanted).max()
    return None if np.allclose(held, wanted, 0, slack) else wanted


def _apart(held: Data, wanted: Data) -> str:
    return f"up to {np.abs(held - wanted).max():.3g}"


def _activation(layer: _Layer) -> Iterator[Difference]:
    """A layer with no weights whose recorded result is a well-known function of its input."""
    call, graph, claims = layer.call, layer.graph, layer.pairing.claims
    if (
        len(call.inputs) != 1
        or len(call.outputs) != 1
        or call.inputs[0].data.shape != call.outputs[0].data.shape
    ):
        return
    given, result = (seen.data.astype(np.float32) for seen in (*call.inputs, *call.outputs))
    sources = {value for node in layer.nodes for value in node.inputs if value in claims}
    if claims[layer.value] is not call.outputs[0] or len(sources) != 1 or not layer.value.dtype.is_float:
        return
    (source,), slope = sources, getattr(call.module, "negative_slope", 0.01)
    for operator in (*_ACTIVATIONS, activations.LeakyRelu(slope)) if claims[source] is call.inputs[0] else ():
        node = Node(operator, (Value(TensorType(DType.F32, given.shape)),))
        if distance(evaluate_node(node, [given], {})[0], result) <= SAME:
            ours = ", ".join(node.operator.label for node in layer.nodes)
            ends = graph.value_names[source], graph.value_names[layer.value]
            yield Difference(
                call.path,
                f"The module has {layer.title} where the graph has {ours}.",
                activation=(*ends, operator),
            )
