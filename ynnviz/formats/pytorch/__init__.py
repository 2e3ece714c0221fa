"""PyTorch modules and exported programs, which come in through PyTorch's own ONNX exporter.

`importing.import_torch` is the way in. Only this package imports torch, and only a PyTorch source loads it.
"""

from __future__ import annotations

import sys


def is_torch_source(source: object) -> bool:
    """Whoever holds a module has imported torch, so asking never does."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, (torch.nn.Module, torch.export.ExportedProgram))
