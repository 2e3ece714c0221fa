"""Saying which release of the onnx package is needed for what the installed one lacks."""

from __future__ import annotations

import onnx
from onnx import defs

_RELEASES = {25: "1.20", 26: "1.21", 27: "1.22", 28: "1.23", 29: "1.24"}
"""The first release with each opset that the oldest onnx we run on lacks."""
TWO_BIT_TYPES = (25, 26)
"""The codes of uint2 and int2, the only element types of ours that it lacks."""
TWO_BIT_OPSET = 25


def upgrade_for_opset(opset: int) -> str:
    """A sentence to append to an error, or nothing if the installed onnx has this opset."""
    if opset <= defs.onnx_opset_version():
        return ""
    needed = f">={_RELEASES[opset]}" if opset in _RELEASES else f">{_RELEASES[max(_RELEASES)]}"
    return (
        f" Opset {opset} needs onnx{needed}, and {onnx.__version__} is installed. "
        f"Run: pip install --upgrade 'onnx{needed}'"
    )


def upgrade_for_type(code: int) -> str:
    return upgrade_for_opset(TWO_BIT_OPSET) if code in TWO_BIT_TYPES else ""
