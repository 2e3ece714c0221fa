"""A glass-box neural-network runtime for Jupyter.

>>> x = yv.input("x", ("N", 4))
>>> graph = yv.Graph(y=(x * 2).relu())
>>> graph.compile().run(x=[[1, -2, 3, -4]])["y"]
array([[2., 0., 6., 0.]], dtype=float32)
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from ynnviz.api.graph.graph import Graph, load
from ynnviz.api.tensor.quantized_weights import quantize_weights
from ynnviz.api.tensor.tensor import (
    Tensor,
    concatenate,
    constant,
    einsum,
    input,
    iota,
    matmul,
    maximum,
    minimum,
    stack,
    where,
)

if TYPE_CHECKING:
    from ynnviz import zoo
    from ynnviz.api import device
    from ynnviz.api.decoding.decoder import Decoder
    from ynnviz.api.expr import expr
    from ynnviz.api.expr.computing import compute, reduce_axis, reducer, scan
    from ynnviz.api.graph.comparing import compare, detect_conventions
    from ynnviz.api.graph.registry import Registry
    from ynnviz.api.results.history import History
    from ynnviz.api.results.profile import Profile
    from ynnviz.api.results.runtime import Runtime, Workspace, weights_cache
    from ynnviz.api.results.schedule import Schedule
    from ynnviz.api.results.trials import compare_schedules, sweep
    from ynnviz.views.graph.sparsity import SparsityReport

__all__ = [
    "ArgumentError", "DTypeError", "Decoder", "Error", "FormatError", "Graph", "History", "Profile",
    "Registry", "RunError", "Runtime", "Schedule", "ScheduleError", "ShapeError", "SparsityReport", "Tensor",
    "UnsupportedError", "Workspace", "compare", "compare_schedules", "compute", "concatenate", "constant",
    "detect_conventions", "device", "einsum", "expr", "input", "iota", "load", "matmul", "maximum", "minimum",
    "quantize_weights", "reduce_axis", "reducer", "scan", "stack", "sweep", "weights_cache", "where", "zoo",
]  # fmt: skip

# What only type checkers import above is imported on first use, which keeps `import ynnviz` quick.
_MODULES = {"zoo": "ynnviz.zoo", "device": "ynnviz.api.device", "expr": "ynnviz.api.expr.expr"}
_HOMES = {
    "ynnviz.api.decoding.decoder": ("Decoder",),
    "ynnviz.api.graph.comparing": ("compare", "detect_conventions"),
    "ynnviz.api.expr.computing": ("compute", "reduce_axis", "reducer", "scan"),
    "ynnviz.api.results.history": ("History",),
    "ynnviz.api.results.profile": ("Profile",),
    "ynnviz.api.graph.registry": ("Registry",),
    "ynnviz.api.results.runtime": ("Runtime", "Workspace", "weights_cache"),
    "ynnviz.api.results.schedule": ("Schedule",),
    "ynnviz.api.results.trials": ("compare_schedules", "sweep"),
    "ynnviz.views.graph.sparsity": ("SparsityReport",),
}


def _import_on_first_use(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'ynnviz' has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker that saw it would accept any misspelt name.
    __getattr__ = _import_on_first_use


def __dir__() -> list[str]:
    return __all__
