"""What a comparison costs the outputs, why, and how it is mended."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ynnviz as yv
from tests.debug import faults
from tests.debug.networks import FILTERS, SAMPLES, damaged, network
from tests.debug.published import samples_for
from ynncore.graph.node import constant
from ynncore.graph.quantization import Quantization
from ynncore.ops.quantized.rounding import Relabel
from ynnviz.debug.run import blocks
from ynnviz.views.markup import escape


def test_the_worst_layer_is_the_costliest_and_the_culprit_the_first():
    def branches(faint, loud):
        x = yv.input("x", (4,))
        return yv.Graph(y=x.multiply(faint, name="faint").tanh() * 1e-2 + x.multiply(loud, name="loud"))

    x = np.float32([0.1, -0.2, 0.3, 0.4])
    result = yv.compare(branches(1, 1), branches(2, 1.1), {"x": x})
    assert (result.culprit, result.worst) == ("faint", "loud")
    assert result["faint"].own > 5 * result["loud"].own
    size = np.linalg.norm(np.tanh(x) * 1e-2 + x)
    expected = {"loud": np.linalg.norm(0.1 * x), "faint": np.linalg.norm(np.tanh(2 * x) - np.tanh(x)) * 1e-2}
    assert result.costs == pytest.approx({name: cost / size for name, cost in expected.items()}, 1e-3)
    assert "'loud' accounts for 99%" in result.summary
    assert "The first fault is in 'faint'" in result.summary
    assert yv.compare(branches(1, 1), branches(1, 1), {"x": x}).worst is None


def test_reasons_name_what_differs():
    x, sample = yv.input("x", (2, 4)), {"x": np.linspace(-1, 1, 8).reshape(2, 4)}

    def why(first, second):
        return yv.compare(yv.Graph(y=first), yv.Graph(y=second), sample).why("y")

    assert why(x.sin(), x.exp()).startswith("Different operators. The first graph computes sin")
    assert "Use epsilon 1e-05" in why(x.layer_norm(), x.layer_norm(epsilon=0.1))
    assert why(x.sin(), x.sin().quantize(0.01).dequantize()).startswith("Rounding. The levels are 0.01 apart")


def three_faults():
    graph = network().quantize(SAMPLES)

    def plant(graph, name, build):
        node = graph.engine.lookup.node(name, "test")
        return faults.changed(graph, node, lambda *inputs: build(node.operator, *inputs))

    def clip(operator, *inputs):
        narrow = Quantization(operator.output.scale / 5, operator.output.zero_point)
        return replace(operator, output=narrow)(*inputs)

    def shift(operator, *inputs):
        return Relabel(Quantization(operator.output.scale, operator.output.zero_point + 40))(
            operator(*inputs)
        )

    def shuffle(operator, x, weights, *rest):
        return operator(x, constant(weights.data[:, ::-1], None, weights.type.quantization), *rest)

    return plant(plant(plant(graph, "conv0", clip), "conv1", shift), "conv2", shuffle)


def test_repair_mends_three_unlike_faults():
    result = yv.compare(network(), three_faults(), SAMPLES)
    mended = result.repair()
    assert [step.cause for step in mended.steps] == ["clipped range", "wrong zero point", "wrong weights"]
    again = yv.compare(network(), mended, SAMPLES)
    assert (again.culprit, mended.remaining) == (None, [])
    assert (mended.before, mended.after) == pytest.approx((result.error, again.error))
    assert mended.after < 0.02 < 0.3 < mended.before
    assert "no fault remains" in mended._repr_mimebundle_()["text/html"]
    assert type(mended.optimize().graph) is yv.Graph
    assert pickle.loads(pickle.dumps(mended)).after == mended.after


def test_repair_leaves_what_it_cannot_mend():
    x = yv.input("x", (1, 8, 8, 3))
    mended = yv.compare(yv.Graph(y=x.sin(name="f") + 1), yv.Graph(y=x.exp(name="f") + 1), SAMPLES).repair()
    assert (mended.steps, mended.remaining, mended.after) == ((), ["f"], mended.before)


def test_a_remedy_that_makes_the_outputs_worse_is_not_recommended(models):
    a, b = (yv.load(models / f"vww_{kind}.tflite") for kind in ("f32", "int8"))
    planes = (np.asarray(Image.open(models / "samples" / name)) for name in ("person.bmp", "no_person.bmp"))
    samples = [
        dict.fromkeys(a.inputs, np.dstack([plane.view(np.int8) + 128.0] * 3) / 255) for plane in planes
    ]
    result = yv.compare(a, b, samples)
    found = result.diagnosis
    assert (found.cause, found.recommended, found.graph.engine) == ("clipped range", False, b.engine)
    assert found.remedy.startswith("Leave it as it is")


@pytest.mark.parametrize(
    "files", [("resnet8_f32.tflite", "resnet8_int8.tflite"), ("micro_kws_f32.onnx", "micro_kws_qdq.onnx")]
)
def test_the_page_names_the_worst_layer_and_a_reason_for_each_flagged_one(models, files):
    a, b = (yv.load(models / file) for file in files)
    result = yv.compare(a, b, samples_for(models, files[0], a, 2))
    page = result.draw().html
    assert escape(f"Worst is '{result.worst}'") in page
    assert all(escape(result.why(name)) in page for name in (result.worst, *result.suspects))


def test_machine_code_gives_the_findings_that_numpy_does(monkeypatch):
    def sized(filters):
        y = yv.input("x", (1, "H", 8, 3)).conv2d(filters[0], bias=False, stride=2, padding="same", name="a")
        return yv.Graph(y=y.conv2d(filters[1], bias=False, padding="same", name="b"))

    sides = sized(FILTERS), sized(damaged(1))
    slow = yv.compare(*sides, SAMPLES)
    assert not any(slow.sides.compiler._compiled.values())
    monkeypatch.setattr(blocks, "COMPILE_NS", 0)
    fast = yv.compare(*sides, SAMPLES)
    assert [bool(code) for code in fast.sides.compiler._compiled.values()] == [True] * 4
    assert fast.culprit == slow.culprit
    assert [x.own for x in fast.layers] == pytest.approx([x.own for x in slow.layers], 1e-4)


def test_the_search_takes_a_metric():
    gains = np.float32([200, *[1] * 7])
    graph = network([FILTERS[0], FILTERS[1] * gains[:, None, None, None], FILTERS[2] / gains])

    def same_order(expected, actual):
        return np.argsort(expected["y"]) == np.argsort(actual["y"])

    def agreement(other):
        return np.mean([same_order(graph.evaluate(sample), other.evaluate(sample)) for sample in SAMPLES])

    found = graph.keep_in_float(SAMPLES, 0.1, metric=same_order, timed=False)
    assert (
        agreement(graph.quantize(SAMPLES)) < 0.9 <= agreement(found.graph) == pytest.approx(1 - found.error)
    )
    assert "conv0" not in found.keep
    for budget, metric, message in [
        (0.9, same_order, r"give 0\.1"),
        (0, lambda y: y, "two dicts"),
        (0, 3, "function"),
    ]:
        with pytest.raises(yv.ArgumentError, match=message):
            graph.keep_in_float(SAMPLES, budget, metric=metric, timed=False)
