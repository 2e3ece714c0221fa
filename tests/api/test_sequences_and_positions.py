"""attention, lstm, gru, einsum, scatter and grid_sample, against PyTorch and NumPy."""

import numpy as np
import pytest

import ynnviz as yv


@pytest.fixture
def torch():
    with (module := pytest.importorskip("torch")).no_grad():
        module.manual_seed(0)
        yield module


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def compiled(function, *arrays):
    """The function's results on inputs that hold these arrays."""
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    made = function(*(yv.input(name, array.shape, array.dtype) for name, array in feeds.items()))
    results = made if isinstance(made, tuple) else (made,)
    outputs = yv.Graph(**{f"y{i}": y for i, y in enumerate(results)}).compile().run(feeds)
    return list(outputs.values()) if isinstance(made, tuple) else outputs["y0"]


@pytest.mark.parametrize(
    ("leading", "mask", "causal"),
    [
        ((), None, True),
        ((3,), normal(3, 1, 7), False),
        ((2, 3), normal(5, 7) > -1, False),
        ((), normal(5, 1), False),
    ],
)
def test_attention(torch, leading, mask, causal):
    arrays = normal(*leading, 5, 4), normal(*leading, 7, 4, seed=1), normal(*leading, 7, 6, seed=2)
    given = None if mask is None else torch.tensor(mask)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *map(torch.tensor, arrays), given, is_causal=causal, scale=0.3
    )
    actual = compiled(lambda q, k, v: q.attention(k, v, mask, causal=causal, scale=0.3), *arrays)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_attention_splits_heads_that_share_keys(torch):
    arrays = normal(2, 5, 12), normal(2, 7, 6, seed=1), normal(2, 7, 10, seed=2)
    split = (
        torch.tensor(a).unflatten(-1, (n, -1)).transpose(1, 2) for a, n in zip(arrays, (4, 2, 2), strict=True)
    )
    expected = torch.nn.functional.scaled_dot_product_attention(*split, enable_gqa=True)
    actual = compiled(lambda q, k, v: q.attention(k, v, heads=4), *arrays)
    np.testing.assert_allclose(actual, expected.transpose(1, 2).flatten(2), atol=1e-5)


def side_by_side(state):
    return state.transpose(0, 1).flatten(1)


def test_a_bidirectional_lstm_with_lengths_and_a_state(torch):
    module, lengths = torch.nn.LSTM(5, 6, batch_first=True, bidirectional=True), [4, 2, 3]
    x, state = torch.randn(3, 4, 5), (torch.randn(2, 3, 6), torch.randn(2, 3, 6))
    y, last = module(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, True, False), state)
    expected = [torch.nn.utils.rnn.pad_packed_sequence(y, True)[0], *map(side_by_side, last)]

    def layer(x, h, c):
        options = {"direction": "bidirectional", "lengths": lengths, "initial": (h, c), "return_state": True}
        return x.lstm(list(module.parameters()), **options)

    for actual, wanted in zip(compiled(layer, x, *map(side_by_side, state)), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)


@pytest.mark.parametrize("bias", [False, True])
def test_a_gru_whose_weights_are_fed(torch, bias):
    module, x = torch.nn.GRU(5, 6, bias=bias, batch_first=True), torch.randn(3, 4, 5)
    actual = compiled(lambda x, *weights: x.gru(weights), x, *(w.detach() for w in module.parameters()))
    np.testing.assert_allclose(actual, module(x)[0], atol=1e-5)


def test_a_seeded_layer_continues_from_its_own_state():
    x, data = yv.input("x", (2, "T", 8)), normal(2, 9, 8)
    state = [yv.input(name, (2, 16)) for name in "hc"]
    y, h, c = x.lstm(16, initial=state, return_state=True)
    runtime, zeros = yv.Graph(y=y, last_h=h, last_c=c).compile(), np.zeros((2, 16), np.float32)
    whole, start = (runtime.run({"x": data[:, :stop], "h": zeros, "c": zeros}) for stop in (9, 4))
    rest = runtime.run({"x": data[:, 4:], "h": start["last_h"], "c": start["last_c"]})
    np.testing.assert_allclose(rest["y"], whole["y"][:, 4:], atol=1e-6)
    assert 0.1 < whole["y"].std() < 0.6


@pytest.mark.parametrize(
    ("equation", "shapes"), [("bij,bjk,k->bi", [(2, 3, 4), (2, 4, 5), (5,)]), ("...ii", [(2, 3, 3)])]
)
def test_einsum(equation, shapes):
    arrays = [normal(*shape) for shape in shapes]
    actual = compiled(lambda x: x.einsum(equation, *arrays[1:]), arrays[0])
    np.testing.assert_allclose(actual, np.einsum(equation, *arrays), atol=1e-5)


@pytest.mark.parametrize(
    ("indices", "shape"), [([3, -1, 0], (2, 3, 6)), ([1], (6,)), (2, (2, 1)), (2, ()), ([], ())]
)
def test_scattering_slices_is_numpy_s_assignment(indices, shape):
    x, updates = normal(2, 5, 6), normal(*shape, seed=1)
    expected = x.copy()
    expected[:, indices] = updates
    np.testing.assert_array_equal(compiled(lambda x: x.scatter(indices, updates, 1), x), expected)


def test_scattering_elements_is_pytorch_s(torch):
    x, indices, updates = torch.randn(4, 5), torch.randint(5, (3, 8)), torch.randn(3, 8)
    actual = compiled(lambda x, i, u: x.scatter(i, u, -1, reduction="mean"), x, indices, updates)
    np.testing.assert_allclose(actual, x.scatter_reduce(1, indices, updates, "mean"), atol=1e-6)


def test_grid_sample_has_channels_last(torch):
    x, grid = torch.randn(2, 5, 6, 18), torch.randn(2, 3, 4, 2)
    expected = torch.nn.functional.grid_sample(x.movedim(3, 1), grid, "bicubic", "border", True)
    actual = compiled(lambda x, g: x.grid_sample(g, "cubic", padding="border", align_corners=True), x, grid)
    np.testing.assert_allclose(actual, expected.movedim(1, 3), atol=1e-5)


X = yv.input("x", (2, 4, 6))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: X.scatter([4], 0, 1), "index 4 is out of range"),
        (lambda: X.scatter([[0]], 0), "must have 0, 1 or 3 axes"),
        (lambda: X.scatter([0], np.ones(5)), "does not broadcast"),
        (lambda: X.scatter([0], 0, reduction="sum"), "'add'"),
        (lambda: X.attention(X, X, heads=4), "do not split into 4 heads"),
        (lambda: X.attention(X, X, np.ones((4, 3), bool)), "does not broadcast"),
        (lambda: X.attention(X, X, np.ones((4, 4), int)), "bools or floats"),
        (lambda: X.lstm([np.ones((8, 6)), np.ones((8, 3))]), "must have the shape"),
        (lambda: X.lstm(3, initial=np.ones((2, 3))), "must be a pair"),
        (lambda: X.gru(3, lengths=[1.0, 2.0]), "must be integers"),
        (lambda: X[0].gru(3), "must have 3 axes"),
        (lambda: X.grid_sample(np.ones((2, 3, 2))), r"must be \[2, \*positions, 1\]"),
        (lambda: yv.einsum(X, "ijk"), "give an equation"),
    ],
)
def test_mistakes_are_named_at_the_call(mistake, message):
    with pytest.raises(yv.Error, match=message):
        mistake()
