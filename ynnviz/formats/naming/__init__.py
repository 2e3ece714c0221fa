"""Short, true names for the nodes and tensors of a model whose exporter gave it poor ones.

`pytorch` and `tensorflow` each propose names from what their exporters write. `renaming.renamed` makes
them distinct and gives the renamed graph, in which the file's own names still work. `saved` keeps
all that in the files that ynnviz writes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ynncore.graph.graph import Graph
from ynnviz.formats.naming import pytorch, tensorflow
from ynnviz.formats.naming.renaming import renamed
from ynnviz.formats.naming.saved import with_saved_sites

if TYPE_CHECKING:
    from onnx import ModelProto


def named_onnx(graph: Graph, model: ModelProto) -> Graph:
    """`graph` was imported from `model`. The names that ynnviz saved are good as they are."""
    is_fused = any(";" in (node.name or "") for node in graph.nodes)
    if is_fused or model.producer_name in ("tf2onnx", "keras2onnx"):
        return named_tflite(graph)
    if model.producer_name == "ynnviz":
        return with_saved_sites(graph, model)
    return renamed(graph, pytorch.proposals(graph, pytorch.traces_in(model)))


def named_tflite(graph: Graph) -> Graph:
    return renamed(graph, tensorflow.proposals(graph))
