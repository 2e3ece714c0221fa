"""What each operator is for, such as attention, read from the names that the model gives its own parts."""

from __future__ import annotations

import re

from ynncore.graph.graph import Graph
from ynncore.graph.lookup import Scopes
from ynncore.graph.node import Node

ATTENTION, FEED_FORWARD, NORMALIZATION, OTHER = "attention", "feed-forward", "normalization", "other"
_BY_SCOPE = {
    ATTENTION: re.compile(r"attn|attention|^mha$"),
    FEED_FORWARD: re.compile(r"mlp|ffn|feed_?forward|^ff$|^intermediate$"),
    "embedding": re.compile(r"embed|^wte$|^wpe$"),
    "head": re.compile(r"(^|_)head$|^classifier$|^logits$|^pooler$|^fc$"),
}
_LOOSE_FEED_FORWARD = re.compile(r"(fc|lin|linear|dense)[12]|activation(_fn)?|output")
"""What a transformer's layer calls the parts of a feed-forward network that has no module of its own."""
_BY_OPERATOR = {
    ATTENTION: re.compile(r"attention"),
    "convolution": re.compile(r"conv(?!ert)"),
    "matrix product": re.compile(r"dense|matmul|gemm|dot|einsum"),
    "recurrence": re.compile(r"lstm|gru|rnn"),
    "pooling": re.compile(r"pool"),
    "activation": re.compile(r"elu|silu|swish|sigmoid|tanh|softmax|mish|clip"),
}
_NORM = re.compile(r"norm(?!al$)|^ln(_|\d|$)|^bn\d*$")
ROLES = tuple(dict.fromkeys((*_BY_SCOPE, *_BY_OPERATOR, NORMALIZATION, OTHER)))


def roles_of(graph: Graph) -> dict[Node, str]:
    """Each node's role: that of the outermost scope that names one, or else that of its operator."""
    words = {node: _words(node, scopes) for node, scopes in graph.lookup.scopes.items()}
    has_attention = any(_BY_SCOPE[ATTENTION].search(word) for each in words.values() for word in each)
    return {node: _role(node, each, has_attention) for node, each in words.items()}


def _words(node: Node, scopes: Scopes) -> list[str]:
    """The node's scopes, outermost first, and its own name within them."""
    own = [re.split(r"[./]", node.name)[-1]] if node.name else []
    return [word.lower() for word in (*(scope[:-1] for scope in scopes), *own)]


def _role(node: Node, words: list[str], has_attention: bool) -> str:
    label = node.operator.label
    if any(map(_NORM.search, (label, *words[-2:]))):
        return NORMALIZATION
    for word in words:
        for role, pattern in _BY_SCOPE.items():
            if pattern.search(word):
                return role
    if has_attention and any(map(_LOOSE_FEED_FORWARD.fullmatch, words)) and len(words) > 1:
        return FEED_FORWARD
    # An exporter may write one layer as several nodes, such as a product and the sum with its bias.
    layer = (node.source.module_class or "").lower()
    if layer.startswith("torch.nn.") and layer.endswith(".linear"):
        return "matrix product"
    return next((role for role, pattern in _BY_OPERATOR.items() if pattern.search(label)), OTHER)
