"""Pictures of graphs, their tensors and their rewrites."""
