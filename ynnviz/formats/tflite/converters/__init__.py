"""Converters by family. Importing one registers it."""

from ynnviz.formats.tflite.converters import (
    detection,
    elementwise,
    layers,
    movement,
    recurrent,
    reductions,
    selection,
    shapes,
)

__all__ = ["detection", "elementwise", "layers", "movement", "recurrent", "reductions", "selection", "shapes"]
