"""Small graphs and the checks that every optimization must pass."""

import numpy as np

from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynncore.ops.products.convolution import Conv

SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def given(*shape, dtype=DType.F32, name="x", scale=None, zero=0):
    return Value(TensorType(dtype, shape, None if scale is None else Quantization(scale, zero)), name)


def weights(*shape, seed=0, name=None, dtype=np.float32):
    return constant(np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype), name)


def number(value, dtype=np.float32):
    return constant(np.array(value, dtype))


def conv(x, *constants, padding="valid", name="c", **options):
    return Conv((1, 1), (1, 1), padding, **options)(x, *(constants or [weights(4, 3, 3, 3)]), name=name)


def graph_of(outputs):
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return Graph({f"y{position}": value for position, value in enumerate(outputs)})


def random_feeds(graph, seed, specials=False):
    rng = np.random.default_rng(seed)
    feeds = {}
    for name, value in graph.inputs.items():
        shape = [
            size
            if isinstance(size, int)
            else resolve(size, {s.name: 64 if s.name != "N" else 2 for s in size.free})
            for size in value.shape
        ]
        if value.dtype.is_float:
            data = rng.normal(0, 2, shape)
            if specials:
                data.flat[rng.choice(data.size, min(data.size, 5), replace=False)] = SPECIALS[: data.size]
        else:
            low, high = value.dtype.limits
            data = rng.integers(max(low, -1000), min(high, 1000), shape, endpoint=True)
        feeds[name] = data.astype(value.dtype.numpy)
    return feeds


def assert_agree(expected, found, steps=0, tolerance=1e-5):
    """Floats agree closely, with NaN and infinities in the same places, and integers within `steps`."""
    assert list(found) == list(expected)
    for name, wanted in expected.items():
        assert (found[name].dtype, found[name].shape) == (wanted.dtype, wanted.shape)
        got, reference = found[name].astype(np.float64), wanted.astype(np.float64)
        if DType.of(wanted.dtype).is_float:
            slack = tolerance * np.abs(reference[np.isfinite(reference)]).max(initial=1)
            np.testing.assert_allclose(got, reference, rtol=tolerance, atol=slack, err_msg=name)
        else:
            np.testing.assert_allclose(got, reference, rtol=0, atol=steps, err_msg=name)


def assert_same_results(before, after, feeds, **limits):
    assert_agree(evaluate(before, feeds), evaluate(after, feeds), **limits)


def assert_accounted_for(history):
    """Every optimized node leads back to authored ones, and every authored node has a fate."""
    authored, optimized = history.authored, history.graph
    assert list(optimized.inputs.items()) == list(authored.inputs.items())
    assert {n: v.type for n, v in optimized.outputs.items()} == {
        n: v.type for n, v in authored.outputs.items()
    }
    assert list(history.fates) == list(authored.nodes)
    for node in optimized.nodes:
        assert node.origins and set(node.origins) <= history.fates.keys()
    for node, fate in history.fates.items():
        assert authored.node_names[node] in history.account(node)
        if fate.kind in ("kept", "merged"):
            assert fate.node in optimized.node_names and node in fate.node.origins
            assert (len(fate.node.origins) > 1) == (fate.kind == "merged")
        else:
            assert fate.node is None and fate.step in history.steps
    for refusal in history.refusals:
        assert refusal.nodes and set(refusal.nodes) <= history.fates.keys()
