"""A glass-box neural-network runtime for Jupyter.

>>> x = yv.input("x", ("N", 4))
>>> graph = yv.Graph(y=(x * 2).relu())
>>> graph.compile().run(x=[[1, -2, 3, -4]])["y"]
array([[2., 0., 6., 0.]], dtype=float32)
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ynncore.errors import (
    ArgumentError,
    DTypeError,
    Error,
    FormatError,
    RunError,
    ScheduleError,
    ShapeError,
    UnsupportedError,
)
from ynnviz.builder.graph import Graph, load
from ynnviz.builder.quantized import quantize_weights
from ynnviz.builder.tensor import (
    Tensor,
    concatenate,
    constant,
    input,
    iota,
    matmul,
    maximum,
    minimum,
    stack,
    where,
)

__all__ = [
    "ArgumentError", "DTypeError", "Error", "FormatError", "Graph", "RunError", "ScheduleError", "ShapeError",
    "Tensor", "UnsupportedError", "concatenate", "constant", "input", "iota", "load", "matmul", "maximum",
    "minimum", "quantize_weights", "stack", "where",
]  # fmt: skip

# The rest is imported on first use, which keeps `import ynnviz` quick.
_MODULES = {"zoo": "ynnviz.zoo", "device": "ynnviz.builder.device", "expr": "ynnviz.builder.expr"}
_HOMES = {
    "ynnviz.builder.comparing": ("compare", "detect_conventions"),
    "ynnviz.builder.computing": ("compute", "reduce_axis", "reducer", "scan"),
    "ynnviz.builder.optimizing": ("History",),
    "ynnviz.builder.profile": ("Profile",),
    "ynnviz.builder.registry": ("Registry",),
    "ynnviz.builder.runtime": ("Runtime", "Workspace", "weights_cache"),
    "ynnviz.builder.schedule": ("Schedule",),
    "ynnviz.builder.trials": ("compare_schedules", "sweep"),
    "ynnviz.views.sparsity": ("SparsityReport",),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'ynnviz' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, *(name for names in _HOMES.values() for name in names)])
