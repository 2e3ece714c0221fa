"""`compare` passes nothing that it did not compare, and blames nothing that is healthy."""

import numpy as np
import pytest

import ynnviz as yv
from tests.debug.networks import FILTERS, SAMPLES, damaged, network
from ynnviz.cli import main

TENSORS = {name: np.array(data) for name, data in network().inspect(SAMPLES[0]).items()}
INNER = {name: TENSORS[name] for name in ("conv0", "conv1", "conv2", "relu_2")}


def with_outputs(**builders):
    y = network().outputs["y"]
    return yv.Graph({name: build(y) for name, build in builders.items()})


@pytest.mark.parametrize("change", [np.negative, np.zeros_like, lambda y: y[:, ::-1], lambda y: y * np.nan])
def test_a_wrong_output_under_another_name_fails(change):
    result = yv.compare(network(), INNER | {"logits": change(TENSORS["y"])}, SAMPLES[0])
    assert (result.culprit, result.error > 0.5) == ("y", True)


@pytest.mark.parametrize("extra", [{}, {"logits": TENSORS["y"][:, :4]}])
def test_a_dump_without_the_output_fails(extra):
    result = yv.compare(network(), INNER | extra, SAMPLES[0])
    assert (result.culprit, result.unmatched, result.error) == ("y", ["y"], np.inf)
    assert "nothing that stands for the output &#x27;y" in result.draw().html
    assert result.why("y").startswith("No counterpart")


@pytest.mark.parametrize(
    "builders",
    [
        {"y": lambda y: -y[:, :4]},
        {"y": lambda y: y.reshape((2, 4))},
        {"out": lambda y: -y},
        {"out": lambda y: y.softmax()},
        {"y": lambda y: y, "more": lambda y: y.sum()},
    ],
)
def test_a_second_graph_with_other_outputs_fails(builders):
    for sides in ((network(), with_outputs(**builders)), (with_outputs(**builders), network())):
        result = yv.compare(*sides, SAMPLES)
        assert result.culprit is not None
        assert result.error > 0.5


def test_every_output_is_compared_even_if_it_repeats_another():
    same, other = with_outputs(a=lambda y: y, b=lambda y: y), with_outputs(a=lambda y: y, b=lambda y: -y)
    assert yv.compare(same, same, SAMPLES).culprit is None
    assert (
        yv.compare(same, other, SAMPLES).error == yv.compare(other, same, SAMPLES).error == pytest.approx(2)
    )


def test_an_output_of_another_size_in_a_later_dump_fails():
    dumps = [network().evaluate(sample) for sample in SAMPLES]
    dumps[2]["y"] = dumps[2]["y"][:, :3]
    result = yv.compare(network(), dumps, SAMPLES)
    assert (result.culprit, result.error) == ("y", np.inf)


def test_the_command_fails_for_an_output_that_it_could_not_compare(tmp_path):
    a, b, dump, samples, page = (
        str(tmp_path / name) for name in ("a.onnx", "b.onnx", "d.npz", "s.npy", "p.html")
    )
    network().save(a)
    with_outputs(y=lambda y: y[:, :4]).save(b)
    np.savez(dump, **INNER)
    np.save(samples, SAMPLES[0]["x"])
    for second in (b, dump):
        assert main(["compare", a, second, "-s", samples, "-o", page, "--tolerance", "10"]) == 1


@pytest.mark.parametrize("fill", [-1e4, -300])
def test_a_large_error_enters_somewhere_although_each_layer_is_within_its_allowance(fill):
    def padded(stored):
        y = yv.input("x", (1, 2, 2, 1)).conv2d(np.full((1, 1, 1, 1), 0.1, "f"), bias=False)
        y = stored(y.pad(((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=fill, name="pad"))
        return yv.Graph(y=y.max_pool(2, stride=2).conv2d(np.ones((1, 1, 1, 1), "f"), bias=False))

    narrow = padded(lambda y: y.quantize(-fill / 255, 127).dequantize())
    result = yv.compare(padded(lambda y: y), narrow, {"x": np.reshape([1, 2, 3, 4], (1, 2, 2, 1))})
    assert (result.error, result.culprit, result.worst, result.suspects) == (1, "pad", "pad", ["pad"])
    assert "later layers depend on what is lost" in result.summary


def test_a_masks_fill_hides_no_error_beside_it():
    def masked(gain):
        x = yv.input("x", (4,))
        return yv.Graph(y=yv.where(x > 0, x * gain, np.finfo("f").min))

    assert yv.compare(masked(1), masked(2), {"x": [1, 2, -1, -2]}).error == pytest.approx(1)


@pytest.mark.parametrize("name", ["conv1", "relu_1", "y", "x"])
@pytest.mark.parametrize("first", [False, True])
def test_a_tensor_under_two_names_is_no_fault(name, first):
    shifted = yv.Graph(y=network().outputs["y"].add(0.01, name="shift").multiply(1.01, name="gain"))
    for graph in (network(), shifted):
        dump = {key: np.array(data) for key, data in graph.inspect(SAMPLES[0]).items() if key != "shift"}
        aliases = {"alias": dump[name], "again": dump[name].copy()}
        assert yv.compare(graph, aliases | dump if first else dump | aliases, SAMPLES[0]).culprit is None


def test_both_names_of_a_tensor_are_checked():
    graph = yv.Graph(y=network().outputs["y"].multiply(2, name="gain"))
    y = graph.evaluate(SAMPLES[0])["y"]
    assert yv.compare(graph, {"gain": y, "y": y}, SAMPLES[0]).culprit is None
    assert yv.compare(graph, {"gain": y, "y": -y}, SAMPLES[0]).culprit == "y"


def test_a_dumped_tensor_that_only_resembles_one_of_the_graph_is_not_blamed():
    dump = {"y": TENSORS["y"], "before_scaling": TENSORS["conv1"] * 1.05}
    assert yv.compare(network(), dump, SAMPLES[0]).culprit is None


@pytest.mark.parametrize("names", ["ab", "ba", "bz"])
def test_inputs_pair_by_name_before_position(names):
    def difference(order, left):
        inputs = {name: yv.input(name, (3,)) for name in order}
        unordered = yv.Graph(y=inputs[left] - inputs["b"] * 2).engine
        return yv.Graph.of(type(unordered)(unordered.outputs, [tensor.value for tensor in inputs.values()]))

    second = difference(names, names.replace("b", ""))
    assert list(second.inputs) == list(names)
    assert yv.compare(difference("ab", "a"), second, {"a": [1, 2, 3], "b": [5, 0, -4]}).error == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_sample_that_is_not_finite(bad):
    sample = {"x": SAMPLES[0]["x"].copy()}
    sample["x"][0, 0, 0, 0] = bad
    assert yv.compare(network(), network().optimize().graph, [SAMPLES[1], sample]).culprit is None
    result = yv.compare(network(), network(damaged(0)), [sample, SAMPLES[1]])
    assert (result.culprit, result.diagnosis.cause) == ("conv0", "wrong weights")
    if np.isnan(bad):
        with pytest.raises(yv.ArgumentError, match="sample 1: input 'x' holds NaN"):
            yv.compare(network(), network().quantize(SAMPLES), [SAMPLES[1], sample])
    else:
        assert "infinity" in yv.compare(network(), network().quantize(SAMPLES), sample).draw().html


@pytest.mark.parametrize("batches", [(1, 1), ("N", "N"), ("N", 1)])
def test_samples_are_counted_however_they_are_stacked(batches):
    a, b = network(batch=batches[0]), network(FILTERS, "other", batch=batches[1])
    stacked = np.stack([sample["x"] for sample in SAMPLES])
    for pictures, count in (
        (stacked, "3 samples"),
        (stacked[:, 0], "3 samples"),
        (stacked[0, 0], "1 sample,"),
    ):
        assert yv.compare(a, b, {"x": pictures}).summary.startswith(f"On {count}")


def test_a_quantized_table_of_positions_is_no_fault():
    rng = np.random.default_rng(0)
    x = yv.input("x", ("T", 32))
    table = yv.constant(rng.normal(size=(50, 32)).astype("float32"))
    graph = yv.Graph(y=(x + table.gather(yv.constant(np.arange(50))[: x.shape[0]])).dense(8, name="head"))
    small = graph.quantize(mode="dynamic")
    assert "quantized_gather" in [node.operator.label for node in small.engine.nodes]
    assert yv.compare(graph, small, {"x": rng.normal(size=(20, 32))}).culprit is None


def test_a_name_that_was_only_made_distinct_pairs_nothing(tmp_path):
    """The file has the product as "a_1", which is also what the quantized graph calls it with its bias."""
    rng = np.random.default_rng(0)
    x = yv.input("x", (1, 20, 32), "float64")
    y = x.dense(rng.normal(size=(16, 32)), bias=rng.normal(size=16), name="a")
    yv.Graph(y=y.tanh(name="b") * y).save(tmp_path / "m.onnx")
    graph = yv.load(tmp_path / "m.onnx")
    small = graph.quantize(mode="dynamic")
    assert yv.compare(graph, small, {"x": 0.1 * rng.normal(size=(1, 20, 32))}).culprit is None
