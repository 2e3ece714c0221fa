"""Names for a model from either of PyTorch's ONNX exporters: each node is named by its module's path.

The node that gives a layer's result has the layer's name, as in "layer2.1.bn1". Any other node adds its
operator to its module's name, as in "layer2.1.add".
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.graph.site import Site, SourceLine
from ynnviz.formats.naming.renaming import Proposal, has_weights

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
"""What the exporter writes for a step that one of its own passes added."""
_LONGEST_PATH = 400
_FRAME = re.compile(r'File "([^"\n]*)", line (\d{1,9}),[^\n]*(?:\n    ([^\n]*))?')
_TORCHSCRIPT_FRAME = re.compile(r"^([^\n(]+)\((\d{1,9})\): ", re.MULTILINE)
_IN_TORCH = re.compile(r"-packages.torch[/\\]|.torch.nn.modules.|^<(?!ipython|stdin)")
_IN_TORCH_LAYERS = re.compile(r"[/\\]torch[/\\](ao|nn)[/\\]")
_IN_YNNVIZ = re.compile(r"ynnviz.formats.pytorch.")
_EXPORTER_NAME = re.compile(r"$|node_|n\d+(_\d+)?$")


@dataclass(frozen=True)
class Trace:
    """What the exporter recorded of a node. The nodes made for one PyTorch `function` share a `step`."""

    module: str
    step: str
    function: str = ""
    module_class: str | None = None
    line: SourceLine | None = None
    is_folded: bool = False
    """Whether the exporter merged the next layer into it, so that its result is not its module's."""


def traces_in(model: ModelProto) -> dict[str, Trace]:
    """By the name of each result of a node. It is empty if PyTorch did not export the model."""
    found = ((node, _from_metadata(node) or _from_name(node)) for node in model.graph.node)
    return {name: trace for node, trace in found if trace for name in node.output}


def users_line(frames: Sequence[tuple[str, int, str]]) -> SourceLine | None:
    """Of files, line numbers and texts, outermost first, the innermost that is not PyTorch's own.

    Failing that, it is a line of PyTorch's layers, and never one of its tracer.
    """
    frames = [frame for frame in frames if not _IN_YNNVIZ.search(frame[0])]
    outside = [frame for frame in frames if not _IN_TORCH.search(frame[0])]
    found = outside or [frame for frame in frames if _IN_TORCH_LAYERS.search(frame[0])]
    return SourceLine.at(*found[-1]) if found else None


def frames_in(stack_trace: str) -> list[tuple[str, int, str]]:
    return [(path, int(number), text) for path, number, text in _FRAME.findall(stack_trace)]


def _from_metadata(node: NodeProto) -> Trace | None:
    """The exporter built on torch.export lists the modules round a node, and then its step."""
    facts = {entry.key: entry.value for entry in node.metadata_props if isinstance(entry.value, str)}
    scopes, classes = (
        re.findall("'([^']*)'", facts.get(f"pkg.torch.onnx.{key}", ""))
        for key in ("name_scopes", "class_hierarchy")
    )
    if not scopes or len(scopes) != len(classes):
        return None
    module, module_class = (scopes[-2], classes[-2]) if len(scopes) > 1 else ("", None)
    if not re.fullmatch(r"[^\s()]*", module) or len(module) > _LONGEST_PATH:
        module, module_class = "", None  # It writes an expression for a module that is no attribute.
    if module == _NO_MODULE:
        module, module_class = "", None
    line = users_line(frames_in(facts.get("pkg.torch.onnx.stack_trace", "")))
    return Trace(module, scopes[-1], classes[-1], module_class, line)


def _from_name(node: NodeProto) -> Trace | None:
    """The TorchScript exporter writes "/layer2/layer2.1/bn1/BatchNormalization" for "layer2.1.bn1"."""
    name, notes = node.name, node.doc_string
    if not isinstance(name, str) or not name.startswith("/") or len(name) > _LONGEST_PATH:
        return None
    path: list[str] = []
    for scope in name.split("/")[1:-1]:
        parts = scope.split(".")
        # A numbered module repeats its parent's name.
        repeated = next((n for n in range(len(parts) - 1, 0, -1) if path[-n:] == parts[:n]), 0)
        path += parts[repeated:]
    frames = _TORCHSCRIPT_FRAME.findall(notes) if isinstance(notes, str) else []
    line = users_line([(file, int(number), "") for file, number in reversed(frames)])
    return Trace(".".join(path), name, line=line)


def proposals(graph: Graph, by_tensor: Mapping[str, Trace]) -> dict[Node, Proposal]:
    traces = _node_traces(graph, by_tensor)
    modules: dict[str, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    order = {name: place for place, name in enumerate(by_tensor)}
    ran = sorted(traces, key=lambda node: order.get(node.outputs[0].name or "", len(order)))
    for node in ran:
        modules[traces[node].module][traces[node].step].append(node)
    parents = {outer for module in modules for outer in _enclosing(module)}
    calls = _calls(ran, traces)
    found: dict[Node, Proposal] = {}
    for module, steps in modules.items():
        groups = list(steps.values())
        layer_calls = [] if not module or module in parents else _layer_calls(groups, traces)
        for call, nodes in enumerate(layer_calls or groups):
            scope = f"{module}_{call}" if layer_calls and call else module
            result = _only_result(nodes) if layer_calls else None
            for node in nodes:
                name = scope if node is result else f"{scope}.{node.operator.label}".lstrip(".")
                trace = traces[node]
                is_result = node is result and not trace.is_folded
                number = call if layer_calls else calls[node]
                site = Site(trace.line, module, trace.module_class, number, is_result)
                found[node] = Proposal(name, ".", site)
    return found


def _node_traces(graph: Graph, by_tensor: Mapping[str, Trace]) -> dict[Node, Trace]:
    traces: dict[Node, Trace] = {}
    for node in graph.nodes:
        trace = next((by_tensor[y.name] for y in node.outputs if y.name and y.name in by_tensor), None)
        if trace is not None:
            traces[node] = _unfolded(node, trace)
    if any(trace.function for trace in traces.values()):
        # The exporter's optimizer records nothing of the nodes that it makes. They lie between others.
        for node in graph.nodes:
            if node not in traces and node.outputs and _EXPORTER_NAME.match(node.name or ""):
                readers = [reader for value in node.outputs for reader in graph.consumers[value]]
                near = [traces[n] for n in (*(x.producer for x in node.inputs), *readers) if n in traces]
                traces[node] = Trace(_module_round(near), graph.node_names[node])
    return traces


def _module_round(traces: Sequence[Trace]) -> str:
    levels = zip(*(trace.module.split(".") for trace in traces), strict=False)
    return ".".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _unfolded(node: Node, trace: Trace) -> Trace:
    """A layer into which a batch norm was folded has that one's record. Its weights still name it."""
    if "batch_norm" in trace.function and has_weights(node) and len(node.inputs) > 1:
        weights = node.inputs[1].name or ""
        module = weights.rpartition(".weight")[0] or trace.module.rpartition(".")[0]
        return replace(trace, module=module, module_class=None, is_folded=True)
    if any((value.name or "").startswith("onnx::Conv_") for value in node.inputs if value.data is not None):
        return replace(trace, is_folded=True)
    return trace


def _enclosing(module: str) -> Iterable[str]:
    return (module[: dot.start()] for dot in re.finditer(r"\.", module))


def _layer_calls(steps: list[list[Node]], traces: Mapping[Node, Trace]) -> list[list[Node]]:
    """The nodes of each call of a module that does just one thing. It is empty for any other module."""
    firsts = [traces[nodes[0]] for nodes in steps]
    is_built_in = (firsts[0].module_class or "").startswith("torch.nn.")
    if len(steps) == 1 or (is_built_in and len({trace.function for trace in firsts}) == 1):
        return steps
    nodes = [node for step in steps for node in step]
    is_linear = not firsts[0].function and [node.operator.label for node in nodes] == ["matmul", "add"]
    return [nodes] if is_linear else []


def _only_result(nodes: Sequence[Node]) -> Node | None:
    """The one node of these whose result none of the others reads."""
    read = {value.producer for node in nodes for value in node.inputs}
    last = [node for node in nodes if node not in read]
    return last[0] if len(last) == 1 else None


def _calls(ran: Sequence[Node], traces: Mapping[Node, Trace]) -> dict[Node, int]:
    """A module is called again when its nodes resume after a node outside it."""
    entered: Counter[str] = Counter()
    inside: set[str] = set()
    calls = {}
    for node in ran:
        module = traces[node].module
        now = {"", *_enclosing(module), module}
        entered.update(now - inside)
        inside, calls[node] = now, entered[module] - 1
    return calls
