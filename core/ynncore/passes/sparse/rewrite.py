"""The sparse rewrite: the 1×1 convolutions of accepted clusters run on compressed rows."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.densify import Densify
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.sparse import SparseConv, compress_rows
from ynncore.passes.rebuild import Rebuilder
from ynncore.passes.sparse.clusters import find_clusters
from ynncore.passes.stored_weights import contents, unpacking


def sparse_nodes(graph: Graph, asked: bool | None) -> set[Node]:
    """The 1×1 convolutions that are to run as sparse code.

    Sparse code treats a zero weight as absent, so 0 × NaN adds nothing. It is therefore used throughout
    accepted clusters only if `asked`, and with None just for the filters that a file stored as sparse.
    """
    allowed = {node for node in graph.nodes if asked or (asked is None and is_stored_sparse(node))}
    if not allowed:
        return set()
    accepted = (cluster for cluster in find_clusters(graph).clusters if cluster.accepted)
    return allowed.intersection(item.node for cluster in accepted for item in cluster.filters)


def with_sparse_rows(graph: Graph, chosen: Collection[Node]) -> Graph:
    """The graph with those convolutions made sparse, or the same object if there are none."""
    if not chosen:
        return graph
    rebuilder = Rebuilder(graph)
    for node in graph.nodes:
        if node in chosen and isinstance(node.operator, Conv):
            x, _, *biases = rebuilder.inputs(node)
            weights = contents(node.inputs[1]).astype(np.float32, copy=False)
            rows = compress_rows(weights.reshape(len(weights), -1), graph.node_names[node])
            biases = [converted(bias, DType.F32) for bias in biases]
            rebuilder.replace(node, SparseConv(node.operator.channels_first)(x, *rows, *biases))
        else:
            rebuilder.keep(node)
    return rebuilder.finish()


def is_stored_sparse(node: Node) -> bool:
    """Whether a convolution's filter was sparse in its file. The origins tell, even after folding."""
    if not isinstance(node.operator, Conv):
        return False
    paths = (unpacking(n.inputs[1]) for n in (node, *node.origins) if isinstance(n.operator, Conv))
    return any(isinstance(step.operator, Densify) for found in paths if found for step in found[1])
