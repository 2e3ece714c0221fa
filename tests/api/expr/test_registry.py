import threading
import traceback

import numba
import numpy as np
import onnx.parser
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import assert_same, check, normal
from tests.formats.tflite.writer import ModelWriter

A = normal(3, 4)


def model(nodes, outputs="float[N, 4] y"):
    header = '<ir_version: 9, opset_import: ["": 18, "acme": 1]>'
    return onnx.parser.parse_model(f"{header} g (float[N, 4] x) => ({outputs}) {{ {nodes} }}")


SCALED = model("t = acme.ScaledTanh <alpha = 2.0> (x) y = Relu(t)")


def agrees(graph, *expected, **options):
    assert_same(graph.compile(**options).run(x=A), expected)
    if not options:
        assert_same(graph.evaluate(x=A), expected)


def test_an_unknown_operator_runs_once_it_is_registered():
    with pytest.raises(yv.UnsupportedError, match="ScaledTanh"):
        yv.load(SCALED).compile()
    registry = yv.Registry()

    @registry.define("ScaledTanh")
    def scaled_tanh(x, alpha=1.0):
        return yv.compute(x.shape, lambda *i: alpha * yv.expr.tanh(x[i]))

    expected = np.maximum(2 * np.tanh(A), 0)
    graph = yv.load(SCALED, registry=registry)
    agrees(graph, expected)
    assert len(graph.compile().profile(x=A).kernels) == 1
    assert "alpha 2" in graph.draw().svg
    agrees(yv.load(SCALED), expected, registry=registry)
    check([scaled_tanh(graph.inputs["x"], 3.0), registry["ScaledTanh"](A)], [3 * np.tanh(A), np.tanh(A)], x=A)


def test_a_kernel_decides_the_shapes_that_follow_it():
    source = model("t = acme.Twice(x) s = Shape(t) c = ConstantOfShape(s) y = Add(t, c)", "float[N, ?] y")
    registry = yv.Registry()
    registry.define("Twice", lambda x: yv.concatenate([x, x], 1))
    agrees(yv.load(source, registry=registry), np.tile(A, 2))
    with pytest.raises(yv.ArgumentError, match=r"gives f32\[N,8\].*pass the registry to yv.load"):
        yv.load(source).compile(registry=registry)


def test_attributes_optional_operands_and_several_results():
    nodes = 'y, z = acme.Both <mode = "up", axes = [1, 0], table = float[2] {5, 7}> (x, , x)'
    source, registry = model(nodes, "float[N, 4] y, float[N, 4] z"), yv.Registry()

    def both(x, absent, again, *, mode, axes, table):
        assert (absent, mode, axes) == (None, "up", (1, 0))
        return x + table[0], again * table[1]

    for register in (
        registry.define,
        lambda *given: registry.opaque(*given, shape=lambda x, *_: [x.shape] * 2),
    ):
        register("Both", both)
        agrees(yv.load(source, registry=registry), A + 5, A * 7)
        agrees(yv.load(source), A + 5, A * 7, registry=registry)


def test_an_attribute_that_is_not_declared_is_refused():
    registry = yv.Registry()
    registry.define("ScaledTanh", lambda x: x.tanh())
    with pytest.raises(yv.ArgumentError, match=r"ScaledTanh 't'.*takes \(x\).*'alpha'"):
        yv.load(SCALED, registry=registry)


def test_a_tflite_custom_operator():
    writer = ModelWriter()
    writer.operator("Shift", [writer.input((3, 4), name="x")], [writer.output((3, 4))], custom=b"\x05")
    registry = yv.Registry()
    registry.define("Shift", lambda x, options: x + options[0])
    agrees(yv.load(writer.bytes(), registry=registry), A + 5)


def test_built_in_operators_can_be_swapped():
    x, registry = yv.input("x", (3, 4)), yv.Registry()
    registry.define("relu", lambda x: x.relu() + 1)
    registry.define("softmax", lambda x, **attributes: x * 0)
    inner = yv.Graph(y=x.relu()).function("inner")
    graph = yv.Graph(y=x.relu(name="act"), z=inner(x, name="call"), s=x.softmax(0))
    swapped = np.maximum(A, 0) + 1
    agrees(graph, swapped, swapped, A * 0, registry=registry)
    agrees(registry.apply(graph).fetch("act", "call/y"), swapped, swapped)
    agrees(graph.fetch("y"), np.maximum(A, 0))
    agrees(yv.load(model("y = Relu(x)"), registry=registry), swapped)
    by_onnx_name = yv.Registry()
    by_onnx_name.define("Relu", abs)
    agrees(yv.load(model("y = Relu(x)"), registry=by_onnx_name), abs(A))


def test_a_registry_extends_another():
    base = yv.Registry()
    child = yv.Registry(base)
    base.define("f", lambda x: x + 1)
    base.define("g", lambda x: x + 2)
    child.define("g", lambda x: x + 3)
    x = yv.input("x", (3, 4))
    check(
        [child["f"](x), child["g"](x), base["g"](x), child["exp"](x)], [A + 1, A + 3, A + 2, np.exp(A)], x=A
    )
    assert "conv2d" in child
    assert "f" not in yv.Registry()
    with pytest.raises(yv.ArgumentError, match="Did you mean 'relu'"):
        child["rellu"]
    with pytest.raises(yv.ArgumentError, match=r"must be a yv.Registry, not dict"):
        yv.load(SCALED, registry={})


@pytest.mark.parametrize("kind", ["define", "opaque"])
def test_registering_again_leaves_nothing_stale(kind):
    registry, graphs = yv.Registry(), []
    for factor in (1.0, 5.0):
        getattr(registry, kind)("ScaledTanh", lambda x, alpha, factor=factor: x * factor * alpha)
        graphs.append(yv.load(SCALED, registry=registry))
        agrees(graphs[-1], np.maximum(2 * factor * A, 0))
    agrees(graphs[0], np.maximum(10 * A, 0), registry=registry)
    agrees(graphs[0], np.maximum(2 * A, 0))


def test_opaque_functions_run_between_kernels_on_the_calling_thread():
    registry, calls = yv.Registry(), []

    @registry.opaque("Top", shape=lambda x, k: [(x.shape[0], k)] * 2, dtype=("float32", "int64"))
    def top(a, k=1):
        calls.append(threading.get_ident())
        order = np.argsort(-a, axis=1)[:, :k]
        a.sort(axis=1)
        return a[:, ::-1][:, :k], order

    x = yv.input("x", ("N", 4))
    grown = x.exp()
    values, places = top(grown, k=2)
    expected = [np.sort(A)[:, :1:-1], np.argsort(-A)[:, :2], np.exp(A)]
    check([values.log(), places, grown], expected, x=A)
    assert calls == [threading.get_ident()] * 2
    profile = yv.Graph(y=top(x, name="mine")[0] + 1).compile().profile(x=A)
    assert ["mine"] in [[node.name for node in stage.nodes] for k in profile.kernels for stage in k.stages]


def test_numba_and_numpy_functions_are_opaque_kernels():
    registry = yv.Registry()
    double = registry.opaque("Double", numba.njit(lambda a, by=2.0: a * by))
    x = yv.input("x", (3, 4))
    check(registry.opaque("Sinh", np.sinh)(double(x.T, by=0.5)), np.sinh(A.T / 2), x=A)


def test_an_exception_surfaces_with_its_traceback_and_node():
    registry = yv.Registry()

    def fussy(a):
        if a[0, 0] > 100:
            raise KeyError("too big")
        return a

    graph = yv.Graph(y=registry.opaque("Fussy", fussy)(yv.input("x", (3, 4)) + 1, name="mine") * 2)
    runtime = graph.compile(threads=2)
    for run in (graph.evaluate, runtime.run):
        with pytest.raises(
            yv.RunError, match="Fussy 'mine': its function raised KeyError: 'too big'"
        ) as caught:
            run(x=A + 200)
        assert 'raise KeyError("too big")' in "".join(traceback.format_exception(caught.value))
        assert_same(run(x=A), [2 * A + 2])
    registry.define("ScaledTanh", lambda x, alpha: 1 / 0)
    with pytest.raises(
        yv.RunError, match="ScaledTanh 't': its definition raised ZeroDivisionError"
    ) as caught:
        yv.load(SCALED, registry=registry)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: a[0], r"returned shape \(4,\), but its shape rule gives \(3, 4\)"),
        (lambda a: (a, a), "returned 2 result"),
        (lambda a: None, "not NoneType"),
        (lambda a: a + 0.5, "values that int32 cannot hold"),
    ],
)
def test_wrong_results_are_refused(function, message):
    y = yv.Registry().opaque("F", function, dtype="int32")(yv.input("x", (3, 4)))
    with pytest.raises(yv.RunError, match=message):
        yv.Graph(y=y).compile().run(x=A)


def test_a_python_function_cannot_be_saved_as_onnx(tmp_path):
    graph = yv.Graph(y=yv.Registry().opaque("Sort", np.sort)(yv.input("x", 4)))
    with pytest.raises(yv.UnsupportedError, match=r"Sort.*Python function"):
        graph.save(tmp_path / "m.onnx")
