"""TFLite import. Start at `model`.

`records` reads the file, `subgraphs` walks its operators, and `converters` turn each into ours.
"""

from ynnviz.formats.tflite.model import import_tflite

__all__ = ["import_tflite"]
