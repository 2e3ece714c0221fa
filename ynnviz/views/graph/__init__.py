"""Pictures of graphs, their tensors and their rewrites. `draw_graph` is the way in."""

from ynnviz.views.graph.drawing import draw_graph

__all__ = ["draw_graph"]
