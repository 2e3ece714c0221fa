"""Things that users try on their first day: NumPy's functions, PyTorch's tensors, awkward names."""

import zipfile

import numpy as np
import pytest

import ynnviz as yv
from ynncore.arrays import read_arrays

X = np.array([[1, -2, 3, -4]], np.float32)


def test_two_unnamed_layers_with_the_same_weights_are_refused():
    x = yv.input("x", (1, 4))
    q = x.dense(4)
    k = x.dense(4)
    with pytest.raises(yv.ArgumentError, match=r"(?s)two unnamed dense.*q = x.dense.*k = x.dense.*name="):
        yv.Graph(y=q * k)
    picture = yv.input("p", (1, 4, 4, 4))
    twins = {
        "conv": lambda: picture.conv2d(2, 3),
        "depthwise": lambda: picture.depthwise_conv2d(3),
        "after equal steps": lambda: x.relu().dense(4, seed=1),
        "in integers": lambda: x.in_integers(lambda x: x.dense(4)),
    }
    for layer in twins.values():
        with pytest.raises(yv.ArgumentError, match="same seeded weights"):
            yv.Graph(a=layer(), b=layer())


def test_names_and_seeds_tell_layers_apart_and_one_name_shares():
    x = yv.input("x", (1, 4))
    once = x.dense(4)
    layers = {"a": once, "again": once, "seeded": x.dense(4, seed=1), "next": once.dense(4)}
    layers |= {name: x.dense(4, name=name[0]) for name in ("q", "k", "q2")}
    layers |= {name: x.in_integers(lambda x: x.dense(4), name=name) for name in "uv"}
    results = yv.Graph(layers).evaluate(x=X)
    assert np.array_equal(results["q"], results["q2"])
    assert len({result.tobytes() for result in results.values()}) == len(layers) - 2


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (np.square, r"tensor\.square\(\)"),
        (np.exp, r"tensor\.exp\(\)"),
        (np.abs, r"tensor\.abs\(\)"),
        (lambda x: np.maximum(0, x), r"yv\.maximum"),
        (np.add.reduce, "its methods"),
        (np.spacing, r"yv\.compute"),
    ],
)
def test_numpys_functions_point_to_the_method(call, advice):
    with pytest.raises(yv.DTypeError, match=advice):
        call(yv.input("x", 4))


def test_an_array_on_the_left_of_an_operator_still_works():
    x, ones = yv.input("x", (1, 4)), np.ones((1, 4), np.float32)
    for combine in (np.subtract, np.less, np.greater_equal, np.divide, lambda a, b: a.T @ b):
        np.testing.assert_allclose(combine(ones, x).numpy(x=X), combine(ones, X))
    np.testing.assert_array_equal((np.float32(2) - x).numpy(x=X), 2 - X)


def test_inputs_may_be_named_like_options():
    names = ("runs", "threads", "outputs", "feeds", "name", "self")
    graph = yv.Graph(y=sum(yv.input(name, (1, 4)) for name in names))
    feeds = dict.fromkeys(names, X)
    runtime = graph.compile(threads=1)
    result = runtime.setup(**feeds)["y"]
    runtime.invoke()
    np.testing.assert_array_equal(result, 6 * X)
    np.testing.assert_array_equal(graph.schedule().trace(**feeds).outputs["y"], 6 * X)
    np.testing.assert_array_equal(graph.function()(**feeds).numpy(), 6 * X)
    np.testing.assert_array_equal(runtime.profile(**feeds).measurement.feeds["runs"], X)
    assert runtime.profile(feeds, runs=3).engine.runs == runtime.profile(runs=3).engine.runs == 3


def test_pytorch_tensors_of_every_kind_are_arrays():
    torch = pytest.importorskip("torch")
    x = yv.input("x", (1, 4))
    graph, plain = yv.Graph(y=x + 1), torch.tensor(X)
    runtime = graph.compile(threads=1)
    learning = plain.clone().requires_grad_()
    for given in (learning, learning * 1, plain.bfloat16(), plain.to_sparse(), [learning[0]]):
        np.testing.assert_array_equal(runtime.run(x=given)["y"], X + 1)
        np.testing.assert_array_equal(graph.inspect(x=given)["y"], X + 1)
        np.testing.assert_array_equal(yv.constant(given).numpy().astype(np.float32), X)
    np.testing.assert_array_equal(x.dense(torch.nn.Parameter(plain)).numpy(x=X), X @ X.T)
    for wrong in (plain.to("meta"), plain.to(torch.complex64)):
        with pytest.raises(yv.DTypeError, match="input 'x'"):
            runtime.run(x=wrong)


def test_damaged_archives_are_reported(tmp_path):
    path = tmp_path / "x.npz"
    np.savez_compressed(path, x=np.arange(400.0))
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            (array,) = read_arrays(path).values()
        except yv.FormatError:
            continue
        np.testing.assert_array_equal(array, np.arange(400.0))
    path.write_bytes(whole[:100] + bytes(40) + whole[140:])
    with np.load(path) as feeds, pytest.raises(yv.FormatError, match="damaged"):
        yv.Graph(y=yv.input("x", 400) + 1).evaluate(feeds)
    for members in ([], ["notes.txt"]):
        with zipfile.ZipFile(path, "w") as archive:
            for name in members:
                archive.writestr(name, "text")
        with pytest.raises(yv.FormatError, match="holds no array"):
            read_arrays(path)
