"""Looking inside a run: tensors, single elements, and where two graphs part."""
