"""The operators that ONNX Runtime's optimizers and quantizers write, mostly of the domain com.microsoft.

Each is a few standard operators in a row. It loads as one node, which the optimizer opens, so that a fused
model compiles and quantizes as the plain one does. `table.contributed` declares one.
"""

from ynnviz.formats.onnx.contrib import attention, blockwise, cached_attention, fused, norms, quantized
from ynnviz.formats.onnx.contrib.table import CONTRIBUTED

__all__ = ["CONTRIBUTED", "attention", "blockwise", "cached_attention", "fused", "norms", "quantized"]
