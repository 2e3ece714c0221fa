import numpy as np
import onnx
import onnxruntime
import pytest

import ynnviz as yv
from tests.debug.networks import FILTERS, SAMPLES, damaged, network
from tests.debug.published import samples_for
from ynncore.ops.quantized.parameters import quantize_constant
from ynncore.text import byte_size
from ynnviz.cli import main
from ynnviz.debug.compare.layers import WEIGHTED, kind_of


def channels_first(filters):
    nodes, weights, last = [], [], "image"
    for n, data in enumerate(filters):
        weights.append(onnx.numpy_helper.from_array(data.transpose(0, 3, 1, 2), f"w{n}"))
        nodes.append(onnx.helper.make_node("Conv", [last, f"w{n}"], [f"t{n}"], pads=[1] * 4))
        nodes.append(onnx.helper.make_node("Relu", [f"t{n}"], [last := f"r{n}"]))
    nodes.append(onnx.helper.make_node("GlobalAveragePool", [last], ["out"]))
    ends = [
        [onnx.helper.make_tensor_value_info(name, 1, shape)]
        for name, shape in (("image", (1, 3, 8, 8)), ("out", (1, 8, 1, 1)))
    ]
    graph = onnx.helper.make_graph(nodes, "g", *ends, weights)
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)])


def test_errors_are_those_that_numpy_finds():
    a, b = network(), network(damaged(1))
    result = yv.compare(a, b, SAMPLES)
    ours, theirs = (np.stack([g.inspect(s)["conv2"] for s in SAMPLES]).reshape(-1, 8) for g in (a, b))
    last = result["conv2"]
    assert last.accumulated == pytest.approx(np.linalg.norm(ours - theirs) / np.linalg.norm(ours), 1e-4)
    by_channel = np.linalg.norm(ours - theirs, axis=0) / np.linalg.norm(ours, axis=0)
    np.testing.assert_allclose(last.accumulated_by_channel, by_channel, 1e-4)
    assert last.own == 0
    assert np.flatnonzero(result["conv1"].own_by_channel).tolist() == [2]
    assert (result.culprit, result.suspects) == ("conv1", ["conv1"])
    assert yv.compare(a, b, SAMPLES, tolerance=0.9).culprit is None


@pytest.mark.parametrize("layer", [None, 0, 1, 2])
def test_another_export_aligns_across_names_and_layouts(layer):
    result = yv.compare(
        network(), yv.load(channels_first(FILTERS if layer is None else damaged(layer))), SAMPLES
    )
    assert [result[f"conv{n}"].other for n in range(3)] == ["t0", "t1", "t2"]
    assert result.culprit == (None if layer is None else f"conv{layer}")
    assert layer is None or result.diagnosis.cause == "wrong weights"


def test_one_bad_weight_is_found_under_int8_noise():
    faulty = network(damaged(1, 0.2)).quantize(SAMPLES)
    result = yv.compare(network(), faulty, SAMPLES)
    assert (result.culprit, result.diagnosis.cause) == ("conv1", "wrong weights")


def test_faults_folded_into_the_first_filter():
    for first, cause in (
        (FILTERS[0][..., ::-1], "swapped channel order"),
        (FILTERS[0] * 255, "wrong input scaling"),
    ):
        result = yv.compare(network(), network([first, *FILTERS[1:]]), SAMPLES)
        assert (result.culprit, result.diagnosis.cause) == ("conv0", cause)
        assert result.diagnosis.output_after < 1e-5 < result.diagnosis.output_before


def test_scaling_that_one_graph_folds_into_its_weights_is_no_fault():
    folded = network([FILTERS[0] * 4, *FILTERS[1:]], "other")
    assert yv.compare(folded, network(prepare=lambda x: x * 4), SAMPLES).culprit is None
    assert yv.compare(network(prepare=lambda x: x * 4), folded, SAMPLES).culprit is None


def test_no_cause_is_stated_without_a_remedy_that_works():
    x = yv.input("x", (1, 8, 8, 3))
    result = yv.compare(yv.Graph(y=x.sin(name="f") + 1), yv.Graph(y=x.exp(name="f") + 1), SAMPLES)
    assert (result.culprit, result.diagnosis) == ("f", None)


@pytest.mark.parametrize("shared_upstream", [False, True])
def test_the_concatenation_is_named_although_the_cosine_stays_near_one(shared_upstream):
    x, step = yv.input("x", (1, 50, 4)), 640 / 255
    boxes, scores = x.multiply(640, name="boxes"), x[..., :1].sqrt(name="scores")
    exact = yv.concatenate([boxes, scores], -1, name="joined")
    pieces = boxes.quantize(step, -128), scores.quantize(step if shared_upstream else 1 / 255, -128)
    joined = pieces[0].in_integers(
        lambda *both: yv.concatenate(both, -1), pieces[1], scale=step, zero_point=-128, name="joined"
    )
    samples = [{"x": np.random.default_rng(0).uniform(0, 1, (1, 50, 4))}]
    result = yv.compare(yv.Graph(joined=exact), yv.Graph(joined=joined.dequantize()), samples)
    assert result["joined"].cosine > 0.9999
    assert (result.culprit, result.diagnosis.cause) == ("joined", "one scale for unlike ranges")
    assert result.diagnosis.output_after < 0.01 < 0.9 < result.diagnosis.output_before


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("resnet8_f32.tflite", "resnet8_int8.tflite"),
        ("vww_f32.tflite", "vww_int8.tflite"),
        ("micro_kws_f32.onnx", "micro_kws_qdq.onnx"),
    ],
)
def test_published_pairs_align(models, first, second):
    a, b = yv.load(models / first), yv.load(models / second)
    samples = samples_for(models, first, a, 2)
    result = yv.compare(a, b, samples)
    for graph, side in ((a, "nodes"), (b, "other_nodes")):
        counts = [sum(kind_of(node) in WEIGHTED for node in getattr(layer, side)) for layer in result.layers]
        assert max(counts) == 1
        assert sum(counts) == sum(kind_of(node) in WEIGHTED for node in graph.engine.nodes)
    assert np.median([layer.own for layer in result.layers]) < 0.03
    levels = [dict(zip(b.inputs, s.values(), strict=True)) for s in samples] if "qdq" in second else None
    if levels:
        assert yv.compare(b, b.optimize().graph, levels).culprit is None
        assert yv.compare(b.optimize().graph, b, levels).culprit is None


def _dump(filters, sample):
    model = channels_first(filters)
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(f"t{n}") for n in range(3))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    image = np.ascontiguousarray(sample["x"].transpose(0, 3, 1, 2))
    return dict(zip(["y", "conv0", "conv1", "conv2"], session.run(None, {"image": image}), strict=True))


def test_tensors_dumped_from_onnx_runtime(tmp_path):
    assert yv.compare(network(), [_dump(FILTERS, sample) for sample in SAMPLES], SAMPLES).culprit is None
    np.savez(tmp_path / "dump.npz", **_dump(damaged(1), SAMPLES[0]))
    assert yv.compare(network(), tmp_path / "dump.npz", SAMPLES[:1]).suspects == ["conv1"]
    unnamed = {f"blob{n}": data for n, data in enumerate(_dump(FILTERS, SAMPLES[0]).values())}
    assert [x.name for x in yv.compare(network(), unnamed, SAMPLES[0]).layers] == [
        "conv0",
        "conv1",
        "conv2",
        "y",
    ]


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [(lambda x: x[..., ::-1], "swapped channel order"), (lambda x: x * 3 - 0.4, "wrong input scaling")],
)
def test_another_runtime_was_fed_differently(prepare, cause):
    fed = {"x": prepare(SAMPLES[0]["x"])}
    for dump, culprit in ((_dump(FILTERS, fed), "conv0"), (_dump(FILTERS, fed) | fed, "x")):
        result = yv.compare(network(), dump, SAMPLES[0])
        assert (result.culprit, result.diagnosis.cause) == (culprit, cause)


def test_mistakes():
    x, z = yv.input("x", (1, 8, 8, 3)), yv.input("z", (1, 9, 9, 3))
    for other, samples, message in [
        (yv.Graph(y=x.mean() + z), SAMPLES, "number of inputs"),
        (yv.Graph(y=z.relu()), SAMPLES, "differ in size"),
        (network(), [], "samples is empty"),
        (network(), SAMPLES[0]["x"], "dicts of inputs"),
        (network(), [{"x": np.ones(3)}], "sample 0"),
        (yv.Graph(other=x.sum(3).cos()), SAMPLES, "nothing in common"),
        ({"other": np.ones(7)}, SAMPLES[:1], "nothing in common"),
        ({"y": np.ones(7)}, SAMPLES[:1], "cannot stand for"),
        ({"y": np.ones((1, 8))}, SAMPLES, "one dump a sample"),
        ("missing.npz", SAMPLES[:1], "cannot read"),
    ]:
        with pytest.raises(yv.Error, match=message):
            yv.compare(network(), other, samples)


def test_the_command_writes_the_page_and_exits_by_the_tolerance(tmp_path, capsys):
    a, b, samples, page = (str(tmp_path / name) for name in ("a.onnx", "b.onnx", "s.npy", "page.html"))
    onnx.save(channels_first(FILTERS), a)
    onnx.save(channels_first(damaged(1)), b)
    np.save(samples, np.concatenate([sample["x"] for sample in SAMPLES]).transpose(0, 3, 1, 2))

    def status(second, *options):
        return main(["compare", a, second, "--samples", samples, "-o", page, *options])

    assert (status(a), status(b, "--tolerance", "0.9"), status(b, "--tolerance", "1e-3"), status(b)) == (
        0,
        0,
        1,
        1,
    )
    assert "culprit 't1'" in capsys.readouterr().out
    assert "wrong weights" in (tmp_path / "page.html").read_text()
    (tmp_path / "s.npy").write_text("not an array")
    assert status(b) != 0
    assert "not an .npy or .npz file" in capsys.readouterr().err


def test_the_search_keeps_only_what_the_budget_needs():
    gains = np.float32([200, *[1] * 7])
    graph = network([FILTERS[0], FILTERS[1] * gains[:, None, None, None], FILTERS[2] / gains])

    def error(other):
        ours, theirs = (np.stack([g.evaluate(s)["y"] for s in SAMPLES]) for g in (graph, other))
        return np.linalg.norm(ours - theirs) / np.linalg.norm(ours)

    found = graph.keep_in_float(SAMPLES, 0.02)
    assert error(graph.quantize(SAMPLES)) > 0.02 >= error(found.graph) == pytest.approx(found.error, 1e-3)
    assert "conv2" in found.keep
    assert "conv0" not in found.keep
    assert error(graph.quantize(SAMPLES, keep=found.keep)) == error(found.graph)
    assert all(trial.time_ns > 0 for trial in found.trials)
    assert "measured time" in found.draw().svg
    assert found.trials[0].bytes < found.bytes == found.graph.precision().bytes < graph.precision().bytes
    assert f"{byte_size(found.bytes)} in place of {byte_size(graph.precision().bytes)}" in repr(found)
    assert graph.keep_in_float(SAMPLES, 0, mode="fp16", timed=False).error == 0


def _with_outlier():
    gains = np.float32([200, *[1] * 7])
    return network([FILTERS[0], np.abs(FILTERS[1]) * gains[:, None, None, None], FILTERS[2] / gains])


def test_an_outlier_channel_that_calibration_cannot_help():
    graph = _with_outlier()
    result = yv.compare(graph, graph.quantize(SAMPLES), SAMPLES)
    assert result["conv1"].cosine > 0.999
    assert (result.culprit, result.diagnosis.cause) == (result["conv1"].name, "outlier channel")
    assert result.diagnosis.output_after < result.diagnosis.output_before


def test_an_outlier_channel_in_weights_with_one_scale():
    x, weights = yv.input("x", (1, 8, 8, 3)), FILTERS[0] * np.float32([300, *[1] * 7])[:, None, None, None]
    levels = yv.Tensor(quantize_constant(weights, axis=None))
    a, b = yv.Graph(y=x.conv2d(weights, bias=False)), yv.Graph(y=x.conv2d(levels, bias=False))
    found = yv.compare(a, b, SAMPLES).diagnosis
    assert (found.cause, found.remedy) == ("outlier channel", "Give the weights one scale per channel.")


def test_a_bad_weight_is_charged_to_its_reader_through_folding_and_fusion():
    statistics = np.random.default_rng(0).uniform(0.5, 2, (4, 8)).astype("f")

    def normalized(filters):
        y = yv.input("x", (1, 8, 8, 3))
        for number, weights in enumerate(filters):
            y = y.conv2d(weights, bias=False, name=f"conv{number}").batch_norm(*statistics).relu()
        return yv.Graph(y=y)

    faulty = normalized([FILTERS[0], -FILTERS[1], FILTERS[2]])
    for other in (faulty, faulty.optimize().graph, faulty.quantize(SAMPLES), faulty.to_fp16()):
        assert yv.compare(normalized(FILTERS), other, SAMPLES).culprit == "conv1"
    assert yv.compare(normalized(FILTERS), normalized(FILTERS).quantize(SAMPLES), SAMPLES).culprit is None


def test_fp16_overflow_inside_a_convolution():
    graph = network([FILTERS[0] * 1e3, FILTERS[1] * 1e3, FILTERS[2] / 1e3])
    result = yv.compare(graph, graph.to_fp16(force=True), SAMPLES)
    assert (result.culprit, result.diagnosis.cause) == ("conv1", "fp16 overflow")
    assert result.diagnosis.output_after < 0.01


def test_small_layers_stay_in_float_where_they_can_stand_in_for_a_large_one():
    graph = yv.zoo.small_cnn(width=8)
    samples = [{"image": picture} for picture in np.random.default_rng(0).random((4, 1, 32, 32, 3))]
    largest = max(graph.precision().records(), key=lambda row: row["bytes"])["layer"]
    assert yv.compare(graph, graph.quantize(samples, keep=[largest]), samples).error < 0.004
    found = graph.keep_in_float(samples, 0.004, timed=False)
    assert found.trials[0].error > 0.004 >= found.error
    assert largest not in found.keep and found.bytes < graph.precision().bytes / 3
