from xml.etree import ElementTree

import numpy as np
import pytest

import ynnviz as yv
from tests.benchmarks import onnx_networks
from tests.passes.compress.layers import Layers, add, graph, labels, named, picture, relu
from ynncore.graph.node import constant
from ynncore.ir.expr import Symbol
from ynncore.ir.traverse import reads_in
from ynncore.ops.movement.densify import Densify
from ynncore.ops.movement.layout import Pad
from ynncore.ops.movement.shaping import DepthToSpace
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.sparse import SparseConv, compress_rows
from ynncore.passes.driver import optimize
from ynncore.passes.sparse.clusters import find_clusters
from ynncore.passes.sparse.rewrite import sparse_nodes, with_sparse_rows
from ynncore.passes.sparse.roles import Role


def sparsify(graph, asked):
    return with_sparse_rows(graph, sparse_nodes(graph, asked))


def sparse_version(g, asked, fuse=True):
    return yv.Graph.of(sparsify(optimize(g.engine, fuse).graph, asked))


def pointwise(x, weights, name):
    return Conv((1, 1), (1, 1))(x, weights, name=name)


@pytest.mark.parametrize(
    ("channels", "outputs", "size", "density"), [(7, 5, 5, 0.4), (1, 1, 1, 1), (4, 3, 2, 0), (33, 1, 9, 0.2)]
)
def test_sparse_conv_is_the_matrix_product(layers, run, channels, outputs, size, density):
    matrix = layers.random(outputs, channels).data * (layers.rng.random((outputs, channels)) < density)
    x, bias, feeds = layers.input(channels, size), layers.random(outputs), layers.feeds(channels, size)
    g = graph(y=SparseConv(layers.channels_first)(x, *compress_rows(matrix, "w"), bias))
    expected = np.moveaxis(feeds["x"], layers.channel, -1) @ matrix.T + bias.data
    np.testing.assert_allclose(run(g, feeds)["y"], np.moveaxis(expected, -1, layers.channel), atol=1e-5)


def test_a_zero_weight_hides_nan(run):
    rows = compress_rows(np.array([[2, 0], [1, 1]], np.float32), "w")
    g = graph(y=SparseConv()(Layers().input(2, 1, 1), *rows))
    np.testing.assert_array_equal(run(g, {"x": [[[[3, np.nan]]]]})["y"].ravel(), [6, np.nan])


def test_rows_that_point_outside_the_input_fail(run):
    g = graph(y=SparseConv()(Layers().input(2), *compress_rows(np.eye(3, dtype=np.float32), "w")))
    with pytest.raises(yv.Error, match="compressed rows"):
        run(g, Layers().feeds(2))


@pytest.mark.parametrize("fuse", [True, False])
def test_a_pruned_network_runs_sparsely_only_when_asked(layers, fuse):
    g = graph(y=layers.mobile(layers.input(batch=Symbol("N")))).prune(0.8)
    sparse, feeds = sparse_version(g, True, fuse), layers.feeds(batch=3)
    assert [node.name for node in sparse.engine.nodes if isinstance(node.operator, SparseConv)] == [
        "expand",
        "project",
    ]
    assert named(g, "expand") in named(sparse, "expand").origins
    expected = g.evaluate(feeds)["y"]
    np.testing.assert_allclose(sparse.evaluate(feeds)["y"], expected, atol=1e-5)
    assert sparsify(g.engine, None) is sparsify(g.engine, False) is g.engine


@pytest.mark.parametrize("fuse", [True, False])
def test_compiled_sparse_code_matches_dense(layers, fuse):
    g = graph(y=layers.mobile(layers.input(batch=Symbol("N")))).prune(0.8)
    feeds = layers.feeds(batch=3)
    actual = g.compile(threads=2, sparse=True, fuse=fuse).run(feeds)["y"]
    np.testing.assert_allclose(actual, g.evaluate(feeds)["y"], atol=1e-5)


def test_roles_and_leader(layers):
    (cluster,) = graph(y=layers.mobile(layers.input())).sparsity().clusters
    roles = {node.name: role for node, role in cluster.roles.items()}
    assert (roles.pop("stem"), roles.pop("pool")) == (Role.ENTRY, Role.EXIT)
    assert set(roles.values()) == {Role.INTERIOR} and "head" not in roles
    assert (cluster.leader.name, cluster.zeros, cluster.weights) == ("pool", 0, 240)
    assert not cluster.accepted and "not more than two thirds" in cluster.reason


@pytest.mark.parametrize(("zeros", "accepted"), [((36, 12), False), ((36, 13), True), ((25, 24), True)])
def test_two_thirds_rule_is_strict_and_summed_over_the_filters(zeros, accepted):
    layers = Layers()
    y = layers.stem(layers.input())
    for count in zeros:
        y = pointwise(y, constant((np.arange(36) >= count).astype(np.float32).reshape(6, 1, 1, 6)), None)
    (cluster,) = graph(y=layers.pool(y)).sparsity().clusters
    assert (cluster.zeros, cluster.accepted) == (sum(zeros), accepted)


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda n, y: n.depthwise(y, 7), "7×7, not 3×3 or 5×5"),
        (lambda n, y: n.depthwise(y, stride=3), "must both be 1 or 2"),
        (lambda n, y: n.depthwise(y, padding="valid"), "padding is not 1 all round"),
        (lambda n, y: n.depthwise(y, dilation=2), "dilated"),
        (lambda n, y: n.conv(y, 12, 3, groups=6), "multiplier 1"),
        (lambda n, y: n.conv(y, 6, 3), "3×3 on 6 channels"),
        (lambda n, y: n.conv(y, 6, stride=2), "must both be 1"),
        (lambda n, y: add(y, n.random(6, 6)), "more than one axis"),
    ],
)
def test_an_unfit_node_rejects_the_cluster_after_it(layers, middle, reason):
    y = layers.conv(middle(layers, layers.stem(layers.input())), 8, name="last")
    report = graph(y=layers.pool(y)).prune(0.9).sparsity()
    (cluster,) = report.clusters
    assert not cluster.accepted and "conv2d 'last' reads" in cluster.reason and reason in cluster.reason
    assert any(reason in why for why in report.unfit.values())


def test_clusters_must_be_closed(layers):
    inner = layers.conv(layers.stem(layers.input()), 8, name="inner")
    cases = {
        "reads the input 'x'": graph(y=layers.pool(layers.conv(layers.input(), 8))),
        "it has no exit": graph(y=inner),
        "conv2d 'inner' is an output": graph(y=layers.pool(inner), also=inner),
        "relu 'side', which leads to no exit": graph(y=layers.pool(inner), also=relu(inner, name="side")),
    }
    for reason, g in cases.items():
        pruned = g.prune(0.9)
        (cluster,) = pruned.sparsity().clusters
        assert not cluster.accepted and reason in cluster.reason
        assert "sparse_conv" not in labels(sparse_version(pruned, True))


def test_explicit_and_same_padding_count(layers):
    def padded(x):
        return Pad(layers.ordered((0, 0), (1, 1), (1, 1), (0, 0)))(x)

    y = layers.depthwise(padded(layers.stem(padded(layers.input()), padding="valid")), padding="valid")
    y = layers.conv(layers.depthwise(y, 5, stride=2, padding="same"), 8)
    g = graph(y=DepthToSpace(2, layers.channels_first)(y)).prune(0.9)
    assert [cluster.accepted for cluster in find_clusters(g.engine).clusters if cluster.filters] == [True]


def test_a_pool_inside_a_cluster_is_interior():
    layers = Layers()
    x = yv.Tensor(layers.stem(layers.input()))
    gate = x.mean((1, 2), keepdims=True).conv2d(6, 1).sigmoid()
    (cluster,) = yv.Graph(y=(x * gate).mean((1, 2))).prune(0.9).sparsity().clusters
    assert cluster.accepted and list(cluster.roles.values()).count(Role.EXIT) == 1


def test_by_default_only_filters_stored_as_sparse_run_sparsely():
    layers, weights = Layers(), constant(np.eye(6, dtype=np.float32).reshape(6, 1, 1, 6))
    y = pointwise(pointwise(layers.stem(layers.input()), Densify()(weights), "stored"), weights, "plain")
    sparse = sparse_version(graph(y=layers.pool(y)), None)
    assert [named(sparse, name).operator.label for name in ("stored", "plain")] == ["sparse_conv", "conv2d"]


def test_the_published_sparse_face_detector(models):
    g = yv.load(models / "face_full_sparse.tflite")
    (cluster,) = g.sparsity().clusters
    assert cluster.accepted
    runtime = g.compile(threads=2)
    assert labels(sparse_version(g, None)).count("sparse_conv") == 46
    reads = [reads_in(stage.body) for stage in runtime.engine.schedule.stages.values()]
    assert sum(any(read.source.name.endswith(".columns") for read in each) for each in reads) == 46
    feeds = dict.fromkeys(g.inputs, picture(models, "grace_hopper.bmp", 192) / 127.5 - 1)
    actual, dense = runtime.run(feeds), g.evaluate(feeds)
    for name, expected in dense.items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-4 * np.abs(expected).max())
    scores = min(actual.values(), key=np.size)
    assert 1 / (1 + np.exp(-scores.max())) == pytest.approx(0.871, abs=2e-3)


def test_a_pruned_mobilenet_v2_is_one_accepted_cluster():
    for g in (yv.zoo.mobilenet_v2(size="S", width=0.35), yv.load(onnx_networks.mobilenet_v2(32, 0.35))):
        (cluster,) = g.prune(0.9).sparsity().clusters
        assert cluster.accepted and len(cluster.filters) == 34


def test_the_drawing_gives_shares_and_verdict(layers):
    report = graph(y=layers.mobile(layers.input())).prune(0.75).sparsity()
    text = " ".join(ElementTree.fromstring(report.picture.svg).itertext())
    assert "entry" in text and "leader of cluster 1: 75% zeros, accepted" in text
    assert "180 of the 240 weights" in report._repr_mimebundle_()["text/html"]
    assert "compile(sparse=True)" in repr(report)
