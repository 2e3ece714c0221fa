"""A converter for each ONNX operator, by family. Importing a family fills its part of the table."""

from ynnviz.formats.onnx.call import CONVERTERS
from ynnviz.formats.onnx.converters import (
    attention,
    control,
    elementwise,
    indexing,
    products,
    random,
    recurrent,
    sampling,
    scatter,
    sequences,
    serial,
    shapes,
    signals,
    statistics,
    windows,
)

__all__ = [
    "CONVERTERS",
    "attention",
    "control",
    "elementwise",
    "indexing",
    "products",
    "random",
    "recurrent",
    "sampling",
    "scatter",
    "sequences",
    "serial",
    "shapes",
    "signals",
    "statistics",
    "windows",
]
