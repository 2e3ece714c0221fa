"""What this machine can do, as the compiler's own code measures it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant
from ynncore.ir.expr import Op
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.linear import Dense
from ynncore.runtime.executable import Executable
from ynncore.runtime.runtime import Runtime, thread_count
from ynncore.schedule.schedule import make_schedule
from ynncore.timer import time_in_turns

_PRODUCT = (3072, 256, 256)
"""Rows, inputs and outputs of a product whose weights stay in the cache."""
_STREAMED = 1 << 24
"""Floats in each of three arrays: 192 MiB in all, which is more than a process gets of any cache."""
_TIMED_NS = 150_000_000


@dataclass(frozen=True)
class Limits:
    """The fp32 multiply-add peak, with each as two FLOPs, and the bytes that stream to and from memory."""

    flops_per_s: float
    bytes_per_s: float


def measure(threads: int | None = None) -> Limits:
    """The best of several runs of a large product and of a large sum, found once for each thread count."""
    return _measured(thread_count(threads))


@cache
def _measured(threads: int) -> Limits:
    rows, inputs, outputs = _PRODUCT
    product = Dense()(_input("x", rows, inputs), constant(np.ones((outputs, inputs), np.float32)))
    total = Math(Op.ADD)(_input("a", _STREAMED), _input("b", _STREAMED))
    return Limits(
        2 * rows * inputs * outputs / _quickest(product, threads),
        3 * 4 * _STREAMED / _quickest(total, threads),
    )


def _input(name: str, *shape: int) -> Value:
    return Value(TensorType(DType.F32, shape), name)


def _quickest(result: Value, threads: int) -> float:
    graph = Graph({"y": result})
    runtime = Runtime(Executable(make_schedule(graph)), threads)
    shapes = {name: [resolve(size, {}) for size in value.shape] for name, value in graph.inputs.items()}
    runtime.setup({name: np.ones(shape, np.float32) for name, shape in shapes.items()})
    (times,) = time_in_turns([runtime.invoke], _TIMED_NS)
    return min(times) / 1e9
