"""The sides that are no graph. Each module has a `Recording`, and pairs its tensors with the graph's."""
