import numpy as np
import pytest

import ynnviz as yv
from tests.passes.compress.layers import Layers, graph, named
from ynncore.graph.node import constant
from ynncore.ir.types import DType
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Dense
from ynncore.ops.quantized.convert import Dequantize
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.ops.quantized.parameters import quantize_constant
from ynncore.passes.stored_weights import contents


def weights_of(g, name):
    return contents(named(g, name).inputs[1])


@pytest.mark.parametrize("share", [0, 0.5, 0.9, 1])
def test_the_smallest_weights_go_and_the_rest_stay(layers, share):
    g = graph(y=layers.mobile(layers.input()))
    pruned = g.prune(share)
    for name in ("stem", "expand", "project", "head"):
        before, after = weights_of(g, name), weights_of(pruned, name)
        rank = np.abs(before).argsort(None).argsort().reshape(before.shape)
        np.testing.assert_array_equal(after, np.where(rank < round(share * before.size), 0, before))
        assert before.all() and named(pruned, name).origins == (named(g, name),)
    assert weights_of(pruned, "depthwise").all()
    assert sorted(pruned.engine.value_names.values()) == sorted(g.engine.value_names.values())


def test_choosing_layers(layers):
    pruned = graph(y=layers.mobile(layers.input())).prune(0.5, keep="expand", pointwise_only=True)
    whole = [name for name in ("stem", "expand", "project", "head") if weights_of(pruned, name).all()]
    assert whole == ["stem", "expand", "head"]


def test_a_kept_layer_keeps_weights_that_it_shares():
    layers = Layers()
    weights = layers.random(3, 3)
    pruned = graph(y=Dense()(Dense()(layers.input(), weights, name="a"), weights, name="b")).prune(
        1, keep=["b"]
    )
    assert not weights_of(pruned, "a").any() and weights_of(pruned, "b").all()


def test_quantized_weights_are_set_to_their_zero_point():
    layers = Layers()
    q = quantize_constant(layers.random(4, 1, 1, 3).data + 1, DType.U8, symmetric=False)
    scale, zero = q.type.quantization.scale, q.type.quantization.zero_point.astype(np.uint8)
    for real in (Dequantize()(q), DequantizeLinear(axis=0)(*map(constant, (q.data, scale, zero)))):
        pruned = graph(y=Conv((1, 1), (1, 1))(layers.input(), real, name="conv")).prune(0.5)
        before = contents(real)
        expected = np.where(np.abs(before) > np.median(np.abs(before)), before, 0)
        np.testing.assert_array_equal(weights_of(pruned, "conv"), expected)


@pytest.mark.parametrize("share", [-0.1, 90, float("nan"), "half", None])
def test_a_wrong_share_is_refused(share):
    with pytest.raises(yv.Error, match=r"prune: .*(from 0 to 1|a number)"):
        graph(y=Layers().stem(Layers().input())).prune(share)


def test_a_graph_without_weights_is_refused():
    with pytest.raises(yv.Error, match="nothing to prune"):
        graph(y=Layers().pool(Layers().input())).prune(0.5)


def test_layers_inside_functions_are_pruned_unless_their_call_is_kept():
    x = yv.input("x", (1, 8))
    block = yv.Graph(y=x.dense(8, name="hidden").relu()).function("block")
    pruned = yv.Graph(y=block(block(x, name="first"), name="second").dense(2)).prune(0.5, keep="second")
    assert (weights_of(pruned, "first/hidden") == 0).mean() == 0.5
    assert weights_of(pruned, "second/hidden").all()
