"""Converters by family. Importing one registers it."""

from ynnviz.formats.tflite.converters import elementwise, layers, movement, reductions, shapes

__all__ = ["elementwise", "layers", "movement", "reductions", "shapes"]
