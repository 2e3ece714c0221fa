"""Names for a model from TensorFlow's converters, or in a TFLite file.

They name a tensor after every operation that was fused into it, joined with semicolons, as in
"model/activation/Relu;model/conv2d/BiasAdd;model/conv2d/Conv2D". The part that describes the node's own
operator gives its layer: "model/conv2d".
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynnviz.formats.naming.renaming import Proposal, has_weights

_LONGEST = 48
_MOST_DROPPED = 4
_ADDED_BY_IMPORT = re.compile(r"/(relu6?|clamp)$")
_READ_OF_A_VARIABLE = re.compile(r"/ReadVariableOp.*|/read$")
_NO_OPERATOR = re.compile(r"(Identity|(Stateful)?PartitionedCall)(_\w+)?(:\d+)?")
_TORCH_MODULE = re.compile(r"(?:\w+\.)+_?[A-Z][A-Za-z0-9]*(?:_(\w+))?")
"""How LiteRT's converter for PyTorch writes a scope: the module's class, then its name in its parent."""
_WORDS = {
    "conv": "conv|depthwise",
    "deconv": "conv",
    "dense": "dense|matmul|linear",
    "matmul": "dense|matmul|einsum",
    "relu": "relu|re_lu",
    "add": "add",
    "pool": "pool",
}
"""What TensorFlow's names say of an operator, where the first three letters of our label will not do."""


def proposals(graph: Graph) -> dict[Node, Proposal]:
    """Names without a scope are left alone, unless they say nothing."""
    found: dict[Node, Proposal] = {}
    layers: dict[str, list[tuple[Node, bool]]] = defaultdict(list)
    for node in graph.nodes:
        name = node.name or ""
        if _NO_OPERATOR.fullmatch(name) and node.operator.label != "copy":
            found[node] = Proposal(_label(node), "/")
        elif _TORCH_MODULE.fullmatch(re.split("[/;]", name)[0]) and ";" in name:
            found[node] = _from_torch(node, name)
        elif ";" in name or "/" in _ADDED_BY_IMPORT.sub("", name).strip("/"):
            layer, is_true = _layer(node, name)
            layers[layer].append((node, is_true))
    for layer, members in zip(_without_common_start(list(layers)), layers.values(), strict=True):
        main = _main_node(members)
        for node, _ in members:
            name = layer if node is main and layer else f"{layer}/{_label(node)}".lstrip("/")
            found[node] = Proposal(name, "/")
    return found


def _label(node: Node) -> str:
    return node.operator.label.removeprefix("quantized_")


def _from_torch(node: Node, name: str) -> Proposal:
    scopes = map(_TORCH_MODULE.fullmatch, name.partition(";")[0].split("/"))
    path = [scope[1] for scope in scopes if scope and scope[1]]
    is_layer = has_weights(node) and "torch.nn.modules" in name.partition(";")[0].rpartition("/")[2]
    return Proposal(".".join(path if is_layer and path else [*path, _label(node)]), ".")


def _layer(node: Node, name: str) -> tuple[str, bool]:
    """The node's scope, and whether that is named for the node's kind of operator."""
    label = _label(node)
    if label in ("relu", "relu6", "clamp"):
        name = _ADDED_BY_IMPORT.sub("", name)
    parts = [_READ_OF_A_VARIABLE.sub("", part).rpartition("/") for part in name.strip(";").split(";")]
    words = next((words for kind, words in _WORDS.items() if kind in label.removeprefix("convert")), None)
    describes = re.compile(words or re.escape(label[:3]), re.IGNORECASE).search
    mentions = Counter(scope for scope, _, _ in parts)
    fitting = [scope for scope, _, last in parts if describes(last) or describes(scope.rpartition("/")[2])]
    if not fitting:
        return parts[0][0], False
    # A bias of zeros is shared between layers, and brings one mention of a layer that is not this one.
    return max(reversed(fitting), key=mentions.__getitem__), True


def _main_node(members: list[tuple[Node, bool]]) -> Node | None:
    """The node that takes the layer's name: its only one with weights, or else its only one."""
    weighted = [member for member in members if has_weights(member[0])]
    (node, is_true), *others = weighted or members
    return node if is_true and not others else None


def _without_common_start(layers: list[str]) -> list[str]:
    """Scopes round the whole model are dropped for as long as some name is too long."""
    for _ in range(_MOST_DROPPED):
        splits = [layer.partition("/") for layer in layers]
        is_shared = len({outer for outer, _, _ in splits}) == 1 and all(inner for _, _, inner in splits)
        if not is_shared or max(map(len, layers)) <= _LONGEST:
            break
        layers = [inner for _, _, inner in splits]
    return layers
