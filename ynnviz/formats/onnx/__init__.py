"""ONNX import: `model` walks a file, and the converters of each family turn its nodes into operators."""
