"""The sides that are no graph. Each module has a `RecordedSide`, and pairs its tensors with the graph's."""
