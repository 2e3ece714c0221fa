"""TFLite import: `records` reads a file, `model` walks it, and converters turn its operators into ours."""

from ynnviz.formats.tflite.model import import_tflite

__all__ = ["import_tflite"]
