"""Seeded random graphs over every operator and type, tame enough to compare two ways of running them.

Two runs may round differently, so each tensor is marked as exact or not. Only exact ones are compared,
rounded, ranked or widened, where a last-bit difference would become a large one.
"""

import math
from dataclasses import dataclass

import numpy as np

import ynnviz as yv
from tests import random_steps
from ynncore.errors import ShapeError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynnviz.api.tensor import tensor

FLOATS = ("f32", "f64", "f16", "bf16")
INTEGERS = ("int8", "uint8", "i16", "u16", "i32", "u32", "i64", "u64")
ALL_TYPES = (*FLOATS, *INTEGERS, "bool", "f8e4m3", "f8e5m2", "int4", "uint4", "int2", "uint2", "quantized")

_SIZES = (1, 2, 3, 5, 7, 9, 11, 13)
_CHANNELS = (1, 3, 4, 5, 8, 12, 17, 19, 35)
_MOST_ELEMENTS = 30_000
_LARGEST_FLOAT = 50
_TOLERANCES = {DType.F64: 1e-9, DType.F32: 1e-4, DType.F16: 2e-2, DType.BF16: 1e-1}


@dataclass(frozen=True, eq=False)
class Entry:
    tensor: tensor.Tensor
    exact: bool


class Draws:
    """The random choices that steps make, and the tensors so far."""

    def __init__(self, seed, types):
        self.generator = np.random.default_rng(seed)
        self.quantized = "quantized" in types
        self.types = [DType.of(label) for label in types if label != "quantized"]
        self.entries = []

    def pick(self, *options):
        return options[self.generator.integers(len(options))]

    def between(self, low, high):
        return int(self.generator.integers(low, high + 1))

    def coin(self):
        return self.pick(False, True)

    def data(self, shape, dtype):
        dtype = DType.of(dtype)
        if dtype.is_float:
            return np.asarray(self.generator.standard_normal(shape)).astype(dtype.numpy)
        low, high = dtype.limits
        return np.asarray(self.generator.integers(max(low, -128), min(high, 255) + 1, shape)).astype(
            dtype.numpy
        )

    def axis(self, x):
        return self.between(-x.ndim, x.ndim - 1)

    def axes(self, x):
        return tuple(self.generator.permutation(x.ndim)[: self.between(1, x.ndim)].tolist())

    def partner(self, entry):
        """A second operand that broadcasts against the entry, and is exact if that is."""
        x = entry.tensor
        alike = [
            e.tensor for e in self.entries if e.tensor.value.type == x.value.type and e.exact >= entry.exact
        ]
        if self.between(0, 2):
            return self.pick(*alike)
        shape = [self.pick(size, size, 1) if isinstance(size, int) else 1 for size in x.shape]
        return tensor.constant(self.data(shape[self.between(0, x.ndim) :], x.dtype))


def random_engine_graph(seed, symbolic=False, types=ALL_TYPES, steps=10):
    """An engine graph of about `steps` layers, and feeds for it. `types` are labels from `ALL_TYPES`."""
    draws = Draws(seed, types)
    picture = {"N": draws.between(1, 3), "H": draws.pick(*_SIZES), "W": draws.pick(*_SIZES)}
    feeds = {}
    for name in ("x", "y", "z")[: draws.between(1, 3)]:
        dtype = draws.types[0] if name == "x" and draws.between(0, 2) else draws.pick(*draws.types)
        sizes = [*picture, draws.pick(*_CHANNELS)]
        sizes = sizes if name == "x" else sizes[draws.between(0, 4) :]
        shape = [picture.get(size, size) for size in sizes]
        feeds[name] = draws.data(shape, dtype)
        draws.entries.append(Entry(tensor.input(name, sizes if symbolic else shape, dtype), True))
    inputs = [entry.tensor.value for entry in draws.entries]
    for _ in range(50 * steps):
        if len(draws.entries) >= len(inputs) + steps:
            break
        entry = draws.pick(*draws.entries, *draws.entries[-3:] * 2)
        try:
            made = random_steps.take_step(draws, entry)
        except ShapeError:  # the step does not fit this tensor
            continue
        if made and _is_tame(Graph({str(i): y.value for i, (y, _) in enumerate(made)}, inputs), feeds):
            draws.entries += [Entry(y, exact or not y.value.dtype.is_float) for y, exact in made]
    values = [entry.tensor.value for entry in draws.entries[len(inputs) :]] or inputs
    consumers = Graph({str(i): value for i, value in enumerate(values)}).consumers
    outputs = [value for value in values if not consumers[value] or not draws.between(0, 5)]
    return Graph({f"out{i}": value for i, value in enumerate(outputs)}, inputs), feeds


def _is_tame(graph, feeds):
    shapes = {name: array.shape for name, array in feeds.items()}
    try:
        sizes = bind_sizes(graph, shapes)
    except ShapeError:
        return False
    if any(math.prod(resolve(size, sizes) for size in y.shape) > _MOST_ELEMENTS for y in graph.values):
        return False
    floats = [y for y in evaluate(graph, feeds).values() if DType.of(y.dtype).is_float]
    return all(np.all(abs(y.astype(np.float64)) <= _LARGEST_FLOAT) for y in floats)


def random_graph(seed, symbolic=False, types=ALL_TYPES, steps=10):
    """A `yv.Graph` and feeds for it. With `symbolic`, its batch, height and width are N, H and W."""
    graph, feeds = random_engine_graph(seed, symbolic, types, steps)
    return yv.Graph.of(graph), feeds


def larger_feeds(graph, feeds, seed):
    """Fresh feeds for an engine graph from here, with each symbolic size a little larger."""
    draws = Draws(seed, ())
    sizes = bind_sizes(graph, {name: array.shape for name, array in feeds.items()})
    larger = {name: size + draws.between(1, 3) for name, size in sizes.items()}
    return {
        name: draws.data([resolve(size, larger) for size in x.shape], x.dtype)
        for name, x in graph.inputs.items()
    }


def assert_close(actual, expected):
    """Compare two dicts of outputs: integers exactly, and floats by their type and largest value."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        found = actual[name]
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
        dtype = DType.of(wanted.dtype)
        found, wanted = (array.astype(dtype.arithmetic.numpy) for array in (found, wanted))
        if dtype in _TOLERANCES:
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(found, wanted, 0, _TOLERANCES[dtype] * largest, err_msg=name)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=name)
