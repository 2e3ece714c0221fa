"""The debugger on branches, loops, sizes that come from data, and operators that cannot run."""

import numpy as np
import pytest
from onnx import parser

import ynnviz as yv


def model(text):
    return yv.load(parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "custom": 1]>{text}'))


def branching(inner="Sqrt"):
    return model(f"""g (float[3] x, bool flag) => (float[3] y) {{
        shifted = Neg(x)
        [choice] chosen = If(flag) <
            then_branch = a () => (float[3] p) {{ [root] r = {inner}(shifted)  p = Tanh(r) }},
            else_branch = b () => (float[3] q) {{ q = Abs(shifted) }}>
        y = Exp(chosen) }}""")


def looping():
    return model("""g (float[2] x, int64 n) => (float[2] y) {
        go = Constant<value = bool {1}>()
        [again] last = Loop(n, go, x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t) {
            d = Identity(c)  [double] u = Add(s, s)  t = Neg(u) }>
        y = Abs(last) }""")


def selecting(before="Identity"):
    return model(f"""g (float[6] x) => (float[n] y) {{
        zero = Constant<value = float {{0}}>()
        [prepare] prepared = {before}(x)
        keep = Greater(prepared, zero)
        kept = Compress(prepared, keep)
        root = Sqrt(kept)
        y = Tanh(root) }}""")


CASES = [
    (branching, {"x": [-1, -4, -9], "flag": True}),
    (looping, {"x": [1, 2], "n": 3}),
    (selecting, {"x": [1, -2, 4, -1, 9, 0]}),
]


@pytest.mark.parametrize(("build", "feeds"), CASES)
def test_every_tensor_is_shown_explained_and_compared(build, feeds):
    graph = build()
    runtime, expected = graph.compile(), graph.inspect(feeds)
    for tensors in (graph.inspect(feeds), runtime.inspect(feeds)):
        for name in reversed(list(tensors)):
            np.testing.assert_allclose(tensors[name], expected[name], 1e-5)
            explanation = tensors.explain(name, (0,) * tensors[name].ndim)
            assert explanation.value == pytest.approx(tensors[name].flat[0], 1e-5)
            explanation.draw()
    np.testing.assert_allclose(graph.step(feeds).finish()["y"], expected["y"])
    for other in (build(), graph.optimize().graph, runtime, "onnxruntime"):
        assert yv.compare(graph, other, feeds).culprit is None


def test_a_nan_is_followed_into_the_branch_that_made_it():
    tensors = branching().inspect(x=[-1, 4, -9], flag=True)
    assert tensors.explain_nonfinite().name == "chosen"
    inside = tensors.inside("choice")
    cause = inside.explain_nonfinite()
    assert (cause.tensor.producer.operator.label, cause.operands["shifted"].values.tolist()) == ("sqrt", [-4])


def test_any_iteration_of_a_loop_can_be_inspected():
    tensors = looping().inspect(x=[1, 2], n=3)
    doubled = [tensors.inside("again", iteration)["double"].tolist() for iteration in (0, 1, -1, -3)]
    assert doubled == [[2, 4], [-4, -8], [8, 16], [2, 4]]
    for name, iteration, message in (("again", 3, "3 times"), ("again", 0.5, "whole"), ("y", 0, "no branch")):
        with pytest.raises(yv.ArgumentError, match=message):
            tensors.inside(name, iteration)


def test_a_fault_in_a_body_is_charged_to_its_branch():
    result = yv.compare(branching(), branching("Log"), CASES[0][1])
    assert result.suspects == ["chosen"]


def test_a_fault_that_changes_a_size_is_found_where_it_enters():
    result = yv.compare(selecting("Tanh"), selecting("Abs"), CASES[2][1])
    assert (result.suspects, result.worst, result.error) == (["prepared"], "prepared", np.inf)
    assert "differ in size" in result.draw().html


def test_an_unknown_operator_blocks_only_what_depends_on_it():
    graph = model("""g (float[2] x) => (float[2] y, float[2] z) {
        a = Neg(x)  b = custom.Mystery(a)  y = Exp(b)  z = Abs(a) }""")
    tensors = graph.inspect(x=[1, -2])
    assert (list(tensors), "b" in tensors, tensors["z"].tolist()) == (["x", "a", "z"], False, [1, 2])
    assert "2 more results" in tensors.draw().html
    assert graph.explain("a", 0, x=[1, -2]).value == -1
    paused = graph.step(x=[1, -2]).run_to("z")
    for attempt in (lambda: tensors["y"], paused.finish, lambda: graph.explain("y", 0, x=[1, -2])):
        with pytest.raises(yv.UnsupportedError, match="Mystery"):
            attempt()
